-- What bs.bench returns: costs, verdicts, and whether two objects differ.

local json = require "bpfscript.util.json"
local lists = require "bpfscript.util.lists"
local statistics = require "bpfscript.util.statistics"
local text = require "bpfscript.util.text"
local verdicts = require "bpfscript.bpf.verdicts"

local result = {}

local METHOD = "test-run"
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
local Bench = {}
Bench.__index = Bench

---@param values number[]
---@return bs.Estimate
local function estimate(values)
  return assert(statistics.mean(values))
end

---@param subject bs.BenchSubject
---@param which "raw"|"corrected"
---@return number[]  for each load, its median round
local function by_load(subject, which)
  return lists.map(subject.loads, function(load)
    return lists.median(load[which])
  end)
end

---@param subject bs.BenchSubject
---@return { name: string, runs: integer }[]
local function verdicts_of(subject)
  local others = subject.runs
  local found = lists.map(lists.sorted_keys(subject.verdicts), function(value)
    others = others - subject.verdicts[value]
    return { name = verdicts.name(subject.type, value), runs = subject.verdicts[value] }
  end)
  found[#found + 1] = others > 0 and { name = "other", runs = others } or nil
  table.sort(found, function(left, right)
    return left.runs > right.runs or left.runs == right.runs and left.name < right.name
  end)
  return found
end

---@param subject bs.BenchSubject
---@return bs.BenchRow
local function row_of(subject)
  local row = { object = subject.path, name = subject.name, id = subject.id, runs = subject.runs }
  row.verdicts, row.profile, row.annotation = verdicts_of(subject), subject.profile, subject.annotation
  if subject.runs == 0 then
    row.status, row.reason =
      subject.reason and "not supported" or "not counted", subject.reason or "interrupted"
    return row
  end
  local cost = statistics.trimmed_mean(by_load(subject, "corrected"))
  row.status, row.verdict = "counted", row.verdicts[1].name
  row.per_run, row.raw_per_run = math.max(0, cost.mean), statistics.trimmed_mean(by_load(subject, "raw")).mean
  row.error, row.spread = cost.error, statistics.margin(cost)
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
    differences[number] = lists.median(rounds)
  end
  local difference = estimate(differences)
  local change = { before = before, nanoseconds = difference.mean }
  local chance = statistics.margin(difference)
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
  if subject.refused > 0 then
    local format = "left out %s that the kernel will not give to %s programs: too short or too long"
    notes[#notes + 1] = format:format(text.plural(subject.refused, "packet"), subject.type)
  end
  for _, note in
    ipairs(row.profile and lists.extend(lists.extend({}, row.profile.notes), row.annotation.notes) or {})
  do
    notes[#notes + 1] = ("%s: %s"):format(row.name, note)
  end
  local rounds = {}
  for _, load in ipairs(subject.loads) do
    lists.extend(rounds, load.raw)
  end
  if rounds[1] and estimate(rounds).mean > 1.5 * row.raw_per_run then
    local format = "%s took %s a run over all rounds, raw, far above its usual round: "
      .. "it has rare slow runs, or the machine is busy"
    notes[#notes + 1] = format:format(row.name, text.time(estimate(rounds).mean))
  end
end

---@param nanoseconds number
---@return string
local function cost_in_words(nanoseconds)
  return text.number(nanoseconds, 1) .. " ns"
end

---@param row bs.BenchRow
---@return string
local function verdicts_in_words(row)
  local words = {}
  for index, verdict in ipairs(row.verdicts) do
    local share = row.verdicts[2] and " " .. text.percent(verdict.runs / row.runs) or ""
    words[index] = index <= MOST_VERDICTS_SHOWN and verdict.name .. share or nil
  end
  words[#words + 1] = row.verdicts[MOST_VERDICTS_SHOWN + 1] and "..." or nil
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
    before.per_run > change.noise and (" (%s)"):format(text.percent(size / before.per_run)) or "",
    cost_in_words(change.noise)
  )
end

function Bench:__tostring()
  local cells = lists.map(self.rows, function(row)
    return {
      row.name,
      row.object,
      row.per_run and cost_in_words(row.per_run) or "<" .. row.status .. ">",
      row.spread and "+- " .. text.number(row.spread, 1) or "",
      row.raw_per_run and cost_in_words(row.raw_per_run) or "",
      row.per_run and text.number(row.runs) or "",
      row.reason or verdicts_in_words(row),
    }
  end)
  local shown = text.table({ "PROGRAM", "OBJECT", ">PER RUN", ">SPREAD", ">RAW", ">RUNS", "VERDICT" }, cells)
  local changes = lists.map(self.rows, function(row)
    return row.change and text.printable(change_in_words(row, row.change))
  end)
  local parts = { shown, changes[1] and table.concat(changes, "\n") }
  for _, row in ipairs(self.rows) do
    if row.profile and row.profile.count > 0 then
      local title = ("%s in %s, %s"):format(row.name, row.object, text.plural(row.profile.count, "sample"))
      parts[#parts + 1] = text.printable(title) .. "\n" .. tostring(row.annotation)
    end
  end
  return table.concat(parts, "\n\n")
end

---@return string  a line for each row, as stat.lua --prog -j has them
function Bench:json()
  local lines = lists.map(self.rows, function(row)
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
      variance = row.error and row.per_run > 0 and row.error / row.per_run or nil,
      enabled = raw_total,
      running = raw_total,
    }
    return require("bpfscript.tools.stat.row_formats").json(counted --[[@as bs.CountRow]], {
      extra = {
        { "prog", row.name },
        { "prog-id", row.id or 0 },
        -- diff.lua would take the rows of two objects for repeats of one program.
        { "attach", self.objects > 1 and row.object or "" },
        { "method", METHOD },
        { "runs", row.runs },
        { "per-run", json.fixed(row.per_run, 3) },
        { "raw-per-run", json.fixed(row.raw_per_run, 3) },
        { "lost", 0 },
        { "reason", row.reason },
        { "object", row.object },
        { "spread", json.fixed(row.spread, 3) },
        { "verdict", row.verdict },
        { "verdicts", row.verdict and runs_by_verdict },
        { "change", json.fixed(change.nanoseconds, 3) },
        { "noise", json.fixed(change.noise, 3) },
        { "differs", change.differs },
      },
    })
  end)
  return table.concat(lines, "\n")
end

---@param groups bs.BenchSubject[][]
---@param objects integer
---@param notes string[]
---@return bs.Bench
function result.new(groups, objects, notes)
  local rows = {}
  notes = lists.extend({}, notes)
  for _, group in ipairs(groups) do
    local found = lists.map(group, row_of)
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
    lists.extend(rows, found)
  end
  return setmetatable({ rows = rows, method = METHOD, objects = objects, notes = lists.unique(notes) }, Bench)
end

return result
