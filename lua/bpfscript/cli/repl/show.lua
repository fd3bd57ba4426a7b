-- Formats the values that the REPL prints.

local inspect = require "bpfscript.bundled.inspect"
local integers = require "bpfscript.util.integers"
local stand_ins = require "bpfscript.util.stand_ins"
local text = require "bpfscript.util.text"

local show = {}

local DEPTH, MOST_LINES = 4, 200
local MARK = ("placeholder_%p_"):format(show)

---@param value any
---@return boolean
local function prints_itself(value)
  local metatable = getmetatable(value)
  return type(metatable) == "table" and rawget(metatable, "__tostring") ~= nil
end

---@param value any
---@return string  for a whole number, with every digit
local function plainly(value)
  local whole = type(value) == "number" and value % 1 == 0 and math.abs(value) < 2 ^ 64
  return (whole or integers.is_boxed(value)) and integers.text(value) or tostring(value)
end

---@param value table
---@return string
local function as_table(value)
  -- inspect can only be given a string in a value's place, so the text goes in afterwards.
  -- The dot keeps it from writing a key as a bare name.
  local placeholders = {}
  local shown = inspect(value, {
    depth = DEPTH,
    process = function(item, path)
      if path[#path] == inspect.METATABLE then
        return nil
      end
      local is_large = integers.is_boxed(item) or type(item) == "number" and math.abs(item) >= 1e14
      if is_large or prints_itself(item) then
        local first, more = plainly(item):match "^([^\n]*)(\n?)"
        if not is_large then
          first = ("<%s%s>"):format(first:match "^%s*(.*)", more ~= "" and " ..." or "")
        end
        placeholders[#placeholders + 1] = first
        return MARK .. #placeholders .. "."
      end
      return stand_ins.resolve(item)
    end,
  })
  return (
    shown:gsub('"' .. MARK .. '(%d+)%."', function(index)
      return placeholders[tonumber(index)]
    end)
  )
end

---@param value any
---@return string  harmless on a terminal
function show.value(value)
  value = stand_ins.resolve(value)
  local plain_table = type(value) == "table" and not prints_itself(value)
  local lines = {}
  local shown = plain_table and as_table(value) or plainly(value)
  for line in (shown:gsub("\n$", "") .. "\n"):gmatch "(.-)\n" do
    lines[#lines + 1] = line:gsub("[^\t]+", text.printable)
  end
  if plain_table and #lines > MOST_LINES then
    return ("%s\nand %s"):format(
      table.concat(lines, "\n", 1, MOST_LINES),
      text.plural(#lines - MOST_LINES, "more line")
    )
  end
  return table.concat(lines, "\n")
end

---@return string  on one line, unless a value takes several
function show.values(...)
  local shown = {}
  for index = 1, select("#", ...) do
    shown[index] = show.value((select(index, ...)))
  end
  return table.concat(shown, table.concat(shown):find "\n" and "\n" or "\t")
end

return show
