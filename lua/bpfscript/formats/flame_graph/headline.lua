-- The text above a flame graph: its title, a sentence on the total, and remarks.

local check = require "bpfscript.util.check"
local difference = require "bpfscript.profile.difference"
local extras = require "bpfscript.profile.extras"
local keys = require "bpfscript.profile.keys"
local lists = require "bpfscript.util.lists"
local model = require "bpfscript.profile.model"
local rows = require "bpfscript.profile.rows"
local stack_groups = require "bpfscript.profile.stack_groups"
local stacks = require "bpfscript.formats.flame_graph.stacks"
local text = require "bpfscript.util.text"

local headline = {}

---@param value bs.Profile|bs.Diff
---@param amount number
---@return string
function headline.amount(value, amount)
  return rows.amount(amount, value.unit, value.estimated) .. difference.suffix(value)
end

---@param value bs.Profile|bs.Diff
---@param pair { before: number, after: number }
---@return string amount
---@return string share
function headline.change(value, pair)
  local change = pair.after - pair.before
  local sign = change > 0 and "+" or ""
  local share = pair.before == 0 and "new" or sign .. text.percent(change / pair.before)
  local amount = rows.amount(change, value.unit) .. difference.suffix(value)
  return sign .. amount, change == 0 and text.percent(0) or share
end

---@param value bs.Profile|bs.Diff
---@param pair { before: number, after: number }
---@return string amount  or the change, in a difference
---@return string share
function headline.figures(value, pair)
  if difference.is(value) then
    return headline.change(value, pair)
  end
  return headline.amount(value, pair.after), text.percent(pair.after / value.total)
end

---@param value bs.Profile|bs.Diff
---@return { label: string, amount: string, share: string }[]  for each activity that occurs
local function activities_of(value)
  local samples, divisors = stacks.samples(value)
  local grouping =
    stack_groups.new(samples, "nothing", { label_key = keys.reader "activity", divisors = divisors })
  local found = {}
  for id = 1, grouping:size() do
    local label = model.ACTIVITY[samples:sample(grouping:origin(id), {}).state]
    local amount, share = headline.figures(value, stacks.sums(grouping, id, divisors))
    found[label] = { label = label, amount = amount, share = share }
  end
  grouping:close()
  return lists.map(model.ACTIVITIES, function(name)
    return found[name]
  end)
end

---@param value bs.Profile|bs.Diff
---@return string  one sentence
function headline.sentence(value)
  local activities = activities_of(value)
  local parts = lists.map(activities, function(activity)
    return ("%s %s"):format(activity.label, difference.is(value) and activity.amount or activity.share)
  end)
  local unit = value.unit == model.NANOSECONDS and "" or " " .. value.unit
  local split = parts[2] and ": " .. table.concat(parts, ", ") or ""
  if not difference.is(value) then
    if value.total == 0 then
      return "No samples"
    elseif #parts == 1 then
      split = " " .. activities[1].label
    elseif #parts > 1 and unit == "" then
      unit = " of thread time"
    end
    return headline.amount(value, value.total --[[@as number]]) .. unit .. split
  end
  local total = value.total --[[@as { before: number, after: number }]]
  local before, after = headline.amount(value, total.before), headline.amount(value, total.after)
  local _, share = headline.change(value, total)
  return ("%s before, %s%s after (%s)%s"):format(before, after, unit, share, split)
end

---@param profile bs.Profile
---@return string
local function origin(profile)
  local facts, window = {}, profile.window
  if window then
    facts[1] = text.time(window.length) .. " recorded"
    facts[2] = window.start and os.date("!%Y-%m-%d %H:%M UTC", window.start)
  end
  for _, name in ipairs { "host", "event", "method" } do
    if profile[name] then
      facts[#facts + 1] = (name == "method" and "method " or "") .. profile[name]
    end
  end
  for _, cause in ipairs(lists.sorted_keys(profile.lost)) do
    if profile.lost[cause] > 0 then
      facts[#facts + 1] = ("%s lost (%s)"):format(text.number(profile.lost[cause]), cause)
    end
  end
  return table.concat(facts, " · ")
end

---@param value bs.Profile|bs.Diff
---@param side "before"|"after"
---@return string  empty if it was not filtered
local function filters_of(value, side)
  local profile = (difference.is(value) and value[side] or value) --[[@as bs.Profile]]
  local texts = lists.map(extras.of(profile, "filter"), function(record)
    return record.text
  end)
  return table.concat(texts, "; ")
end

---@param value bs.Profile|bs.Diff
---@return string[]  a line for each side that was filtered, or one for both
function headline.filters(value)
  local before, after = filters_of(value, "before"), filters_of(value, "after")
  -- The typical spans pass the filters of the slow ones.
  local sides = (before == after or value.spans) and { { "Filtered", after } }
    or { { "Before, filtered", before }, { "After, filtered", after } }
  return lists.map(sides, function(side)
    return side[2] ~= "" and ("%s by %s"):format(side[1], side[2]) or nil
  end)
end

---@param value bs.Profile|bs.Diff
---@return string[]  how it was obtained and what it missed, a line each
function headline.remarks(value)
  local lines = {}
  local function add(prefix, profile)
    for _, line in ipairs(lists.extend({ origin(profile) }, profile.notes)) do
      if line ~= "" then
        lines[#lines + 1] = prefix .. line
      end
    end
  end
  if difference.is(value) then
    add("Before: ", value.before)
    add("After: ", value.after)
    lines[#lines + 1] = "A box is as wide as the mean of both; its colour is the change."
  else
    add("", value)
  end
  return lines
end

---@param value bs.Profile|bs.Diff
---@param options table  of the format
---@param format string
---@return string
function headline.title(value, options, format)
  check.options(options, { title = "string" }, format)
  local subject = value.unit == model.NANOSECONDS and "time" or value.unit
  local default = difference.is(value) and "What changed" or ("Where the %s went"):format(subject)
  return options.title or default
end

return headline
