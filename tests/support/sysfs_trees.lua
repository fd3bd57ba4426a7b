-- Sysfs trees of processors that no test machine has.

local lfs = require "lfs"
local support = require "tests.support"

local trees = {}

local PMUS = "bus/event_source/devices/"

local function add_core_pmu(files, name, kind, cpus)
  local folder = PMUS .. name
  files[folder .. "/type"], files[folder .. "/cpus"] = kind, cpus
  files[folder .. "/format/event"] = "config:0-7,32-35"
  files[folder .. "/format/umask"] = "config:8-15"
  files[folder .. "/format/edge"] = "config:18"
  files[folder .. "/format/ldlat"] = "config1:0-15"
  files[folder .. "/events/mem-loads"] = "event=0xcd,umask=0x1,ldlat=3"
end

-- Makes `files`, by path, the sysfs of this process and its commands until the spec ends.
function trees.use(files)
  local root = support.folder()
  for path, content in pairs(files) do
    for slash in path:gmatch "()/" do
      lfs.mkdir(root .. "/" .. path:sub(1, slash))
    end
    support.write(root .. "/" .. path, content .. "\n")
  end
  support.set_environment("SYSFS_PATH", root)
end

-- Two sockets of two cores of two threads, with CPU 7 offline and three memory controllers.
function trees.server()
  local files = { ["devices/system/cpu/online"] = "0-6", ["devices/system/cpu/possible"] = "0-7" }
  for cpu = 0, 6 do
    local folder, socket = "devices/system/cpu/cpu" .. cpu, math.floor(cpu / 2) % 2
    files[folder .. "/topology/physical_package_id"], files[folder .. "/topology/core_id"] = socket, cpu % 2
    files[("%s/node%d/cpulist"):format(folder, socket)] = ""
  end
  add_core_pmu(files, "cpu", 4)
  for _, number in ipairs { 0, 2, 10 } do
    local folder = PMUS .. "uncore_imc_" .. number
    files[folder .. "/type"], files[folder .. "/cpumask"] = 20 + number, "0,2"
    files[folder .. "/format/event"] = "config:0-7"
    files[folder .. "/events/cas_count_read"] = "event=0x04"
    files[folder .. "/events/cas_count_read.scale"] = "6.103515625e-5"
    files[folder .. "/events/cas_count_read.unit"] = "MiB"
  end
  return files
end

function trees.hybrid()
  local files = { ["devices/system/cpu/online"] = "0-3" }
  add_core_pmu(files, "cpu_core", 4, "0-1")
  add_core_pmu(files, "cpu_atom", 10, "2-3")
  return files
end

-- PMUs of those kinds that really count: each is the kernel's software PMU under another name.
function trees.disguised(kind, places)
  local files = { ["devices/system/cpu/online"] = support.read("/sys/devices/system/cpu/online"):match "%S+" }
  for name, cpus in pairs(places) do
    local folder = PMUS .. name
    files[folder .. "/type"], files[folder .. (kind == "core" and "/cpus" or "/cpumask")] = 1, cpus
    files[folder .. "/format/event"], files[folder .. "/events/misses"] = "config:0-7", "event=2"
  end
  return files
end

return trees
