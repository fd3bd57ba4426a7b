-- Tab completion in the REPL: names, fields, methods and option keys, and inside a string, programs, events
-- and probe points.

local bs = require "bpfscript"
local errors = require "bpfscript.util.errors"
local lists = require "bpfscript.util.lists"
local scopes = require "bpfscript.cli.repl.scopes"
local text = require "bpfscript.util.text"

local complete = {}

local MOST_LISTED = 100

---@return string[]
local function program_names()
  return lists.map(errors.try(bs.programs) or {}, function(program)
    return program.name ~= "" and program.name or nil
  end)
end

---@type string[]?
local known_events

---@return string[]
local function event_names()
  if not known_events then
    known_events = { "run-time" }
    for _, event in ipairs(errors.try(bs.events) or {}) do
      table.insert(known_events, event.name)
    end
  end
  return known_events
end

---@return string[]
local function group_keys()
  return require("bpfscript.profile.keys").NAMES
end

---What a string holds, by the option key or function that comes before it.
---@type table<string, fun(): string[]>
local STRINGS = {
  program = program_names,
  programs = program_names,
  prog = program_names,
  name = program_names,
  event = event_names,
  events = event_names,
  group = group_keys,
  top = group_keys,
  help = function()
    return require("bpfscript.cli.repl.help").topics()
  end,
}

---@param line string
---@return string code  the line with its strings left out
---@return string? unfinished  the content of a string that is still open
local function split_strings(line)
  local code, position = "", 1
  line = line:gsub("\\.", "__")
  while true do
    local opening, _, quote = line:find("([\"'])", position)
    if not opening then
      return code .. line:sub(position)
    end
    code = code .. line:sub(position, opening - 1)
    local closing = line:find(quote, opening + 1, true)
    if not closing then
      return code, line:sub(opening + 1)
    end
    code, position = code .. '""', closing + 1
  end
end

---Follows a path such as `r.rows[1].program`. Nothing is called, so Tab measures nothing.
---@param scope bs.Scope
---@param path string
---@return any
local function value_at(scope, path)
  local first, rest = path:match "^([%a_][%w_]*)(.*)"
  local value = first and scope:get(first)
  for key in (rest or ""):gmatch "[%w_]+" do
    local ok, found = pcall(function()
      return value[tonumber(key) or key]
    end)
    value = ok and found or nil
  end
  return value
end

---@param value any
---@param methods_only boolean
---@return string[]
local function members(value, methods_only)
  local names, metatable = {}, getmetatable(value)
  local function add_from(source)
    if type(source) ~= "table" then
      return
    end
    for key, item in pairs(source) do
      local is_name = type(key) == "string" and key:find "^[%a_][%w_]*$" and not key:find "^__"
      if is_name and (type(item) == "function" or not methods_only) then
        names[#names + 1] = key
      end
    end
  end
  add_from(value)
  add_from(type(metatable) == "table" and metatable.__index)
  return names
end

---@param scope bs.Scope
---@param line string
---@return string word  what has been typed of it
---@return string[] candidates
local function candidates_for(scope, line)
  local code, unfinished = split_strings(line)
  if unfinished then
    local key = code:match '([%a_][%w_]*)[%s=({",%d]*$'
    if key == "at" or key == "points" then
      return require("bpfscript.cli.repl.point_completion").candidates(unfinished)
    end
    local source = STRINGS[key]
    return unfinished:match "[^,{%s]*$", source and source() or {}
  end
  local before, word = code:match "^(.-)([%w_]*)$"
  local path, separator = before:match "([%w_.%[%]]*)([.:])$"
  if path and not before:find "%.%.$" then
    path = path:gsub("^.*%.%.", ""):gsub("^.*%[(%a)", "%1")
    return word, members(value_at(scope, path), separator == ":")
  end
  local called = before:find "[{,]%s*$" and before:gsub("%b{}", ""):match "([%w_.:]+)[%s(]*{[^{]*$"
  local action = called and value_at(scope, called)
  local keys = type(action) == "function" and require("bpfscript.cli.repl.help").options(action) or {}
  return word, keys[1] and keys or lists.extend(scope:names(), scopes.KEYWORDS)
end

---@param names string[]  sorted
---@param width integer
---@return string
local function in_columns(names, width)
  local count, widest = math.min(#names, MOST_LISTED), 0
  for index = 1, count do
    widest = math.max(widest, #names[index])
  end
  local columns = math.max(1, math.floor(width / (widest + 2)))
  local height = math.ceil(count / columns)
  local headings, rows = {}, {}
  for index = 1, count do
    local row, column = (index - 1) % height + 1, math.ceil(index / height)
    headings[column] = ""
    rows[row] = rows[row] or {}
    rows[row][column] = names[index]
  end
  return text.table(headings, rows)
    .. (#names > count and ("\nand %s more"):format(text.number(#names - count)) or "")
end

---@param scope bs.Scope
---@param line string  up to the cursor
---@param width integer  of the terminal
---@return string insertion
---@return string? listing  of the choices, where they have no more in common
function complete.line(scope, line, width)
  if not line:find "%S" then
    return "  "
  end
  local word, candidates = candidates_for(scope, line)
  local matches = lists.filter(lists.unique(candidates), function(name)
    return name:sub(1, #word) == word and text.printable(name) == name
  end)
  table.sort(matches)
  local first, last = matches[1] or "", matches[#matches] or ""
  local shared = #word
  while shared < #first and first:byte(shared + 1) == last:byte(shared + 1) do
    shared = shared + 1
  end
  if shared == #word and matches[2] then
    return "", in_columns(matches, width)
  end
  return first:sub(#word + 1, shared)
end

return complete
