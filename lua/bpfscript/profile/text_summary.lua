-- Profile:summary: one screen of text on how wall time splits, the largest waits, and where threads ran.

local check = require "bpfscript.util.check"
local groups = require "bpfscript.profile.groups"
local keys = require "bpfscript.profile.keys"
local lists = require "bpfscript.util.lists"
local model = require "bpfscript.profile.model"
local rows = require "bpfscript.profile.rows"
local text = require "bpfscript.util.text"
local timestamps = require "bpfscript.profile.timestamps"

local text_summary = {}

local STACKS, NAMES, WAKER_NAMES = 10, 6, 3

---@param profile bs.Profile
---@param total number
---@return string
local function share(profile, total)
  return text.percent(model.share(total, profile.total))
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
  local threads, seen = 0, {}
  for sample in profile:samples() do
    local thread = sample.tid and keys.identity(sample.tid, sample.host)
    if thread and not seen[thread] then
      seen[thread] = true
      threads = threads + 1
    end
  end
  local is_time = profile.unit == model.NANOSECONDS
  local what = has_waits and is_time and "wall time" or profile.event
  local line = amount(profile, profile.total)
  if profile.unit == "weight" then
    line = line .. " in weight"
  elseif not is_time and profile.unit ~= "count" then
    line = line .. " " .. profile.unit
  end
  if what then
    line = line .. (profile.unit == "count" and " " or " of ") .. what
  end
  if threads > 0 then
    line = line .. " in " .. text.plural(threads, "thread")
  end
  local window, origin = profile.window, ""
  if window then
    origin = " recorded for " .. text.time(window.length)
  end
  if window and window.start then
    origin = origin .. " from " .. timestamps.text(window.start):gsub("%.%d+$", "")
  end
  if profile.host then
    origin = origin .. " on " .. profile.host
  end
  return text.printable(origin ~= "" and line .. "," .. origin or line)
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
        if state ~= activity then
          parts[#parts + 1] = state .. " " .. amount(profile, totals[state])
        end
      end
    end
    return { "", activity, amount(profile, total), share(profile, total), table.concat(parts, ", ") }
  end)
  local unknown = totals[model.NONE]
  if unknown then
    lines[#lines + 1] = { "", "unknown", amount(profile, unknown), share(profile, unknown) }
  end
  return text.table({ "", "", ">", ">", "" }, lines)
end

---Stacks that would be shown alike are one row.
---@param thread bs.Sample|bs.Waker
---@return string
local function row_key(thread)
  return ("%s\0%s\0%s"):format(thread.state, thread.comm, rows.brief(thread.stack, NAMES))
end

---@param samples bs.Sample[]
---@param shown bs.Group[]
---@return table<string, string>  for each of those rows that has wakers, a line on its main one
local function main_wakers(samples, shown)
  local woken, lines = {}, {}
  for _, group in ipairs(shown) do
    woken[group.key] = {}
  end
  for _, sample in ipairs(samples) do
    local list = sample.waker and woken[row_key(sample)]
    if list then
      list[#list + 1] = sample
    end
  end
  for _, group in ipairs(shown) do
    local main = groups.largest(woken[group.key], 1, function(sample)
      return row_key(sample.waker)
    end)[1]
    if main then
      local waker = assert(main.example.waker)
      local part = text.percent(model.share(main.total, group.total))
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
  local shown, omitted = groups.largest(samples, count, row_key)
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
    if wakers[group.key] then
      lines[#lines + 1] = { [7] = "  " .. wakers[group.key] }
    end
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
  local shown, omitted = groups.largest(samples, count, row_key)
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
function text_summary.of(profile, count)
  count = check.type(count, "integer|nil", "summary") or STACKS
  if not profile.sample_list[1] then
    return "no samples"
  end
  local totals = {}
  local waiting, running, stateless = {}, {}, {}
  for sample in profile:samples() do
    local state = sample.state or model.NONE
    totals[state] = (totals[state] or 0) + sample.total
    if state == "running" then
      running[#running + 1] = sample
    elseif sample.state then
      waiting[#waiting + 1] = sample
    else
      stateless[#stateless + 1] = sample
    end
  end
  local parts = { headline(profile, waiting[1] ~= nil) }
  if waiting[1] then
    parts = { parts[1] .. "\n" .. split(profile, totals), waits(profile, waiting, count) }
  end
  if running[1] then
    parts[#parts + 1] = stacks(profile, running, count, "Running")
  end
  if stateless[1] then
    parts[#parts + 1] = stacks(profile, stateless, count, "Largest stacks")
  end
  return table.concat(parts, "\n\n")
end

return text_summary
