-- Sets of CPUs, as sorted lists of their numbers, which can have gaps; and the CPUs' topology.

local check = require "bpfscript.util.check"
local errors = require "bpfscript.util.errors"
local files = require "bpfscript.core.files"
local lists = require "bpfscript.util.lists"
local sysfs = require "bpfscript.system.sysfs"

local cpus = {}

local MAX_CPU = 65535

---@param text string  such as "0-3,5"
---@return integer[]?
---@return string? complaint
function cpus.parse(text)
  local members = {}
  for item in (text .. ","):gmatch "([^,]*)," do
    local first, last = item:match "^%s*(%d+)%s*%-%s*(%d+)%s*$"
    first = tonumber(first or item:match "^%s*(%d+)%s*$")
    last = tonumber(last) or first
    if not first or last < first or last > MAX_CPU then
      return nil, ("'%s' is not a list of CPUs such as 0-3,5"):format(text)
    end
    for cpu = first, last do
      members[cpu] = true
    end
  end
  return lists.sorted_keys(members)
end

---@param list integer[]
---@return string  such as "0-3,5"
function cpus.format(list)
  local ranges, first = {}, nil
  for index, cpu in ipairs(list) do
    first = first or cpu
    if list[index + 1] ~= cpu + 1 then
      ranges[#ranges + 1] = first == cpu and tostring(cpu) or first .. "-" .. cpu
      first = nil
    end
  end
  return table.concat(ranges, ",")
end

---@param name string
---@return integer[]
local function read_set(name)
  return cpus.parse(assert(sysfs.read(sysfs.path("devices/system/cpu/" .. name)))) or {}
end

---@return integer[]
function cpus.online()
  return read_set "online"
end

---@return integer[]
function cpus.possible()
  return read_set "possible"
end

---The kernel makes a CPU's topology folder anew when it comes online, so this shows even a short absence,
---without interrupting that CPU.
---@return table<integer, integer>  for each online CPU, a number that changes whenever it comes online
function cpus.generations()
  local generations = {}
  for _, cpu in ipairs(cpus.online()) do
    local status = files.status(sysfs.path(("devices/system/cpu/cpu%d/topology"):format(cpu)))
    generations[cpu] = status and status.inode or 0
  end
  return generations
end

---@param list integer[]
---@param allowed integer[]?  nil allows all
---@return integer[]
function cpus.within(list, allowed)
  local members = lists.set(allowed or list)
  return lists.filter(list, function(cpu)
    return members[cpu]
  end)
end

---@param value string|integer|integer[]  the `cpus` option
---@return integer[] list  all of them online
function cpus.select(value)
  local online = cpus.online()
  if value == "all" then
    return online
  end
  local wanted, complaint
  if type(value) == "string" then
    wanted, complaint = cpus.parse(value)
  else
    wanted = lists.sorted_keys(lists.set(lists.map(lists.of(value), function(cpu)
      return check.type(cpu, "integer", "cpus")
    end)))
  end
  if not wanted or not wanted[1] then
    error(errors.new("bad_data", complaint or "the list of CPUs is empty"))
  end
  local is_online = lists.set(online)
  for _, cpu in ipairs(wanted) do
    if not is_online[cpu] then
      errors.raise(
        "not_found",
        ("CPU %d is not online"):format(cpu),
        "the online CPUs are " .. cpus.format(online)
      )
    end
  end
  return wanted
end

---@class bs.CpuTopology
---@field socket integer
---@field die integer
---@field core integer
---@field cluster integer
---@field cache integer  the first CPU that shares its last-level cache
---@field cache_level integer
---@field node integer

---@param folder string  of a CPU
---@return integer level
---@return integer first_cpu
local function last_level_cache(folder)
  local level, first_cpu = 0, 0
  for _, name in ipairs(sysfs.list(folder .. "/cache")) do
    local path = ("%s/cache/%s/"):format(folder, name)
    local found = tonumber((sysfs.read(path .. "level"))) or 0
    if found > level then
      local sharers = cpus.parse(sysfs.read(path .. "shared_cpu_list") or "")
      level = found
      first_cpu = sharers and sharers[1] or 0
    end
  end
  return level, first_cpu
end

---@param cpu integer
---@return bs.CpuTopology  0 for a level that the machine does not have
function cpus.place(cpu)
  local folder = sysfs.path("devices/system/cpu/cpu" .. cpu)
  local function id(name)
    return math.max(0, tonumber((sysfs.read(folder .. "/topology/" .. name))) or 0)
  end
  local node = table.concat(sysfs.list(folder), " "):match "%f[%w]node(%d+)"
  local cache_level, cache = last_level_cache(folder)
  return {
    socket = id "physical_package_id",
    die = id "die_id",
    core = id "core_id",
    cluster = id "cluster_id",
    cache = cache,
    cache_level = cache_level,
    node = tonumber(node) or 0,
  }
end

return cpus
