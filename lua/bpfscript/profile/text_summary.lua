-- The answer in a screenful: how wall time splits, then the largest waits, then where threads ran.

local check = require "bpfscript.util.check"
local groups = require "bpfscript.profile.groups"
local keys = require "bpfscript.profile.keys"
local lists = require "bpfscript.util.lists"
local model = require "bpfscript.profile.model"
local moments = require "bpfscript.profile.moments"
local rows = require "bpfscript.profile.rows"
local text = require "bpfscript.util.text"

local summary = {}

local STACKS, NAMES, WAKER_NAMES = 10, 6, 3

---@param profile bs.Profile
---@param total number
---@return string
local function share(profile, total)
  return text.percent(profile.total ~= 0 and total / profile.total or 0)
end

---@param profile bs.Profile
---@param total number
---@return string
local function amount(profile, total)
  return rows.amount(total, profile.unit, profile.estimated)
end

---@param profile bs.Profile
---@param has_waits boolean
---@return string
local function headline(profile, has_waits)
  local threads, seen, window = 0, {}, profile.window
  for sample in profile:samples() do
    local thread = sample.tid and keys.identity(sample.tid, sample.host)
    if thread and not seen[thread] then
      threads, seen[thread] = threads + 1, true
    end
  end
  local is_time = profile.unit == model.NANOSECONDS
  local what = has_waits and is_time and "wall time" or profile.event
  local words = { amount(profile, profile.total) }
  if profile.unit == "count" then
    words[#words + 1] = what
  else
    words[#words + 1] = not is_time and (profile.unit == "weight" and "in weight" or profile.unit) or nil
    words[#words + 1] = what and "of " .. what
  end
  words[#words + 1] = threads > 0 and "in " .. text.plural(threads, "thread") or nil
  local facts = { table.concat(words, " ") }
  facts[#facts + 1] = window and "recorded for " .. text.time(window.length)
  facts[#facts + 1] = window and window.start and "from " .. moments.text(window.start):gsub("%.%d+$", "")
  facts[#facts + 1] = profile.host and "on " .. profile.host
  return text.printable(facts[1] .. (facts[2] and ", " .. table.concat(facts, " ", 2) or ""))
end

---@param profile bs.Profile
---@param totals table<string, number>  by state
---@return string
local function split(profile, totals)
  local lines = lists.map(model.ACTIVITIES, function(activity)
    local total, parts = 0, {}
    for _, state in ipairs(model.STATES) do
      if model.ACTIVITY[state] == activity and totals[state] then
        total = total + totals[state]
        parts[#parts + 1] = state ~= activity and state .. " " .. amount(profile, totals[state]) or nil
      end
    end
    return { "", activity, amount(profile, total), share(profile, total), table.concat(parts, ", ") }
  end)
  local unknown = totals[model.NONE]
  lines[#lines + 1] = unknown and { "", "unknown", amount(profile, unknown), share(profile, unknown) }
  return text.table({ "", "", ">", ">", "" }, lines)
end

---Stacks that would be shown alike are one row.
---@param thread bs.Sample|bs.Waker
---@return string
local function place_key(thread)
  return ("%s\0%s\0%s"):format(thread.state, thread.comm, rows.brief(thread.stack, NAMES))
end

---@param samples bs.Sample[]
---@param shown bs.Group[]
---@return table<string, string>  for each of those places that has wakers, a line on its main one
local function main_wakers(samples, shown)
  local woken, lines = {}, {}
  for _, group in ipairs(shown) do
    woken[group.key] = {}
  end
  for _, sample in ipairs(samples) do
    local list = sample.waker and woken[place_key(sample)]
    if list then
      list[#list + 1] = sample
    end
  end
  for _, group in ipairs(shown) do
    local main = groups.largest(woken[group.key], 1, function(sample)
      return place_key(sample.waker)
    end)[1]
    if main then
      local waker = assert(main.example.waker)
      local part = text.percent(group.total ~= 0 and main.total / group.total or 0)
      lines[group.key] = ("%s woken by %s: %s"):format(
        part,
        waker.comm or model.NONE,
        rows.brief(waker.stack, WAKER_NAMES)
      )
    end
  end
  return lines
end

---@param profile bs.Profile
---@param samples bs.Sample[]
---@param count integer
---@return string
local function waits(profile, samples, count)
  local shown, omitted = groups.largest(samples, count, place_key)
  local wakers, lines = main_wakers(samples, shown), {}
  for _, group in ipairs(shown) do
    local example = group.example
    lines[#lines + 1] = {
      amount(profile, group.total),
      share(profile, group.total),
      rows.count(group, profile.unit),
      group.longest and text.time(group.longest) or "",
      example.state,
      example.comm or "",
      rows.brief(example.stack, NAMES),
    }
    lines[#lines + 1] = wakers[group.key] and { [7] = "  " .. wakers[group.key] }
  end
  local headings = { rows.heading(profile.unit), ">SHARE", ">COUNT", ">LONGEST", "STATE", "THREAD", "STACK" }
  return "Largest waits\n" .. text.table(headings, lines) .. rows.more(omitted)
end

---@param profile bs.Profile
---@param samples bs.Sample[]
---@param count integer
---@param title string
---@return string
local function stacks(profile, samples, count, title)
  local shown, omitted = groups.largest(samples, count, place_key)
  local lines = lists.map(shown, function(group)
    local example = group.example
    local stack = example.stack[1] and example.stack or model.frames(example)
    return {
      amount(profile, group.total),
      share(profile, group.total),
      example.comm or "",
      rows.brief(stack, NAMES),
    }
  end)
  local listing = text.table({ rows.heading(profile.unit), ">SHARE", "THREAD", "STACK" }, lines)
  return ("%s\n%s%s"):format(title, listing, rows.more(omitted))
end

---@param profile bs.Profile
---@param count integer?  of the stacks in each table
---@return string  without a final newline
function summary.of(profile, count)
  count = check.type(count, "integer|nil", "summary") or STACKS
  if not profile.sample_list[1] then
    return "no samples"
  end
  local totals, waiting, running, stateless = {}, {}, {}, {}
  for sample in profile:samples() do
    local state = sample.state or model.NONE
    local list = state == "running" and running or sample.state and waiting or stateless
    totals[state], list[#list + 1] = (totals[state] or 0) + sample.total, sample
  end
  local parts = { headline(profile, waiting[1] ~= nil) }
  if waiting[1] then
    parts = { parts[1] .. "\n" .. split(profile, totals), waits(profile, waiting, count) }
  end
  parts[#parts + 1] = running[1] and stacks(profile, running, count, "Running")
  parts[#parts + 1] = stateless[1] and stacks(profile, stateless, count, "Largest stacks")
  return table.concat(parts, "\n\n")
end

return summary
