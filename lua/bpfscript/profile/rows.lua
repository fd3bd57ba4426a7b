-- Results that are lists of rows: they print as a table, can be shortened, and render as JSON lines.

local check = require "bpfscript.util.check"
local errors = require "bpfscript.util.errors"
local fitted_table = require "bpfscript.profile.fitted_table"
local json = require "bpfscript.util.json"
local lists = require "bpfscript.util.lists"
local model = require "bpfscript.profile.model"
local stand_ins = require "bpfscript.util.stand_ins"
local text = require "bpfscript.util.text"

local rows = {}

---@class bs.RowsLayout
---@field by string  the name of the key
---@field fields string[]  those that follow the key in JSON
---@field render fun(shown: table[], options: bs.TextOptions): string
---@field object? fun(row: table): table  for JSON, where that is not the key and `fields`
---@field empty? string  is printed for no rows
---@field omitted? integer  rows that `top` left out

-- Kept apart, so that the value itself is a plain list.
---@type table<table, bs.RowsLayout>
local layouts = setmetatable({}, { __mode = "k" })

---@class bs.Rows
local Rows = {}
Rows.__index = Rows

---@param omitted integer?
---@return string  a line to follow a table, or nothing
function rows.more(omitted)
  if omitted and omitted > 0 then
    return ("\nand %s more"):format(text.number(omitted))
  end
  return ""
end

---@param options? bs.TextOptions
---@return string  a table, without a final newline
function Rows:text(options)
  check.self(self, Rows, "list of groups")
  options = fitted_table.options(options, "text")
  local layout = layouts[self]
  local more = rows.more(layout.omitted)
  if self[1] then
    return layout.render(self, options) .. more
  elseif more ~= "" then
    return more:sub(2)
  end
  return layout.empty or "no samples"
end

function Rows:__tostring()
  return self:text()
end

---@param count integer
---@return integer count
function rows.check_count(count)
  if check.type(count, "integer", "the count of rows") < 0 then
    errors.misuse "the count of rows cannot be negative"
  end
  return count
end

---A merge sort. Unlike table.sort it is compiled with its comparison, and stays in the cache for most of its work.
---@generic T
---@param list T[]  is sorted from `first` to `last`
---@param spare T[]  holds the same items there, and is overwritten
---@param first integer
---@param last integer
---@param before fun(a: T, b: T): boolean
local function sort(list, spare, first, last, before)
  if first >= last then
    return
  end
  local middle = math.floor((first + last) / 2)
  sort(spare, list, first, middle, before)
  sort(spare, list, middle + 1, last, before)
  local left, right = first, middle + 1
  for index = first, last do
    if left > middle or (right <= last and before(spare[right], spare[left])) then
      list[index] = spare[right]
      right = right + 1
    else
      list[index] = spare[left]
      left = left + 1
    end
  end
end

---Sorts no more than it must, which matters for the first ten of a million. Equal items keep their order.
---@generic T
---@param list T[]
---@param count integer?  all if nil
---@param before fun(a: T, b: T): boolean
---@return T[]  a new list
function rows.first(list, count, before)
  local kept, last = {}, nil
  count = rows.check_count(count or #list)
  local function trim()
    sort(kept, lists.extend({}, kept), 1, #kept, before)
    for index = #kept, count + 1, -1 do
      kept[index] = nil
    end
    last = kept[count]
  end
  for _, item in ipairs(list) do
    if not last or before(item, last) then
      kept[#kept + 1] = item
      if #kept > 2 * count then
        trim()
      end
    end
  end
  trim()
  return kept
end

---@generic T
---@param self T
---@param count integer
---@return T  the first rows, whose shares stay those of the whole
function Rows:top(count)
  check.self(self, Rows, "list of groups")
  rows.check_count(count)
  local first, layout = {}, lists.copy(layouts[self])
  for index = 1, math.min(count, #self) do
    first[index] = stand_ins.resolve(self[index])
  end
  layout.omitted = (layout.omitted or 0) + #self - #first
  return rows.new(first, layout)
end

---@return string  an object a line, without a final newline: the rows of -j
function Rows:json()
  check.self(self, Rows, "list of groups")
  local layout, lines = layouts[self], {}
  local order = lists.unique { layout.by, unpack(layout.fields) }
  for index, row in ipairs(self) do
    local object = {}
    for _, name in ipairs(layout.fields) do
      object[name] = row[name]
    end
    object[layout.by] = row.key
    lines[index] = json.encode(layout.object and layout.object(row) or object, order)
  end
  return table.concat(lines, "\n")
end

---@param list table[]
---@param layout bs.RowsLayout  must not refer to `list`
---@return any
function rows.new(list, layout)
  layouts[list] = layout
  return setmetatable(list, Rows)
end

---@param value number
---@param unit string
---@param estimated? boolean  of a time, that says only that its count of waits is
---@return string
function rows.amount(value, unit, estimated)
  if unit == model.NANOSECONDS then
    return text.time(value)
  end
  local mark = estimated and value ~= 0 and "~" or ""
  return mark .. text.number(value, value % 1 == 0 and 0 or 2)
end

---@param unit string
---@return string  the heading of a column of amounts
function rows.heading(unit)
  return ">" .. (unit == model.NANOSECONDS and "TIME" or unit:upper())
end

---@param group bs.Group
---@param unit string
---@return string  blank where the file did not say
function rows.count(group, unit)
  -- Of events, the total is the estimate, and the samples behind it were counted.
  local mark = group.estimated and unit ~= "events" and "~" or ""
  return group.samples == 0 and "" or mark .. text.number(group.samples)
end

return rows
