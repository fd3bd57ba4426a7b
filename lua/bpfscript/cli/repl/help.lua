-- The REPL's help(...): shows the sections of docs/api/, which are embedded.

local bs = require "bpfscript"
local errors = require "bpfscript.util.errors"
local library = require "bpfscript.core.library"
local lists = require "bpfscript.util.lists"
local suggest = require "bpfscript.util.suggest"
local text = require "bpfscript.util.text"

local help = {}

local OPENING = [[
help(bs.counters) or help "counters" shows a function; help(value) lists a value's methods.
Tab completes, Ctrl-C stops a measurement, Ctrl-D leaves, and _ is the last value.
]]

---@class bs.HelpSection
---@field names string[]  such as "bs.counters" and "profile:filter"
---@field heading string
---@field lines string[]

---@param page string  in Markdown
---@return bs.HelpSection[]  one for each heading that names a function, with the headings below it
function help.parse(page)
  local sections, fenced = {}, false
  local current, current_level = nil, 0
  for line in (page .. "\n"):gmatch "(.-)\r?\n" do
    local marks, heading = line:match "^(#+) (.*)"
    if line:find "^```" then
      fenced = not fenced
    elseif marks and not fenced then
      local names = {}
      for name in heading:gmatch "`([%w_]+[.:][%w_.:]+)[^`]*`" do
        names[#names + 1] = name
      end
      if names[1] then
        current = { names = names, heading = heading:gsub("`", ""), lines = {} }
        current_level = #marks
        sections[#sections + 1] = current
      elseif current and #marks > current_level then
        table.insert(current.lines, heading)
      else
        current = nil
      end
    elseif current then
      table.insert(current.lines, fenced and "    " .. line or line)
    end
  end
  return sections
end

---@type bs.HelpSection[]?
local all_sections

---@return bs.HelpSection[]
local function sections()
  if not all_sections then
    all_sections = {}
    for _, name in ipairs(library.embedded_names()) do
      if name:find "^docs/api/" then
        lists.extend(all_sections, help.parse(assert(library.embedded_file(name))))
      end
    end
  end
  return all_sections
end

---@return string[]
function help.topics()
  local names = {}
  for _, section in ipairs(sections()) do
    lists.extend(names, section.names)
  end
  return names
end

---@param wanted fun(name: string): any
---@return bs.HelpSection[]?  nil rather than none
local function sections_where(wanted)
  local found = lists.filter(sections(), function(section)
    return lists.filter(section.names, wanted)[1]
  end)
  return found[1] and found
end

---@param topic string  a whole name, or its last part
---@return bs.HelpSection[]?
local function named(topic)
  return sections_where(function(name)
    return name:lower() == topic:lower()
  end) or sections_where(function(name)
    return name:match "[%w_]+$" == topic:match "[%w_]+$"
  end)
end

---@param value any
---@return string?  such as "bs.text.table"
local function name_in_module(value)
  for key, item in pairs(bs) do
    if item == value then
      return "bs." .. key
    elseif type(item) == "table" then
      for inner_key, inner in pairs(item) do
        if inner == value then
          return ("bs.%s.%s"):format(key, inner_key)
        end
      end
    end
  end
end

---@param method function
---@return string?  as its definition has it, such as "Session:run"
local function name_in_source(method)
  local place, number = debug.getinfo(method, "S"), 0
  for line in (library.embedded_file(place.source:sub(2)) or ""):gmatch "(.-)\n" do
    number = number + 1
    if number == place.linedefined then
      return line:match "^function ([%w_]+[.:][%w_]+)"
    end
  end
end

---@param action function
---@return bs.HelpSection[]?
local function of_function(action)
  local name = (name_in_module(action) or name_in_source(action) or ""):lower()
  local class, method = name:match "^([%w_]+:)(.*)"
  -- The reference may call a class by another name than the source does.
  local renamed = class and not sections_where(function(other)
    return other:sub(1, #class) == class
  end)
  return sections_where(function(other)
    return other:lower() == name or (renamed and other:match ":(.*)" == method)
  end)
end

---@param value table
---@return bs.HelpSection[]?
local function of_methods(value)
  local metatable = getmetatable(value)
  local has_class = type(metatable) == "table" and type(metatable.__index) == "table"
  local class = has_class and metatable.__index or value
  local documented = {}
  for _, method in pairs(class) do
    if type(method) == "function" then
      for _, section in ipairs(of_function(method) or {}) do
        documented[section] = true
      end
    end
  end
  local found = lists.filter(sections(), function(section)
    return documented[section]
  end)
  return found[1] and found
end

---@param rows string  of a table in Markdown
---@return string
local function lined_up(rows)
  local cells = {}
  for line in rows:gsub("\\|", "\0"):gmatch "[^\n]+" do
    local row = { "" }
    for cell in line:gmatch "|%s*([^|]-)%s*%f[|]" do
      row[#row + 1] = cell:gsub("%z", "|")
    end
    if not line:find "^[|:%- ]+$" then
      cells[#cells + 1] = row
    end
  end
  return text.table(table.remove(cells, 1), cells)
end

---@param section bs.HelpSection
---@return string  without Markdown's marks
function help.body(section)
  local paragraphs = {}
  for paragraph in (table.concat(section.lines, "\n") .. "\n\n"):gmatch "([^\n].-)\n\n" do
    if not paragraph:find "^    " then
      paragraph = paragraph:gsub("%[([^%]]*)%]%([^)]*%)", "%1"):gsub("`", "")
    end
    paragraphs[#paragraphs + 1] = paragraph:find "^|" and lined_up(paragraph) or paragraph
  end
  return table.concat(paragraphs, "\n\n")
end

---@param section bs.HelpSection
---@return string
local function in_full(section)
  return section.heading .. "\n\n" .. help.body(section)
end

---@param found bs.HelpSection[]
---@return string
local function in_brief(found)
  local width = require("bpfscript.core.terminal").size() - 1
  local lines = lists.map(found, function(section)
    local opening = help.body(section):match "^%S.-%f[.:][.:]%f[%s%z]" or ""
    return text
      .cut(("%-40s  %s"):format(section.heading, opening:gsub("\n\n.*", ""):gsub("%s+", " ")), width)
      :match "^.*%S"
  end)
  return table.concat(lines, "\n")
end

---@param action function
---@return string[]  the keys in the tables of its section that are headed "Option"
function help.options(action)
  local keys = {}
  for _, section in ipairs(of_function(action) or {}) do
    local in_options = false
    for _, line in ipairs(section.lines) do
      in_options = line:find "^| Option " ~= nil or (in_options and line:find "^|" ~= nil)
      for key in (in_options and line:match "^|([^|]*)" or ""):gmatch "`([%a_][%w_]*)`" do
        keys[#keys + 1] = key
      end
    end
  end
  return keys
end

---@param subject any  a function, a name, a value that has methods, or nothing
---@return string
function help.about(subject)
  if subject == nil or subject == bs then
    return OPENING .. "\n" .. in_brief(sections())
  end
  local whole, related, hint
  local what = "this " .. type(subject)
  if type(subject) == "string" then
    whole = named(subject)
    related = sections_where(function(name)
      return name:find(subject, 1, true)
    end)
    what = ("'%s'"):format(subject)
    hint = suggest.hint(subject, help.topics()) or suggest.hint("bs." .. subject, help.topics())
  elseif type(subject) == "function" then
    whole = of_function(subject)
  elseif type(subject) == "table" then
    related = of_methods(subject)
  end
  if whole then
    return table.concat(lists.map(whole, in_full), "\n\n")
  elseif related then
    return in_brief(related)
  end
  error(errors.new("not_found", "the reference has nothing on " .. what, hint or "help() lists what it has"))
end

return help
