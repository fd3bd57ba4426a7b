-- Reads stat.bpf-counter-events, the one setting that we follow, from perf's configuration files.

local errors = require "bpfscript.util.errors"
local files = require "bpfscript.core.files"
local lists = require "bpfscript.util.lists"

local perfconfig = {}

local MAX_BYTES = 2 ^ 20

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
      local found = content and require("bpfscript.events.perfconfig_parser").parse(content, path)
      if found then
        names, source = found, path
      end
    end
  end
  return names, source
end

return perfconfig
