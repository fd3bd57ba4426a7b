-- bs.compare: two stat files or two recordings, side by side and judged.

local check = require "bpfscript.util.check"
local comparison = require "bpfscript.tools.diff.comparison"
local core_text = require "bpfscript.core.text"
local duration = require "bpfscript.util.duration"
local errors = require "bpfscript.util.errors"
local lists = require "bpfscript.util.lists"
local load = require "bpfscript.formats.load"
local recordings = require "bpfscript.tools.diff.recording_figures"
local stat_file = require "bpfscript.tools.diff.stat_file"
local text = require "bpfscript.util.text"

local compare = {}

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

---@param given number|string|nil
---@return number? share
local function limit_of(given)
  local share = given
  if type(given) == "string" then
    local digits = given:match "^%s*%+?(%d*%.?%d*)%s*%%%s*$"
    share = tonumber(digits) and tonumber(digits) / 100
  end
  if given and not (share and share >= 0 and share < math.huge) then
    errors.raise("usage", ("the limit '%s' is not a percentage such as 5%%"):format(given))
  end
  return share --[[@as number?]]
end

---@param options bs.CompareOptions
---@return bs.Gate
local function gate_of(options)
  local floor = options.floor or 0
  local gate = { limit = limit_of(options.fail_above), floor = tonumber(floor) }
  if not gate.floor then
    local seconds = duration.parse(floor --[[@as string]])
    gate.floor, gate.floor_unit = seconds and seconds * 1e9, "ns"
  end
  if not (gate.floor and gate.floor >= 0 and gate.floor < math.huge) then
    errors.raise("usage", ("the floor '%s' is neither a number nor a time such as 5ns"):format(floor))
  end
  return gate
end

---@param input string|bs.Profile
---@param name string  of the argument
---@return bs.Profile? recording
---@return bs.StatRow[]? rows
local function open(input, name)
  if type(input) ~= "string" then
    if type(input) ~= "table" or not input.sample_list then
      errors.misuse("bs.compare: %s: expected a path or a profile, got %s", name, type(input))
    end
    return input
  end
  -- Read once, since it may be a pipe.
  local content = load.bytes(check.type(input, "string", "bs.compare"))
  if not stat_file.is(content) then
    local recording, failure = errors.try(load.content, content, input, {})
    if failure and failure.message:find "neither a recording" then
      failure.hint = "counts must be written with -j"
    end
    return recording or error(failure)
  elseif #content > stat_file.MOST_BYTES then
    errors.raise(
      "limit",
      ("%s is larger than the limit of %d bytes for JSON"):format(input, stat_file.MOST_BYTES)
    )
  end
  local rows, failure = errors.try(stat_file.parse, content)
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
  local names, wanted = {}, {}
  for _, measure in ipairs(measures) do
    names[#names + 1] = measure.subject[key]
  end
  names = lists.unique(names)
  for _, pattern in ipairs(patterns and lists.of(patterns) or {}) do
    check.type(pattern, "string", "bs.compare: " .. key)
    local matches = lists.filter(names, function(name)
      return name == pattern or core_text.matches_glob(text.printable(name), pattern)
    end)
    if not matches[1] then
      local hint = names[1] and text.printable("they have " .. lists.some_of(names, MOST_NAMES))
      local message = ("neither input has %s '%s'"):format(
        key == "prog" and "a program" or "an event",
        pattern
      )
      errors.raise("not_found", message, hint)
    end
    lists.extend(wanted, matches)
  end
  wanted = lists.set(wanted)
  return lists.filter(measures, function(measure)
    return not patterns or wanted[measure.subject[key] or false]
  end)
end

---Our own programs come and go with whoever is measuring. The leader of shared counters has a name that
---anyone's program might have, so its rows stay in sight.
---@param measures bs.Measure[]
---@param named string|string[]|nil  programs that are judged all the same
---@return bs.Measure[]
local function without_probes(measures, named)
  local is_named = lists.set(lists.of(named or {}))
  return lists.filter(measures, function(measure)
    local subject = measure.subject
    if not subject.prog or is_named[subject.prog] then
      return true
    end
    local is_on_switches = subject.event == "running" or subject.attach == "raw_tracepoint:sched_switch"
    measure.is_aside = measure.is_aside or subject.prog == "on_switch" and is_on_switches
    return not subject.prog:find "^bpfscript_"
  end)
end

---@param before string|bs.Profile
---@param after string|bs.Profile
---@param options? bs.CompareOptions
---@return bs.Comparison
function compare.inputs(before, after, options)
  options = check.options(options, OPTIONS, "bs.compare")
  local gate = gate_of(options)
  local old_recording, old_rows = open(before, "before")
  local new_recording, new_rows = open(after, "after")
  local diff, measures
  if old_recording and new_recording then
    diff = recordings.diff(old_recording, new_recording, options)
    measures = recordings.measures(diff, options)
  elseif old_rows and new_rows then
    measures = require("bpfscript.tools.diff.count_figures").measures(old_rows, new_rows, options)
  else
    errors.raise(
      "bad_data",
      ("cannot compare the counts in %s with a recording"):format(old_rows and before or after)
    )
  end
  measures = without_probes(measures, options.prog)
  local result =
    comparison.new(chosen(chosen(measures, "prog", options.prog), "event", options.event), gate, options)
  result.diff = diff
  lists.extend(result.notes, diff and recordings.notes(diff) or {})
  return result
end

return compare
