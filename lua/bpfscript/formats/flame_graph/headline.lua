-- The text above a flame graph: its title, a sentence on the total, remarks, and short tables.

local check = require "bpfscript.util.check"
local difference = require "bpfscript.profile.difference"
local keys = require "bpfscript.profile.keys"
local lists = require "bpfscript.util.lists"
local model = require "bpfscript.profile.model"
local rows = require "bpfscript.profile.rows"
local stacks = require "bpfscript.formats.flame_graph.stacks"
local text = require "bpfscript.util.text"

local headline = {}

---@class bs.HeadlineRow
---@field amount string
---@field share string
---@field bar number  from 0 to 1; from -1 in a difference
---@field label string
---@field detail? string
---@field frame? string  the name of a box that stands for it

---@class bs.HeadlineTable
---@field title string
---@field colour string  a key of style.SHADES
---@field rows bs.HeadlineRow[]

local ROWS, LINES = 5, 8

---@param value bs.Profile|bs.Diff
---@param amount number
---@return string
function headline.amount(value, amount)
  return rows.amount(amount, value.unit, value.estimated) .. (value.per_second and "/s" or "")
end

---@param value bs.Profile|bs.Diff
---@param pair { before: number, after: number }
---@return string amount
---@return string share
function headline.change(value, pair)
  local change = pair.after - pair.before
  local sign = change > 0 and "+" or ""
  local share = pair.before == 0 and "new" or sign .. text.percent(change / pair.before)
  local amount = rows.amount(change, value.unit) .. (value.per_second and "/s" or "")
  return sign .. amount, change == 0 and text.percent(0) or share
end

---@class bs.HeadlineSum
---@field key string
---@field example bs.Sample
---@field before number
---@field after number

---@param sum bs.HeadlineSum
---@return number
local function size(sum)
  return math.abs(sum.after - sum.before)
end

---@param value bs.Profile|bs.Diff
---@param sum bs.HeadlineSum
---@param first bs.HeadlineSum  of its table
---@return bs.HeadlineRow
local function row_of(value, sum, first)
  local row = { label = sum.key, frame = sum.key }
  if difference.is(value) then
    row.amount, row.share = headline.change(value, sum)
    row.bar = (sum.after - sum.before) / size(first)
  else
    row.amount, row.share = headline.amount(value, sum.after), text.percent(sum.after / value.total)
    row.bar = math.min(sum.after / value.total, 1)
  end
  return row
end

---Profile:group would sort every key, of which a table shows a handful.
---@param value bs.Profile|bs.Diff
---@param key_of fun(sample: bs.Sample): string?  nil to skip it
---@return table<string, bs.HeadlineSum>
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

---@param a bs.HeadlineSum
---@param b bs.HeadlineSum
---@return boolean
local function is_larger(a, b)
  return size(a) > size(b) or (size(a) == size(b) and a.key < b.key)
end

---@param found table<string, bs.HeadlineSum>
---@param count integer
---@return bs.HeadlineSum[]  the largest first
local function largest(found, count)
  local nonzero = {}
  for _, sum in pairs(found) do
    -- Rates that are equal can differ in their last digits.
    if size(sum) > sum.after * 1e-9 then
      table.insert(nonzero, sum)
    end
  end
  return rows.first(nonzero, count, is_larger)
end

---A wait is placed in the innermost code outside the kernel, since all of them end in the scheduler.
---@param sample bs.Sample
---@return string[] names  the innermost first
local function wait_site(sample)
  local stack, names = sample.stack, {}
  local own = #stack
  while own > 0 and stack[own].kind == "kernel" do
    own = own - 1
  end
  own = own > 0 and own or #stack
  for depth = own, math.max(own - 2, 1), -1 do
    names[#names + 1] = stack[depth].name
  end
  return names
end

---@class bs.HeadlineKind
---@field title string
---@field colour string
---@field key_of fun(sample: bs.Sample): string?
---@field fill? fun(row: bs.HeadlineRow, example: bs.Sample)
---@field count? integer

---@param title string
---@param activity bs.Activity?
---@return bs.HeadlineKind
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
---@return bs.HeadlineKind
local function waits(title, activity)
  local function key_of(sample)
    if model.ACTIVITY[sample.state] == activity then
      return (sample.comm or "") .. "\0" .. table.concat(wait_site(sample), "\0")
    end
  end
  local function fill(row, example)
    local names = wait_site(example)
    row.label = names[1] and table.concat(names, " ← ") or model.NONE
    row.detail, row.frame = example.comm, names[1] or example.comm
  end
  return { title = title, colour = activity, key_of = key_of, fill = fill }
end

---@type bs.HeadlineKind
local SOURCE_LINES = {
  title = "BPF source lines",
  colour = "bpf",
  count = LINES,
  key_of = function(sample)
    local frame = model.innermost_bpf(sample.stack)
    if frame and frame.file and frame.line then
      return table.concat({ frame.program or "", frame.file, frame.line }, "\0")
    end
  end,
  fill = function(row, example)
    local frame = model.innermost_bpf(example.stack) --[[@as bs.Frame]]
    local place = ("%s:%d"):format(frame.file:match "^.*/(.*)" or frame.file, frame.line)
    row.label = frame.source and frame.source:match "%S.*" or place
    row.frame = frame.name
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
---@return bs.HeadlineTable[]  those that have rows
function headline.tables(value)
  return lists.map(KINDS, function(kind)
    local top = largest(sums(value, kind.key_of), kind.count or ROWS)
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
---@return bs.HeadlineRow[]  for each activity that occurs, with its name as the label
function headline.activities(value)
  local found = sums(value, keys.reader "activity")
  return lists.map(model.ACTIVITIES, function(name)
    return found[name] and row_of(value, found[name], found[name])
  end)
end

---@param value bs.Profile|bs.Diff
---@return string  one sentence
function headline.sentence(value)
  local activities = headline.activities(value)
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
