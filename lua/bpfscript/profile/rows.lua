-- Results that are lists of rows: they print as a table, can be cut short, and render as JSON lines.

local check = require "bpfscript.check"
local errors = require "bpfscript.errors"
local json = require "bpfscript.json"
local model = require "bpfscript.profile.model"
local text = require "bpfscript.text"

local rows = {}

---@class bs.RowsLayout
---@field by string  the name of the key
---@field fields string[]  those that follow the key in JSON
---@field render fun(shown: table[]): string
---@field omitted? integer  rows that `top` cut

-- Kept apart, so that the value itself is a plain list.
---@type table<table, bs.RowsLayout>
local layouts = setmetatable({}, { __mode = "k" })

---@class bs.Rows
local Rows = {}
Rows.__index = Rows

function Rows:__tostring()
  local layout = layouts[self]
  local more = (layout.omitted or 0) > 0 and ("and %s more"):format(text.number(layout.omitted))
  if not self[1] then
    return more or "no samples"
  end
  return layout.render(self) .. (more and "\n" .. more or "")
end

---@generic T
---@param self T
---@param count integer
---@return T  the first rows, whose shares stay those of the whole
function Rows:top(count)
  check.self(self, Rows, "list of groups")
  if check.type(count, "integer", "top") < 0 then
    errors.misuse "top: the count cannot be negative"
  end
  local first, layout = {}, model.copy(layouts[self])
  for index = 1, math.min(count, #self) do
    first[index] = self[index]
  end
  layout.omitted = (layout.omitted or 0) + #self - #first
  return rows.new(first, layout)
end

---@return string  an object a line, without a final newline: the rows of -j
function Rows:json()
  check.self(self, Rows, "list of groups")
  local layout, lines = layouts[self], {}
  local order = { layout.by, unpack(layout.fields) }
  for index, row in ipairs(self) do
    local object = {}
    for _, name in ipairs(layout.fields) do
      object[name] = row[name]
    end
    object[layout.by] = row.key
    lines[index] = json.encode(object, order)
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
---@return string
function rows.amount(value, unit)
  return unit == model.NANOSECONDS and text.time(value) or text.number(value, value % 1 == 0 and 0 or 2)
end

---@param unit string
---@return string  the heading of a column of amounts
function rows.heading(unit)
  return ">" .. (unit == model.NANOSECONDS and "TIME" or unit:upper())
end

local MOST_NAMES = 4

---A stack on one line, leaf first: the innermost frames of the user's own code, then what the kernel was asked.
---@param stack bs.Frame[]
---@return string
function rows.brief(stack)
  local own = #stack
  while own > 0 and stack[own].kind == "kernel" do
    own = own - 1
  end
  local names = {}
  if own == 0 then
    own = #stack
  elseif own < #stack then
    names[1] = stack[#stack].name .. (own + 1 < #stack and " <- ..." or "")
  end
  for depth = own, math.max(own - MOST_NAMES + 1, 1), -1 do
    names[#names + 1] = stack[depth].name
  end
  names[#names + 1] = own > MOST_NAMES and "..." or nil
  return names[1] and table.concat(names, " <- ") or model.NONE
end

---@param row bs.Group|bs.Change
---@return string  the key as a table shows it
function rows.label(row)
  if row.stack then
    return rows.brief(row.stack)
  end
  local detail = row.comm or (row.source and row.source:match "%S.*")
  return detail and ("%s  %s"):format(row.key, detail) or tostring(row.key)
end

return rows
