-- bs.compare: opens two sets of counts or two recordings, and has their figures judged.

local bs = require "bpfscript"
local comparison = require "bpfscript.tools.diff.comparison"
local count_figures = require "bpfscript.tools.diff.count_figures"
local paired_figures = require "bpfscript.tools.diff.paired_figures"
local recording_figures = require "bpfscript.tools.diff.recording_figures"
local size_figures = require "bpfscript.tools.diff.size_figures"
local stat_file = require "bpfscript.tools.diff.stat_file"
local value_rows = require "bpfscript.tools.diff.value_rows"

local diff = {}

---@alias bs.Comparable string|bs.Profile|bs.Counts|bs.Bench|bs.Program|bs.Verification|table[]

---@class bs.CompareOptions
---@field fail_above? number|string  a share such as 0.05, or "5%"
---@field floor? number|string  in each figure's own unit, or a time such as "5ns"
---@field event? string|string[]  names or globs
---@field prog? string|string[]
---@field totals? boolean  never divide by the length of a run

local OPTIONS = {
  fail_above = "number|string",
  floor = "number|string",
  event = "string|table",
  prog = "string|table",
  totals = "boolean",
}

local MOST_NAMES = 12
local MOST_BYTES = 2 ^ 30

---@param given number|string|nil
---@return number? share
local function limit_of(given)
  local share = given
  if type(given) == "string" then
    local digits = given:match "^%s*%+?(%d*%.?%d*)%s*%%%s*$"
    share = tonumber(digits) and tonumber(digits) / 100
  end
  if given and not (share and share >= 0 and share < math.huge) then
    bs.errors.raise("usage", ("the limit '%s' is not a percentage such as 5%%"):format(given))
  end
  return share --[[@as number?]]
end

---@param options bs.CompareOptions
---@return bs.Gate
local function gate_of(options)
  local floor = options.floor or 0
  local gate = { limit = limit_of(options.fail_above), floor = tonumber(floor) }
  if not gate.floor then
    local seconds = bs.script.seconds(floor --[[@as string]])
    gate.floor = seconds and seconds * 1e9
    gate.floor_unit = "ns"
  end
  if not (gate.floor and gate.floor >= 0 and gate.floor < math.huge) then
    bs.errors.raise("usage", ("the floor '%s' is neither a number nor a time such as 5ns"):format(floor))
  end
  return gate
end

---@param input any
---@param name string  of the argument
---@return bs.Profile? recording
---@return bs.StatRow[]? rows
local function open(input, name)
  if type(input) == "table" and input.samples and input.diff then
    return input
  elseif type(input) ~= "string" then
    local complaint = "bs.compare: %s: expected a path, a profile, counts, a benchmark or programs, got %s"
    return nil,
      type(input) == "table" and value_rows.of(input) or bs.errors.misuse(complaint, name, type(input))
  end
  -- Read once, since it may be a pipe.
  bs.check.type(input, "string", "bs.compare")
  local content = assert(bs.files.read(input == "-" and "/dev/stdin" or input, MOST_BYTES))
  if not stat_file.is(content) then
    local recording, failure = bs.errors.try(bs.load, input, { content = content })
    if not failure then
      return recording
    elseif failure.message:find "neither a recording" then
      failure.hint = "counts must be written with -j"
    end
    error(failure)
  elseif #content > stat_file.MOST_BYTES then
    bs.errors.raise(
      "limit",
      ("%s is larger than the limit of %d bytes for JSON"):format(input, stat_file.MOST_BYTES)
    )
  end
  local rows, failure = bs.errors.try(stat_file.parse, content)
  if failure then
    failure.message = ("%s: %s"):format(input, failure.message)
    error(failure)
  end
  return nil, rows
end

---Raises unless every pattern matches something, so that a misspelt one cannot pass.
---@param measures bs.Measure[]
---@param key "event"|"prog"
---@param patterns string|string[]|nil
---@return bs.Measure[]
local function chosen(measures, key, patterns)
  if not patterns then
    return measures
  end
  local names = bs.lists.unique(bs.lists.map(measures, function(measure)
    return measure.subject[key]
  end))
  local wanted = {}
  for _, pattern in ipairs(bs.lists.of(patterns)) do
    bs.check.type(pattern, "string", "bs.compare: " .. key)
    local matches = bs.lists.filter(names, function(name)
      return name == pattern or bs.text.matches(bs.text.printable(name), pattern)
    end)
    if not matches[1] then
      local hint = names[1] and bs.text.printable("they have " .. bs.lists.some_of(names, MOST_NAMES))
      local message = ("neither input has %s '%s'"):format(
        key == "prog" and "a program" or "an event",
        pattern
      )
      bs.errors.raise("not_found", message, hint)
    end
    bs.lists.extend(wanted, matches)
  end
  wanted = bs.lists.set(wanted)
  return bs.lists.filter(measures, function(measure)
    return wanted[measure.subject[key] or false]
  end)
end

---Our own programs come and go with whoever is measuring. The leader of shared counters has a name that
---anyone's program might have, so its rows stay in sight.
---@param measures bs.Measure[]
---@param named string|string[]|nil  programs that are judged all the same
---@return bs.Measure[]
local function without_probes(measures, named)
  local is_named = bs.lists.set(bs.lists.of(named or {}))
  return bs.lists.filter(measures, function(measure)
    local subject = measure.subject
    if not subject.prog or is_named[subject.prog] then
      return true
    end
    local is_on_switches = subject.event == "running" or subject.attach == "raw_tracepoint:sched_switch"
    if subject.prog == "on_switch" and is_on_switches then
      measure.is_aside = true
    end
    return not subject.prog:find "^bpfscript_"
  end)
end

---@param before bs.StatRow[]
---@param after bs.StatRow[]
---@param options bs.CompareOptions
---@return bs.Measure[]
local function measures_of_rows(before, after, options)
  local function counted(rows)
    return bs.lists.filter(rows, function(row)
      return row.event
    end)
  end
  local measures = count_figures.measures(counted(before), counted(after), options)
  return bs.lists.extend(
    measures,
    size_figures.measures(before, after, options.event ~= nil or not measures[1])
  )
end

---@param before any
---@param after any
---@param options bs.CompareOptions
---@return bs.Measure[]
---@return bs.Diff?  of two recordings
local function measures_of(before, after, options)
  if after == nil and type(before) == "table" and value_rows.is_benchmark(before) and before.objects == 2 then
    return paired_figures.measures(before, options)
  end
  local old_recording, old_rows = open(before, "before")
  local new_recording, new_rows = open(after, "after")
  if old_recording and new_recording then
    local difference = recording_figures.diff(old_recording, new_recording, options)
    return recording_figures.measures(difference, options), difference
  elseif old_rows and new_rows then
    return measures_of_rows(old_rows, new_rows, options)
  end
  local counts = old_rows and before or after
  local place = type(counts) == "string" and "the counts in " .. counts or "counts"
  return bs.errors.raise("bad_data", ("cannot compare %s with a recording"):format(place))
end

---@param before bs.Comparable
---@param after? bs.Comparable  nil if `before` is a benchmark of two objects
---@param options? bs.CompareOptions
---@return bs.Comparison
function diff.compare(before, after, options)
  options = bs.check.options(options, OPTIONS, "bs.compare")
  local gate = gate_of(options)
  local measures, difference = measures_of(before, after, options)
  local judged = chosen(without_probes(measures, options.prog), "prog", options.prog)
  local result = comparison.new(chosen(judged, "event", options.event), gate, options)
  if difference then
    result.diff = difference
    result.warnings = recording_figures.warnings(difference)
  else
    result.warnings = count_figures.warnings(measures)
  end
  result.complete = not result.warnings[1]
  bs.lists.extend(result.notes, result.warnings)
  return result
end

return diff
