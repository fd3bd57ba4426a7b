-- Finds the kernel's tracepoints by their names in tracefs.

local errors = require "bpfscript.util.errors"
local files = require "bpfscript.core.files"
local generic = require "bpfscript.events.generic"
local lists = require "bpfscript.util.lists"
local matches_glob = require("bpfscript.core.text").matches_glob
local sysfs = require "bpfscript.system.sysfs"

local tracepoints = {}

---@param folder string
---@param glob string
---@return string[]
local function entries(folder, glob)
  return lists.filter(sysfs.list(folder), function(name)
    return matches_glob(name, glob)
  end)
end

---@param tracefs string  its folder
---@param subsystems string  a name or a glob
---@param names string  likewise
---@return bs.Event[]
function tracepoints.find_in(tracefs, subsystems, names)
  local folder, found = tracefs .. "/events", {}
  for _, subsystem in ipairs(entries(folder, subsystems)) do
    for _, name in ipairs(entries(folder .. "/" .. subsystem, names)) do
      local id = tonumber((sysfs.read(("%s/%s/%s/id"):format(folder, subsystem, name))))
      if id then
        found[#found + 1] = {
          name = subsystem .. ":" .. name,
          type = generic.TRACEPOINT,
          config = ("0x%x"):format(id),
          unit = "",
          scale = 1,
        }
      end
    end
  end
  return found
end

---@class bs.Tracefs
---@field path string
---@field close fun()

---Mounts one of our own if there is none. Raises if tracefs cannot be read.
---@return bs.Tracefs
function tracepoints.open_tracefs()
  local path = sysfs.path "kernel/tracing"
  local _, failure = files.status(path .. "/events/.")
  if errors.is(failure, "permission") then
    errors.raise(
      "permission",
      "cannot read the tracepoints in tracefs: missing CAP_DAC_READ_SEARCH (run as root)"
    )
  elseif not failure then
    return { path = path, close = function() end }
  end
  if not files.status "/proc/self/fd" then
    errors.raise("unsupported", "cannot look up tracepoints: neither tracefs nor our own /proc is mounted")
  end
  local owner, fd = require("bpfscript.core.events").open_tracefs()
  return {
    path = "/proc/self/fd/" .. fd,
    close = function()
      owner:close()
    end,
  }
end

---@param subsystems string  a name or a glob
---@param names string  likewise
---@return bs.Event[]
function tracepoints.find(subsystems, names)
  local tracefs = tracepoints.open_tracefs()
  local found = tracepoints.find_in(tracefs.path, subsystems, names)
  tracefs.close()
  return found
end

return tracepoints
