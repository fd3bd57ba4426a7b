-- What bs.bench returns: costs, verdicts, and whether two objects differ.

local bs = require "bpfscript"

local bench_result = {}

local METHOD = "test-run"
local INTERRUPTED = "the benchmark was interrupted before all its runs were made"
local MOST_VERDICTS_SHOWN = 3

-- Two copies of a program can be this far apart in every load, by where their code and data lie.
local FLOOR_NANOSECONDS, FLOOR_SHARE = 1, 0.02

---@class bs.BenchRow
---@field object string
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
---@field change? bs.BenchChange  in the second object's rows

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
    id = subject.runner and subject.runner.id,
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

---Rounds are compared with their neighbours in time, which cancels what the machine did to both.
---@param group bs.BenchSubject[]
---@param before bs.BenchRow
---@param after bs.BenchRow
---@return bs.BenchChange
local function change_between(group, before, after)
  local differences = {}
  for number, load in ipairs(group[1].loads) do
    local rounds = {}
    for round, cost in ipairs(load.corrected) do
      rounds[round] = group[2].loads[number].corrected[round] - cost
    end
    differences[number] = bs.lists.median(rounds)
  end
  local difference = assert(bs.statistics.mean(differences))
  local change = { before = before, nanoseconds = difference.mean }
  local chance = bs.statistics.margin(difference)
  if chance then
    change.noise = chance + math.max(FLOOR_NANOSECONDS, FLOOR_SHARE * math.min(before.per_run, after.per_run))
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

---@param nanoseconds number
---@return string
local function cost_in_words(nanoseconds)
  return bs.text.number(nanoseconds, 1) .. " ns"
end

---@param row bs.BenchRow
---@return string
local function verdicts_in_words(row)
  local words = {}
  for index, verdict in ipairs(row.verdicts) do
    local share = row.verdicts[2] and " " .. bs.text.percent(verdict.runs / row.runs) or ""
    if index > MOST_VERDICTS_SHOWN then
      words[index] = "..."
      break
    end
    words[index] = verdict.name .. share
  end
  return table.concat(words, ", ")
end

---@param row bs.BenchRow
---@param change bs.BenchChange
---@return string
local function change_in_words(row, change)
  local before, size = change.before, math.abs(change.nanoseconds)
  local name = before.name == row.name and row.name or before.name .. " and " .. row.name
  if not change.noise then
    return ("%s: %+.1f ns; one load does not tell whether that is noise"):format(name, change.nanoseconds)
  elseif not change.differs then
    return ("%s: no difference beyond noise (%+.1f ns, noise %.1f ns)"):format(
      name,
      change.nanoseconds,
      change.noise
    )
  end
  return ("%s: %s is %s by %s a run%s, beyond the noise of %s"):format(
    name,
    row.object,
    change.nanoseconds > 0 and "slower" or "faster",
    cost_in_words(size),
    before.per_run > change.noise and (" (%s)"):format(bs.text.percent(size / before.per_run)) or "",
    cost_in_words(change.noise)
  )
end

function Bench:__tostring()
  local cells = bs.lists.map(self.rows, function(row)
    return {
      row.name,
      row.object,
      row.per_run and cost_in_words(row.per_run) or "<" .. row.status .. ">",
      row.spread and "+- " .. bs.text.number(row.spread, 1) or "",
      row.raw_per_run and cost_in_words(row.raw_per_run) or "",
      row.per_run and bs.text.number(row.runs) or "",
      row.reason or verdicts_in_words(row),
    }
  end)
  local shown =
    bs.text.table({ "PROGRAM", "OBJECT", ">PER RUN", ">SPREAD", ">RAW", ">RUNS", "VERDICT" }, cells)
  local changes = bs.lists.map(self.rows, function(row)
    return row.change and bs.text.printable(change_in_words(row, row.change))
  end)
  local parts = { shown }
  if changes[1] then
    table.insert(parts, table.concat(changes, "\n"))
  end
  for _, row in ipairs(self.rows) do
    if row.profile and row.profile.count > 0 then
      local title = ("%s in %s, %s"):format(row.name, row.object, bs.text.plural(row.profile.count, "sample"))
      parts[#parts + 1] = bs.text.printable(title) .. "\n" .. tostring(row.annotation)
    end
  end
  return table.concat(parts, "\n\n")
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
    if self.warnings[1] == INTERRUPTED then
      counted.warning = INTERRUPTED
    end
    if row.error and row.per_run > 0 then
      counted.variance = row.error / row.per_run
    end
    return bs.stat.json(counted --[[@as bs.CountRow]], {
      { "prog", row.name },
      { "prog-id", row.id or 0 },
      -- diff.lua would take the rows of two objects for repeats of one program.
      { "attach", self.objects > 1 and row.object or "" },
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
  }, Bench)
end

return bench_result
