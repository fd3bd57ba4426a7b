-- Where the time went, in words and short tables, for the top of a picture.

local check = require "bpfscript.util.check"
local diff = require "bpfscript.profile.difference"
local keys = require "bpfscript.profile.keys"
local lists = require "bpfscript.util.lists"
local model = require "bpfscript.profile.model"
local rows = require "bpfscript.profile.rows"
local stacks = require "bpfscript.formats.flame_graph.stacks"
local text = require "bpfscript.util.text"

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

local PLACES, LINES = 5, 8

---@param value bs.Profile|bs.Diff
---@param amount number
---@return string
function summary.amount(value, amount)
  return rows.amount(amount, value.unit, value.estimated) .. (value.per_second and "/s" or "")
end

---@param value bs.Profile|bs.Diff
---@param pair { before: number, after: number }
---@return string amount
---@return string share
function summary.change(value, pair)
  local change = pair.after - pair.before
  local sign = change > 0 and "+" or ""
  local share = pair.before == 0 and "new" or sign .. text.percent(change / pair.before)
  local amount = rows.amount(change, value.unit) .. (value.per_second and "/s" or "")
  return sign .. amount, change == 0 and text.percent(0) or share
end

---@class bs.SummarySum
---@field key string
---@field example bs.Sample
---@field before number
---@field after number

---@param sum bs.SummarySum
---@return number
local function size(sum)
  return math.abs(sum.after - sum.before)
end

---@param value bs.Profile|bs.Diff
---@param sum bs.SummarySum
---@param first bs.SummarySum  of its table
---@return bs.SummaryRow
local function row_of(value, sum, first)
  local row = { label = sum.key, frame = sum.key }
  if diff.is(value) then
    row.amount, row.share = summary.change(value, sum)
    row.bar = (sum.after - sum.before) / size(first)
  else
    row.amount, row.share = summary.amount(value, sum.after), text.percent(sum.after / value.total)
    row.bar = math.min(sum.after / value.total, 1)
  end
  return row
end

---Profile:group would sort every key, of which a summary shows a handful.
---@param value bs.Profile|bs.Diff
---@param key_of fun(sample: bs.Sample): string?  nil to skip it
---@return table<string, bs.SummarySum>
local function sums(value, key_of)
  local found = {}
  stacks.each_sample(value, function(sample, side, amount)
    local key = key_of(sample)
    if key then
      found[key] = found[key] or { key = key, example = sample, before = 0, after = 0 }
      found[key][side] = found[key][side] + amount
    end
  end)
  return found
end

---@param found table<string, bs.SummarySum>
---@param count integer
---@return bs.SummarySum[]  the largest first
local function largest(found, count)
  local kept = {}
  for _, sum in pairs(found) do
    local place, above = #kept + 1, kept[#kept]
    while above and (size(sum) > size(above) or size(sum) == size(above) and sum.key < above.key) do
      place, above = place - 1, kept[place - 2]
    end
    -- Rates that are equal can differ in their last digits.
    if place <= count and size(sum) > sum.after * 1e-9 then
      table.insert(kept, place, sum)
      kept[count + 1] = nil
    end
  end
  return kept
end

---A wait is placed in the innermost code outside the kernel, since all of them end in the scheduler.
---@param sample bs.Sample
---@return string[] names  the innermost first
local function waiting_place(sample)
  local stack, own, names = sample.stack, #sample.stack, {}
  while own > 0 and stack[own].kind == "kernel" do
    own = own - 1
  end
  own = own > 0 and own or #stack
  for depth = own, math.max(own - 2, 1), -1 do
    names[#names + 1] = stack[depth].name
  end
  return names
end

---@class bs.SummaryKind
---@field title string
---@field colour string
---@field key_of fun(sample: bs.Sample): string?
---@field fill? fun(row: bs.SummaryRow, example: bs.Sample)
---@field count? integer

---@param title string
---@param activity bs.Activity?
---@return bs.SummaryKind
local function functions(title, activity)
  local function key_of(sample)
    if model.ACTIVITY[sample.state] == activity then
      local frame = keys.charged_frame(sample)
      return frame and frame.name or model.NONE
    end
  end
  return { title = title, colour = activity or "user", key_of = key_of }
end

---@param title string
---@param activity bs.Activity
---@return bs.SummaryKind
local function waits(title, activity)
  local function key_of(sample)
    if model.ACTIVITY[sample.state] == activity then
      return (sample.comm or "") .. "\0" .. table.concat(waiting_place(sample), "\0")
    end
  end
  local function fill(row, example)
    local names = waiting_place(example)
    row.label = names[1] and table.concat(names, " ← ") or model.NONE
    row.detail, row.frame = example.comm, names[1] or example.comm
  end
  return { title = title, colour = activity, key_of = key_of, fill = fill }
end

---@type bs.SummaryKind
local SOURCE_LINES = {
  title = "BPF source lines",
  colour = "bpf",
  count = LINES,
  key_of = function(sample)
    local frame = model.innermost_bpf(sample.stack)
    return frame
      and frame.file
      and frame.line
      and table.concat({ frame.program or "", frame.file, frame.line }, "\0")
  end,
  fill = function(row, example)
    local frame = model.innermost_bpf(example.stack) --[[@as bs.Frame]]
    local place = ("%s:%d"):format(frame.file:match "^.*/(.*)" or frame.file, frame.line)
    row.label, row.frame = frame.source and frame.source:match "%S.*" or place, frame.name
    row.detail = ("%s  %s"):format(frame.program or frame.name, place)
  end,
}

local KINDS = {
  functions "Functions",
  functions("Running in", "running"),
  waits("Waiting for a CPU in", "runnable"),
  waits("Blocked in", "blocked"),
  { title = "Threads", colour = "thread", key_of = keys.reader "comm" },
  SOURCE_LINES,
}

---@param value bs.Profile|bs.Diff
---@return bs.SummaryTable[]  those that have rows
function summary.tables(value)
  return lists.map(KINDS, function(kind)
    local top = largest(sums(value, kind.key_of), kind.count or PLACES)
    local shown = lists.map(top, function(sum)
      local row = row_of(value, sum, top[1])
      if kind.fill then
        kind.fill(row, sum.example)
      end
      return row
    end)
    return shown[1] and { title = kind.title, colour = kind.colour, rows = shown } or nil
  end)
end

---@param value bs.Profile|bs.Diff
---@return bs.SummaryRow[]  for each activity that occurs, with its name as the label
function summary.activities(value)
  local found = sums(value, keys.reader "activity")
  return lists.map(model.ACTIVITIES, function(name)
    return found[name] and row_of(value, found[name], found[name])
  end)
end

---@param value bs.Profile|bs.Diff
---@return string  one sentence
function summary.headline(value)
  local activities = summary.activities(value)
  local parts = lists.map(activities, function(activity)
    return ("%s %s"):format(activity.label, diff.is(value) and activity.amount or activity.share)
  end)
  local unit = value.unit == model.NANOSECONDS and "" or " " .. value.unit
  local split = parts[2] and ": " .. table.concat(parts, ", ")
    or parts[1] and " " .. activities[1].label
    or ""
  if not diff.is(value) then
    unit = unit == "" and parts[2] and " of thread time" or unit
    return value.total == 0 and "No samples"
      or summary.amount(value, value.total --[[@as number]]) .. unit .. split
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
  local sides = diff.is(value) and { { "Before: ", value.before }, { "After: ", value.after } }
    or { { "", value } }
  for _, side in ipairs(sides) do
    for _, line in
      ipairs(lists.extend({
        origin(side[2] --[[@as bs.Profile]]),
      }, side[2].notes))
    do
      lines[#lines + 1] = line ~= "" and side[1] .. line or nil
    end
  end
  lines[#lines + 1] = diff.is(value) and "A box is as wide as the mean of both; its colour is the change."
    or nil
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
