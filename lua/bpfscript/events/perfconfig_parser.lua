-- Finds stat.bpf-counter-events in the text of one of perf's configuration files.

local errors = require "bpfscript.util.errors"

local perfconfig_parser = {}

local KEY = "bpf-counter-events"
local NO_BREAK_SPACE = "\194\160"
local CURLY_QUOTES = "\226\128[\152\153\156\157]"

---@param value string
---@return string[]
local function split(value)
  -- The commas between a PMU's slashes belong to one event.
  local bare = value:gsub("[#;].*", ""):gsub(CURLY_QUOTES, ""):gsub("[\"']", ""):gsub("%b//", function(terms)
    return (terms:gsub(",", "\0"))
  end)
  local names = {}
  for name in bare:gmatch "[^,%s]+" do
    names[#names + 1] = name:gsub("%z", ",")
  end
  return names
end

---perf also takes a line that goes on after a backslash, and a setting on the line of its section.
---@param content string
---@return string ini
---@return integer[] origins  for each of its lines, the number of that in the file
local function as_ini(content)
  local lines, origins, number, continued = {}, {}, 0, false
  for line in (content:gsub("\r\n?", "\n"):gsub(NO_BREAK_SPACE, " ") .. "\n"):gmatch "([^\n]*)\n" do
    number = number + 1
    local section, rest = line:match "^([^%w#;[]*%[[^%]]*%])(.*)"
    if section and not continued then
      table.insert(lines, section)
      origins[#lines] = number
      line = rest
    end
    local stem = line:match "^([^#;]*)\\$"
    local position = continued and #lines or #lines + 1
    lines[position] = (lines[position] or "") .. (stem or line)
    origins[position] = origins[position] or number
    continued = stem ~= nil
  end
  return table.concat(lines, "\n"), origins
end

---@param content string
---@param path string  for messages
---@return string[]? names  nil if it does not have the setting
function perfconfig_parser.parse(content, path)
  -- What is wrong with a file that says nothing to us is perf's business.
  if not content:gsub("%z", ""):lower():find(KEY, 1, true) then
    return nil
  elseif content:find "%z" then
    errors.raise("bad_data", path .. " is not plain text", "if it is in UTF-16, save it as UTF-8")
  end
  local ini, origins = as_ini(content)
  local settings, bad_line = require("bpfscript.core.ini").parse(ini)
  if bad_line > 0 then
    errors.raise(
      "bad_data",
      ("%s, line %d: expected [SECTION] or KEY = VALUE"):format(path, origins[bad_line])
    )
  end
  local names
  for section, key, value in settings:gmatch "(%Z*)%z(%Z*)%z(%Z*)%z" do
    section, key = section:gsub("%s", ""):lower(), key:lower()
    if section == "stat" and key == KEY or key == "stat." .. KEY then
      names = split(value)
    elseif section == "stat" and key:find(KEY .. " ", 1, true) == 1 or section == "" and key == KEY then
      errors.raise("bad_data", ("%s: expected [stat], and below it %s = EVENT,..."):format(path, KEY))
    end
  end
  return names
end

return perfconfig_parser
