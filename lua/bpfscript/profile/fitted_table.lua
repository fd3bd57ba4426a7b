-- Tables whose last column holds stacks or long text, fitted to the terminal. That column wraps, and moves below
-- the others if they leave it little room.

local check = require "bpfscript.util.check"
local errors = require "bpfscript.util.errors"
local lists = require "bpfscript.util.lists"
local stack_text = require "bpfscript.profile.stack_text"
local terminal = require "bpfscript.core.terminal"
local text = require "bpfscript.util.text"

local fitted_table = {}

---@class bs.TextOptions
---@field columns? integer
---@field whole_stacks? boolean

---@class bs.StackCell: bs.StackTextOptions
---@field stack bs.Frame[]
---@field before? string  text that leads up to it

---@alias bs.LastCell string|bs.StackCell

-- Where the width is not known, stacks wrap at this. Other text then stays on one line, for grep.
local USUAL_COLUMNS = 120
local LEAST_COLUMNS, LEAST_ROOM = 20, 56
local BELOW, HANGING = "    ", "  "

---@param given any
---@param name string  of the function, for errors
---@param more? table<string, string>  the types of further options
---@return bs.TextOptions|table  with the terminal's `columns`, unless they were given
function fitted_table.options(given, name, more)
  local schema = lists.copy(more or {})
  schema.columns, schema.whole_stacks = "integer", "boolean"
  local options = lists.copy(check.options(given, schema, name))
  if options.columns and options.columns < LEAST_COLUMNS then
    errors.misuse("%s: columns: expected %d or more, got %d", name, LEAST_COLUMNS, options.columns)
  end
  local found = options.columns
    or terminal.columns()
    or tonumber((os.getenv "COLUMNS" or ""):match "^[1-9]%d*$")
  options.columns = found and math.max(found, LEAST_COLUMNS)
  return options
end

---@param line string  printable
---@param room number
---@return string start  at least a character
---@return string rest
local function split_at(line, room)
  local used, length = 0, 0
  for character in line:gmatch "[^\128-\191][\128-\191]*" do
    used = used + text.width(character)
    if used > room and length > 0 then
      break
    end
    length = length + #character
  end
  return line:sub(1, length), line:sub(length + 1)
end

---@param words string[]  printable; each but the first begins with a space
---@param room number
---@return string[]
local function wrapped(words, room)
  local indent = words[1]:match "^ ? ?" .. HANGING
  local lines, line = {}, ""
  for _, word in ipairs(words) do
    if line:find "%S" and text.width(line .. word) > room then
      lines[#lines + 1], line, word = line, indent, word:sub(2)
    end
    line = line .. word
    while text.width(line) > room do
      local start, rest = split_at(line, room)
      lines[#lines + 1], line = start, indent .. rest
    end
  end
  lines[#lines + 1] = line
  return lines
end

---@param sentence string
---@return string[]
local function words_of(sentence)
  local words = {}
  for word in text.printable(sentence):gmatch " *[^ ]+" do
    words[#words + 1] = word
  end
  return words[1] and words or { "" }
end

---@param cell bs.StackCell
---@param room number
---@param options bs.TextOptions
---@return string[]
local function words_of_stack(cell, room, options)
  local before = cell.before or ""
  local columns = math.max(room - #before, cell.columns or stack_text.COLUMNS)
  local names = stack_text.names(
    cell.stack,
    { whole = options.whole_stacks, columns = columns, most = cell.most, leaf = cell.leaf }
  )
  local words = before:find "%S" and words_of(before) or {}
  for index, name in ipairs(names) do
    local lead = index > 1 and stack_text.ARROW or words[1] and " " or before
    name = text.printable(name)
    words[#words + 1] = lead .. (options.whole_stacks and name or text.cut(name, math.max(columns, room)))
  end
  if names[2] and names[#names] == stack_text.GAP then
    local last = table.remove(words)
    words[#words] = words[#words] .. last
  end
  return words
end

---@param cell bs.LastCell
---@param room number
---@param options bs.TextOptions
---@return string[]
local function lines_of(cell, room, options)
  if type(cell) == "table" then
    return wrapped(words_of_stack(cell, room, options), room)
  end
  ---@cast cell string
  local line = text.printable(cell)
  return options.columns and text.width(line) > room and wrapped(words_of(cell), room) or { line }
end

---@param sentence string
---@param options bs.TextOptions
---@return string
function fitted_table.sentence(sentence, options)
  return table.concat(lines_of(sentence, options.columns or USUAL_COLUMNS, options), "\n")
end

---@param headings string[]
---@param rows table[]
---@return string[]  the heading's line first, each up to where the last column begins
local function leading_columns(headings, rows)
  local last = #headings
  local function marked(cells)
    local copy = lists.copy(cells)
    copy[last] = "|"
    return copy
  end
  local lines = {}
  for line in text.table(marked(headings), lists.map(rows, marked)):gmatch "([^\n]*)|" do
    lines[#lines + 1] = line
  end
  return lines
end

---@param headings string[]
---@param rows table[]
---@param options bs.TextOptions
---@return integer  what the other columns leave to the last; negative if they do not fit themselves
function fitted_table.room(headings, rows, options)
  return (options.columns or USUAL_COLUMNS) - text.width(leading_columns(headings, rows)[1])
end

---As text.table, for two columns or more.
---@param headings string[]
---@param rows table[]  whose last cells are bs.LastCell
---@param options bs.TextOptions  from fitted_table.options
---@return string  without a final newline
function fitted_table.of(headings, rows, options)
  local last, columns = #headings, options.columns or USUAL_COLUMNS
  local leading = leading_columns(headings, rows)
  local blank = (" "):rep(text.width(leading[1]))
  local room = math.max(columns - #blank, LEAST_COLUMNS)
  local function wraps(row)
    return lines_of(row[last] or "", room, options)[2]
  end
  local is_cramped = room < math.min(LEAST_ROOM, columns / 1.5) and lists.filter(rows, wraps)[1]
  local is_below = is_cramped or (options.columns and #blank + room > columns)

  local lines = {}
  local function add(line)
    lines[#lines + 1] = line:match "^.*%S"
  end
  for index, row in ipairs(lists.extend({ headings }, rows)) do
    if is_below then
      add(leading[index])
    end
    for number, line in ipairs(lines_of(row[last] or "", is_below and columns - #BELOW or room, options)) do
      add((is_below and BELOW or number == 1 and leading[index] or blank) .. line)
    end
  end
  return table.concat(lines, "\n")
end

return fitted_table
