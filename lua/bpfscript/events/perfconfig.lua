-- Reads stat.bpf-counter-events, the one setting that we follow, from perf's configuration files.

local errors = require "bpfscript.util.errors"
local files = require "bpfscript.core.files"
local lists = require "bpfscript.util.lists"

local perfconfig = {}

local KEY = "bpf-counter-events"
local MAX_BYTES = 2 ^ 20
local NO_BREAK_SPACE = "\194\160"
local CURLY_QUOTES = "\226\128[\152\153\156\157]"

---@param name string
---@return boolean
local function is_switched_on(name)
  local value = (os.getenv(name) or ""):lower()
  return not lists.set { "", "0", "false", "no", "off" }[value]
end

---@param path string
---@return boolean  root or this user owns it
local function is_trusted(path)
  local status = files.status(path)
  return status ~= nil and (status.owner == 0 or status.owner == (files.status "/proc/self/." or {}).owner)
end

---@return string[]  a later one overrides an earlier one
local function paths()
  local only, home = os.getenv "PERF_CONFIG", os.getenv "HOME" or ""
  if only then
    return { only }
  end
  local list = {}
  if not is_switched_on "PERF_CONFIG_NOSYSTEM" then
    list[1] = "/etc/perfconfig"
  end
  if home ~= "" and not is_switched_on "PERF_CONFIG_NOGLOBAL" and is_trusted(home .. "/.perfconfig") then
    list[#list + 1] = home .. "/.perfconfig"
  end
  return list
end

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
function perfconfig.parse(content, path)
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

---@return string[]? names  of the events that stat.bpf-counter-events puts on shared counters
---@return string? path  of the file that says so
function perfconfig.shared_events()
  local names, source
  for _, path in ipairs(paths()) do
    local status = files.status(path)
    if status and status.type == "file" then
      local content, failure = files.read(path, MAX_BYTES)
      if errors.is(failure, "limit") then
        error(failure)
      end
      local found = content and perfconfig.parse(content, path)
      if found then
        names, source = found, path
      end
    end
  end
  return names, source
end

return perfconfig
