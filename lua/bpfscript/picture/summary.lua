-- Where the time went, in words and short tables, for the top of a picture.

local check = require "bpfscript.check"
local diff = require "bpfscript.profile.diff"
local keys = require "bpfscript.profile.keys"
local lists = require "bpfscript.lists"
local model = require "bpfscript.profile.model"
local rows = require "bpfscript.profile.rows"
local text = require "bpfscript.text"

local summary = {}

---@class bs.SummaryRow
---@field amount string
---@field share string
---@field bar number  from 0 to 1; from -1 in a difference
---@field label string
---@field detail? string
---@field frame? string  the name of a box that stands for it

---@class bs.SummaryTable
---@field title string
---@field colour string  a key of style.SHADES
---@field rows bs.SummaryRow[]

local PLACES, LINES = 5, 10

---@param value bs.Profile|bs.Diff
---@param amount number
---@return string
function summary.amount(value, amount)
  return rows.amount(amount, value.unit) .. (value.per_second and "/s" or "")
end

---@param value bs.Profile|bs.Diff
---@param pair { before: number, after: number }
---@return string amount
---@return string share
function summary.change(value, pair)
  local change = pair.after - pair.before
  local sign = change > 0 and "+" or ""
  local share = pair.before == 0 and "new" or sign .. text.percent(change / pair.before)
  return sign .. summary.amount(value, change), change == 0 and text.percent(0) or share
end

---@param value bs.Profile|bs.Diff
---@param group bs.Group|bs.Change
---@param largest bs.Group|bs.Change
---@return bs.SummaryRow
local function row_of(value, group, largest)
  local row = { label = tostring(group.key), frame = tostring(group.key) }
  if group.change then
    row.amount, row.share = summary.change(value, group --[[@as bs.Change]])
    row.bar = group.change / math.abs(largest.change)
  else
    row.amount, row.share = summary.amount(value, group.total), text.percent(group.total / value.total)
    row.bar = math.min(group.total / value.total, 1)
  end
  return row
end

---@param value bs.Profile|bs.Diff
---@param key_of fun(sample: bs.Sample): string?, table?  a row's key, and fields for the row; nil to skip
---@param count integer
---@return bs.SummaryRow[]
local function top(value, key_of, count)
  local examples = {}
  local groups = value:group(function(sample)
    local key = key_of(sample) or false
    examples[key] = examples[key] or sample
    return key
  end)
  local shown = lists.filter(groups:top(count + 1), function(group)
    return group.key and (group.change and group.change ~= 0 or not group.change and group.total > 0)
  end)
  shown[count + 1] = nil
  return lists.map(shown, function(group)
    local row = row_of(value, group, shown[1])
    for name, field in pairs(select(2, key_of(examples[group.key])) or {}) do
      row[name] = field
    end
    return row
  end)
end

---A wait is placed in the innermost code outside the kernel, since all of them end in the scheduler.
---@param sample bs.Sample
---@return string key
---@return table fields
local function waiting_place(sample)
  local stack, own = sample.stack, #sample.stack
  while own > 0 and stack[own].kind == "kernel" do
    own = own - 1
  end
  local names = {}
  own = own > 0 and own or #stack
  for depth = own, math.max(own - 2, 1), -1 do
    names[#names + 1] = stack[depth].name
  end
  local label = names[1] and table.concat(names, " ← ") or model.NONE
  return (sample.comm or "") .. "\0" .. label, { label = label, detail = sample.comm, frame = names[1] or sample.comm }
end

---@param sample bs.Sample
---@return string
local function running_place(sample)
  local frame = keys.charged_frame(sample)
  return frame and frame.name or model.NONE
end

---@param sample bs.Sample
---@return string? key
---@return table? fields
local function source_line(sample)
  local frame = model.innermost_bpf(sample.stack)
  if frame and frame.file and frame.line then
    local place = ("%s:%d"):format(frame.file:match "[^/]*$", frame.line)
    local label = frame.source and frame.source:match "%S.*" or place
    local detail = ("%s  %s"):format(frame.program or frame.name, place)
    return detail .. "\0" .. frame.file, { label = label, detail = detail, frame = frame.name }
  end
end

---@param activity bs.Activity|nil
---@param place fun(sample: bs.Sample): string?, table?
---@return fun(sample: bs.Sample): string?, table?
local function during(activity, place)
  return function(sample)
    if model.ACTIVITY[sample.state] == activity then
      return place(sample)
    end
  end
end

local TABLES = {
  { title = "Functions", colour = "user", key_of = during(nil, running_place) },
  { title = "Running in", colour = "running", key_of = during("running", running_place) },
  { title = "Waiting for a CPU in", colour = "runnable", key_of = during("runnable", waiting_place) },
  { title = "Blocked in", colour = "blocked", key_of = during("blocked", waiting_place) },
  { title = "Threads", colour = "thread", key_of = keys.reader "comm" },
}

---@param value bs.Profile|bs.Diff
---@return bs.SummaryTable[]  those that have rows
function summary.tables(value)
  return lists.map(TABLES, function(kind)
    local found = top(value, kind.key_of, PLACES)
    return found[1] and { title = kind.title, colour = kind.colour, rows = found } or nil
  end)
end

---@param value bs.Profile|bs.Diff
---@return bs.SummaryTable?
function summary.source_lines(value)
  local found = top(value, source_line, LINES)
  return found[1] and { title = "BPF source lines", colour = "bpf", rows = found } or nil
end

---@param value bs.Profile|bs.Diff
---@return { name: bs.Activity, amount: string, share: string, bar: number }[]  those that occur
function summary.activities(value)
  local groups, found = value:group "activity", {}
  for _, group in ipairs(groups) do
    found[group.key] = (group.total or group.before + group.after) > 0 and group or nil
  end
  return lists.map(model.ACTIVITIES, function(name)
    local row = found[name] and row_of(value, found[name], groups[1])
    return row and { name = name, amount = row.amount, share = row.share, bar = row.bar }
  end)
end

---@param value bs.Profile|bs.Diff
---@return string  one sentence
function summary.headline(value)
  local activities = summary.activities(value)
  local parts = lists.map(activities, function(activity)
    return ("%s %s"):format(activity.name, diff.is(value) and activity.amount or activity.share)
  end)
  local unit = value.unit == model.NANOSECONDS and "" or " " .. value.unit
  local split = parts[2] and ": " .. table.concat(parts, ", ") or parts[1] and " " .. activities[1].name or ""
  if not diff.is(value) then
    return value.total == 0 and "No samples" or summary.amount(value, value.total) .. unit .. split
  end
  local total = value.total --[[@as { before: number, after: number }]]
  local before, after = summary.amount(value, total.before), summary.amount(value, total.after)
  local _, share = summary.change(value, total)
  return ("%s before, %s%s after (%s)%s"):format(before, after, unit, share, parts[2] and split or "")
end

---@param profile bs.Profile
---@return string
local function origin(profile)
  local facts, window = {}, profile.window
  facts[#facts + 1] = window and text.time(window.length) .. " recorded"
  facts[#facts + 1] = window and window.start and os.date("!%Y-%m-%d %H:%M UTC", window.start)
  facts[#facts + 1] = profile.host
  facts[#facts + 1] = profile.event
  facts[#facts + 1] = profile.method and "method " .. profile.method
  for _, cause in ipairs(lists.sorted_keys(profile.lost)) do
    local count = profile.lost[cause]
    facts[#facts + 1] = count > 0 and ("%s lost (%s)"):format(text.number(count), cause) or nil
  end
  return table.concat(facts, " · ")
end

---@param value bs.Profile|bs.Diff
---@return string[]  how it was obtained and what it missed, a line each
function summary.remarks(value)
  local lines = {}
  local sides = diff.is(value) and { { "Before: ", value.before }, { "After: ", value.after } } or { { "", value } }
  for _, side in ipairs(sides) do
    for _, line in ipairs(lists.extend({ origin(side[2]) }, side[2].notes)) do
      lines[#lines + 1] = line ~= "" and side[1] .. line or nil
    end
  end
  lines[#lines + 1] = diff.is(value) and "A box is as wide as the mean of both; its colour is the change." or nil
  return lines
end

---@param value bs.Profile|bs.Diff
---@param options table  of a picture's format
---@param format string
---@return string
function summary.title(value, options, format)
  check.options(options, { title = "string" }, format)
  local subject = value.unit == model.NANOSECONDS and "time" or value.unit
  return options.title or diff.is(value) and "What changed" or ("Where the %s went"):format(subject)
end

return summary
