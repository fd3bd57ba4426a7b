-- The text above a flame graph: its title, a sentence on the total, remarks, and short tables.

local check = require "bpfscript.util.check"
local difference = require "bpfscript.profile.difference"
local keys = require "bpfscript.profile.keys"
local lists = require "bpfscript.util.lists"
local model = require "bpfscript.profile.model"
local rows = require "bpfscript.profile.rows"
local stack_groups = require "bpfscript.profile.stack_groups"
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

---@class bs.HeadlineSum
---@field key string  the text of its stack's key
---@field example bs.Sample
---@field frame? bs.Frame  that gave the key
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

---@class bs.HeadlineKey
---@field by core.StackKey
---@field label_key? fun(labels: core.LabelSums): string|false|nil
---@field count? integer

---@param value bs.Profile|bs.Diff
---@param key bs.HeadlineKey
---@return bs.HeadlineSum[]  the largest first
local function largest(value, key)
  local samples, divisors = stacks.samples(value)
  local grouping = stack_groups.new(samples, key.by, { label_key = key.label_key, divisors = divisors })
  local sums = lists.map(stack_groups.largest(grouping, key.count or ROWS), function(id)
    local sample, frame = grouping:origin(id)
    return {
      key = grouping:text(id),
      example = samples:sample(sample, {}),
      frame = frame and samples:frame(frame),
      before = grouping:before(id) / divisors.before,
      after = grouping:sums(id) / divisors.after,
    }
  end)
  grouping:close()
  return sums
end

---Rates that are equal can differ in their last digits.
---@param sum bs.HeadlineSum
---@return boolean
local function is_nonzero(sum)
  return size(sum) > sum.after * 1e-9
end

---@class bs.HeadlineKind: bs.HeadlineKey
---@field title string
---@field colour string
---@field fill? fun(row: bs.HeadlineRow, sum: bs.HeadlineSum)

---@param title string
---@param activity bs.Activity?
---@return bs.HeadlineKind
local function functions(title, activity)
  local function label_key(labels)
    return model.ACTIVITY[labels.state] == activity and ""
  end
  return { title = title, colour = activity or "user", by = "func", label_key = label_key }
end

---@param title string
---@param activity bs.Activity
---@return bs.HeadlineKind
local function waits(title, activity)
  local function label_key(labels)
    return model.ACTIVITY[labels.state] == activity and (labels.comm or "")
  end
  local function fill(row, sum)
    row.detail, row.frame = sum.example.comm, sum.frame and sum.frame.name or sum.example.comm
  end
  return { title = title, colour = activity, by = "wait_site", label_key = label_key, fill = fill }
end

---@param title string
---@param colour string
---@param label "comm"|"cause"
---@return bs.HeadlineKind
local function values_of(title, colour, label)
  local function fill(row, sum)
    row.label, row.frame = sum.example[label], sum.example[label]
  end
  return { title = title, colour = colour, by = "nothing", label_key = keys.reader(label), fill = fill }
end

---@param frame bs.Frame
---@return string
local function short_position(frame)
  return ("%s:%d"):format(frame.file:match "^.*/(.*)" or frame.file, frame.line)
end

---@type bs.HeadlineKind
local USER_LINES = {
  title = "Source lines",
  colour = "user",
  by = "user_line",
  fill = function(row, sum)
    local frame = assert(sum.frame)
    row.label, row.frame, row.detail = short_position(frame), frame.name, frame.name
  end,
}

---@type bs.HeadlineKind
local BPF_LINES = {
  title = "BPF source lines",
  colour = "bpf",
  by = "bpf_line",
  count = LINES,
  fill = function(row, sum)
    local frame = assert(sum.frame)
    local place = short_position(frame)
    row.label = frame.source and frame.source:match "%S.*" or place
    row.frame = frame.name
    row.detail = ("%s  %s"):format(frame.program or frame.name, place)
  end,
}

local KINDS = {
  values_of("Causes of waits", "cause", "cause"),
  functions "Functions",
  functions("Running in", "running"),
  waits("Waiting for a CPU in", "runnable"),
  waits("Blocked in", "blocked"),
  values_of("Threads", "thread", "comm"),
  USER_LINES,
  BPF_LINES,
}

---@param value bs.Profile|bs.Diff
---@return bs.HeadlineTable[]  those that have rows
function headline.tables(value)
  return lists.map(KINDS, function(kind)
    local top = lists.filter(largest(value, kind), is_nonzero)
    local shown = lists.map(top, function(sum)
      local row = row_of(value, sum, top[1])
      if kind.fill then
        kind.fill(row, sum)
      end
      return row
    end)
    return shown[1] and { title = kind.title, colour = kind.colour, rows = shown } or nil
  end)
end

---@param value bs.Profile|bs.Diff
---@return bs.HeadlineRow[]  for each activity that occurs, with its name as the label
function headline.activities(value)
  local found = {}
  for _, sum in ipairs(largest(value, { by = "nothing", label_key = keys.reader "activity" })) do
    sum.key = model.ACTIVITY[sum.example.state]
    found[sum.key] = sum
  end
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
