-- The ring and perf buffers of an object. Its sessions share them, since a buffer can have only one reader.

local core = require "bpfscript.core.event_buffer"
local cpus = require "bpfscript.system.cpus"
local errors = require "bpfscript.util.errors"
local event_stream = require "bpfscript.session.event_stream"
local hotplug = require "bpfscript.system.hotplug"
local lists = require "bpfscript.util.lists"

local buffers = {}

local PERF_BYTES_PER_CPU = 2 ^ 18
local TYPES = { ringbuf = "ring", perf_event_array = "perf" }

---@class bs.ObjectBuffer
---@field name string
---@field type "ring"|"perf"
---@field stream bs.EventStream
---@field lacks_cpus boolean  it has no queue for some CPU, whose events are dropped uncounted
---@field package arrived_cpus? fun(): table<integer, boolean>
local Buffer = {}
Buffer.__index = Buffer

---@return bs.Sums  counters that only grow
---@return boolean counts_all_losses
function Buffer:counters()
  local status = self.stream.buffer:status()
  if self.arrived_cpus and next(self.arrived_cpus()) then
    self.lacks_cpus = true
  end
  local counters =
    { received = self.stream:received(), lost = status.lost, near_full = status.times_near_full }
  return counters, status.counts_all_losses
end

---@param file bs.ObjectFile
---@param map core.ObjectMap
---@return bs.ObjectBuffer
local function open(file, map)
  local self = setmetatable({ name = map.name, type = TYPES[map.type], lacks_cpus = false }, Buffer)
  if self.type == "perf" then
    local online = cpus.online()
    self.arrived_cpus = hotplug.watch()
    self.lacks_cpus = online[#online] >= map.max_entries
  end
  self.stream = event_stream.new(core.open(map.fd, file.perf_bytes[map.name] or PERF_BYTES_PER_CPU))
  return self
end

---@type table<bs.ObjectFile, bs.ObjectBuffer[]>
local opened = setmetatable({}, { __mode = "k" })

---@param file bs.ObjectFile
---@return bs.ObjectBuffer[]
function buffers.already_open(file)
  return opened[file] or {}
end

---@param file bs.ObjectFile
---@return bs.ObjectBuffer[]  which are closed with the file
function buffers.of(file)
  if opened[file] then
    return opened[file]
  end
  local found = {}
  function found.close()
    for _, buffer in ipairs(found) do
      buffer.stream:close()
    end
  end
  local maps = lists.filter(file:handle():maps(), function(map)
    return TYPES[map.type]
  end)
  table.sort(maps, function(a, b)
    return a.name < b.name
  end)
  errors.closing_on_failure(found, function()
    for index, map in ipairs(maps) do
      found[index] = open(file, map)
    end
  end)
  opened[file], file.dependents[found] = found, true
  return found
end

return buffers
