-- What bs.bench returns: costs, verdicts, and whether two objects differ.

local bs = require "bpfscript"
local bench_text = require "bpfscript.tools.bench.bench_text"

local bench_result = {}

local METHOD = "test-run"
local INTERRUPTED = "the benchmark was interrupted before all its runs were made"

-- Two copies of a program can be this far apart in every load, by where their code and data lie.
local FLOOR_NANOSECONDS, FLOOR_SHARE = 1, 0.02

---@class bs.BenchRow
---@field object? string  nil for a program that was loaded already
---@field attach? string  of such a program
---@field side integer  2 in the second object's rows, and otherwise 1
---@field name string
---@field id? integer
---@field reason? string  why there are no figures
---@field status "counted"|"not counted"|"not supported"
---@field runs integer
---@field per_run? number  nanoseconds, less an empty program's
---@field raw_per_run? number
---@field spread? number  half the width of the 95% interval of `per_run`; absent after only one load
---@field error? number  its standard error
---@field verdict? string  the commonest
---@field verdicts { name: string, runs: integer }[]  the commonest first
---@field profile? bs.Profile  with `annotate`
---@field annotation? bs.Annotation
---@field verified_insns? integer
---@field verified_share? number
---@field jited_bytes? integer
---@field verified_lines? bs.VerifiedLine[]  with `annotate`
---@field before? bs.BenchRow  in the second object's rows: the one that it is paired with
---@field change? bs.BenchChange  likewise, if both were timed

---@class bs.BenchChange
---@field before bs.BenchRow
---@field nanoseconds number
---@field noise? number  absent after only one load
---@field differs? boolean

---@class bs.Bench
---@field rows bs.BenchRow[]
---@field method string
---@field objects integer
---@field notes string[]
---@field warnings string[]  the notes that say what was not measured
---@field complete boolean
---@field interrupted boolean
---@field comparison? bs.Comparison  with `fail_above`
local Bench = {}
Bench.__index = Bench

---@param subject bs.BenchSubject
---@param which "raw"|"corrected"
---@return number[]  for each load, its median round
local function by_load(subject, which)
  return bs.lists.map(subject.loads, function(load)
    return bs.lists.median(load[which])
  end)
end

---@param subject bs.BenchSubject
---@return { name: string, runs: integer }[]
local function verdicts_of(subject)
  local others = subject.runs
  local found = {}
  for name, runs in pairs(subject.verdicts) do
    table.insert(found, { name = name, runs = runs })
    others = others - runs
  end
  if others > 0 then
    table.insert(found, { name = "other", runs = others })
  end
  table.sort(found, function(left, right)
    if left.runs ~= right.runs then
      return left.runs > right.runs
    end
    return left.name < right.name
  end)
  return found
end

---@param subject bs.BenchSubject
---@return bs.BenchRow
local function row_of(subject)
  local row = {
    object = subject.path,
    name = subject.name,
    side = subject.side,
    id = (subject.loaded or subject.runner or {}).id,
    attach = subject.loaded and subject.loaded.attach,
    verified_insns = subject.sizes.verified_insns,
    verified_share = subject.sizes.verified_share,
    jited_bytes = subject.sizes.jited_bytes,
    verified_lines = subject.sizes.lines,
    runs = subject.runs,
    verdicts = verdicts_of(subject),
    profile = subject.profile,
    annotation = subject.annotation,
  }
  if subject.runs == 0 then
    row.status = subject.reason and "not supported" or "not counted"
    row.reason = subject.reason or "interrupted"
    return row
  end
  local cost = bs.statistics.trimmed_mean(by_load(subject, "corrected"))
  row.status = "counted"
  row.verdict = row.verdicts[1].name
  row.per_run = math.max(0, cost.mean)
  row.raw_per_run = bs.statistics.trimmed_mean(by_load(subject, "raw")).mean
  row.error = cost.error
  row.spread = bs.statistics.margin(cost)
  return row
end

---@param before bs.BenchRow
---@param after bs.BenchRow
---@return number  the noise that more loads would not reduce
local function least_noise(before, after)
  return math.max(FLOOR_NANOSECONDS, FLOOR_SHARE * math.min(before.per_run, after.per_run))
end

---Rounds are compared with their neighbours in time, which cancels what the machine did to both.
---@param group bs.BenchSubject[]
---@param before bs.BenchRow
---@param after bs.BenchRow
---@return bs.BenchChange
local function change_between(group, before, after)
  -- Programs of one type have the same overhead, and two empty programs would only add their own difference.
  local differences, which = {}, group[1].type == group[2].type and "raw" or "corrected"
  for number, load in ipairs(group[1].loads) do
    local rounds = {}
    for round, cost in ipairs(load[which]) do
      rounds[round] = group[2].loads[number][which][round] - cost
    end
    differences[number] = bs.lists.median(rounds)
  end
  local difference = bs.statistics.trimmed_mean(differences)
  local change = { before = before, nanoseconds = difference.mean }
  local chance = bs.statistics.margin(difference)
  if chance then
    change.noise = chance + least_noise(before, after)
    change.differs = math.abs(change.nanoseconds) > change.noise
  end
  return change
end

---@param subject bs.BenchSubject
---@param row bs.BenchRow
---@param notes string[]
local function add_notes(subject, row, notes)
  if subject.runner and subject.runner.refused > 0 then
    local format = "left out %s that the kernel will not give to %s programs: too short or too long"
    table.insert(notes, format:format(bs.text.plural(subject.runner.refused, "packet"), subject.type))
  end
  if row.profile then
    for _, note in ipairs(bs.lists.extend(bs.lists.copy(row.profile.notes), row.annotation.notes)) do
      table.insert(notes, ("%s: %s"):format(row.name, note))
    end
  end
  local rounds = {}
  for _, load in ipairs(subject.loads) do
    bs.lists.extend(rounds, load.raw)
  end
  if rounds[1] and bs.statistics.mean(rounds).mean > 1.5 * row.raw_per_run then
    local format = "%s took %s a run over all rounds, raw, far above its usual round: "
      .. "it has rare slow runs, or the machine is busy"
    notes[#notes + 1] = format:format(row.name, bs.text.time(bs.statistics.mean(rounds).mean))
  end
end

function Bench:__tostring()
  return bench_text.of(self)
end

---@return string  a line for each row, as stat.lua --prog -j has them
function Bench:json()
  local lines = bs.lists.map(self.rows, function(row)
    local change, runs_by_verdict = row.change or {}, {}
    for _, verdict in ipairs(row.verdicts) do
      runs_by_verdict[verdict.name] = verdict.runs
    end
    local raw_total = (row.raw_per_run or 0) * row.runs
    local counted = {
      event = "run-time",
      unit = "msec",
      scale = 1e-6,
      status = row.status,
      value = row.per_run and math.floor(row.per_run * row.runs + 0.5),
      enabled = raw_total,
      running = raw_total,
    }
    if self.interrupted then
      counted.warning = INTERRUPTED
    end
    if row.error and row.per_run > 0 then
      counted.variance = row.error / row.per_run
    end
    return bs.stat.json(counted --[[@as bs.CountRow]], {
      { "prog", row.name },
      { "prog-id", row.id or 0 },
      -- diff.lua would take the rows of two objects for repeats of one program.
      { "attach", self.objects > 1 and row.object or row.attach or "" },
      { "method", METHOD },
      { "runs", row.runs },
      { "per-run", bs.json.fixed(row.per_run, 3) },
      { "raw-per-run", bs.json.fixed(row.raw_per_run, 3) },
      { "lost", 0 },
      { "reason", row.reason },
      { "object", row.object },
      { "spread", bs.json.fixed(row.spread, 3) },
      { "verdict", row.verdict },
      { "verdicts", row.verdict and runs_by_verdict },
      { "verified-insns", row.verified_insns },
      { "verified-share", bs.json.fixed(row.verified_share, 6) },
      { "jited-bytes", row.jited_bytes },
      { "change", bs.json.fixed(change.nanoseconds, 3) },
      { "noise", bs.json.fixed(change.noise, 3) },
      { "differs", change.differs },
    })
  end)
  return table.concat(lines, "\n")
end

---@param rows bs.BenchRow[]
---@return string[]
local function warnings_of(rows)
  local warnings = {}
  if bs.interrupted() then
    warnings[1] = INTERRUPTED
  end
  for _, row in ipairs(rows) do
    if row.profile then
      for _, warning in ipairs(row.profile.warnings) do
        table.insert(warnings, ("%s: %s"):format(row.name, warning))
      end
    end
  end
  return bs.lists.unique(warnings)
end

---@param groups bs.BenchSubject[][]
---@param objects integer
---@param notes string[]
---@return bs.Bench
function bench_result.new(groups, objects, notes)
  local rows = {}
  notes = bs.lists.extend({}, notes)
  for _, group in ipairs(groups) do
    local found = bs.lists.map(group, row_of)
    for index, subject in ipairs(group) do
      add_notes(subject, found[index], notes)
    end
    local before, after = found[1], found[2]
    if after then
      after.before = before
    end
    if objects > 1 and not after then
      notes[#notes + 1] = ("only %s has %s, so it is not compared"):format(before.object, before.name)
    elseif after and before.per_run and after.per_run then
      after.change = change_between(group, before, after)
      if before.verdict ~= after.verdict then
        notes[#notes + 1] = ("%s gives another verdict in each object: they may do other work"):format(
          after.name
        )
      end
    end
    bs.lists.extend(rows, found)
  end
  local warnings = warnings_of(rows)
  return setmetatable({
    rows = rows,
    method = METHOD,
    objects = objects,
    notes = bs.lists.unique(bs.lists.extend(notes, warnings)),
    warnings = warnings,
    complete = not warnings[1],
    interrupted = bs.interrupted(),
  }, Bench)
end

---@param result bs.Bench  with its comparison
---@return boolean  whether more loads might move a time to the other side of the limit
function bench_result.is_open(result)
  local comparison, is_judged = assert(result.comparison), {}
  for _, figure in ipairs(comparison.rows) do
    is_judged[figure.prog] = is_judged[figure.prog] or figure.per == "run"
  end
  for _, row in ipairs(result.rows) do
    local change = row.change
    if change and is_judged[row.name] then
      local least = least_noise(change.before, row)
      local threshold = math.max(comparison.limit * change.before.per_run, least)
      local is_near = math.abs(change.nanoseconds - threshold) <= change.noise
      local is_hidden = not change.differs and change.noise > threshold
      if (is_near or is_hidden) and change.noise > 1.5 * least then
        return true
      end
    end
  end
  return false
end

return bench_result
