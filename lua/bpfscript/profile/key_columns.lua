-- Makes rows of groups or of changes print their keys, as columns of a table and as fields in JSON.

local fitted_table = require "bpfscript.profile.fitted_table"
local keys = require "bpfscript.profile.keys"
local lists = require "bpfscript.util.lists"
local rows = require "bpfscript.profile.rows"

local key_columns = {}

-- These can be as wide as a terminal, so they share the last column, on a line each.
local LONG = lists.set { "stack", "frame", "func", "line", "cause", "command", "executable", "cgroup" }

---@param by bs.GroupKey[]
---@return string[]  in which functions are "key", "key2" and so on
local function names_of(by)
  local functions = 0
  return lists.map(by, function(key)
    functions = functions + (type(key) == "function" and 1 or 0)
    return type(key) == "string" and key or "key" .. (functions > 1 and functions or "")
  end)
end

---@param row bs.Group|bs.Change
---@param names string[]
---@param index integer
---@return bs.LastCell
local function cell_of(row, names, index)
  local name, key = names[index], row.key
  local given = lists.set(names) --[[@as table<string, boolean>]]
  if row.keys then
    key = row.keys[index]
  end
  local detail
  if name == "stack" then
    return { stack = row.stack, leaf = not row.longest and "always" or nil }
  elseif name == "line" then
    detail = row.source and row.source:match "%S.*"
  elseif name == "waker" then
    key = keys.thread_name { comm = tostring(key), tid = row.waker_tid }
  elseif (name == "tid" or name == "pid" and not given.tid) and not given.comm then
    detail = row.comm
  end
  if row.host and (name == "pid" or name == "tid" or name == "waker") then
    detail = (detail and detail .. " on " or "on ") .. row.host
  end
  return detail and ("%s  %s"):format(key, detail) or tostring(key)
end

---@class bs.KeyedLayout
---@field fields string[]  those that follow the keys in JSON
---@field omitted integer
---@field figures fun(shown: table[]): string[], fun(row: table): string[]  the first headings, and a row's cells

---@param shown table[]
---@param names string[]
---@param layout bs.KeyedLayout
---@param options bs.TextOptions
---@return string
local function render(shown, names, layout, options)
  local headings, figures_of = layout.figures(shown)
  local short, long, long_names = {}, {}, {}
  for index, name in ipairs(names) do
    local is_long = LONG[name] or (index == #names and not long[1])
    table.insert(is_long and long or short, index)
    table.insert(is_long and long_names or headings, name:upper())
  end
  table.insert(headings, table.concat(long_names, ", "))
  local lines = {}
  for _, row in ipairs(shown) do
    local line = figures_of(row) --[=[@as bs.LastCell[]]=]
    for _, index in ipairs(short) do
      table.insert(line, cell_of(row, names, index))
    end
    for _, index in ipairs(long) do
      line[#headings] = cell_of(row, names, index)
      lines[#lines + 1], line = line, {}
    end
  end
  return fitted_table.of(headings, lines, options)
end

---@param list table[]
---@param by bs.GroupKey|bs.GroupKey[]  as keys.checked gave it
---@param layout bs.KeyedLayout
---@return any  rows
function key_columns.rows(list, by, layout)
  local names = names_of(lists.of(by))
  local fields = lists.extend(lists.extend({}, names), layout.fields)
  local function object(row)
    local values = {}
    for _, name in ipairs(layout.fields) do
      values[name] = row[name]
    end
    for index, name in ipairs(names) do
      values[name] = row.keys[index]
    end
    return values
  end
  return rows.new(list, {
    by = names[1],
    fields = names[2] and fields or layout.fields,
    object = names[2] and object,
    omitted = layout.omitted,
    render = function(shown, options)
      return render(shown, names, layout, options)
    end,
  })
end

return key_columns
