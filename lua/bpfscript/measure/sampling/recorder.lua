-- What bs.oncpu and bs.offcpu share: the options of the recorder in C, and making profiles of its results.

local builder = require "bpfscript.profile.builder"
local cgroups = require "bpfscript.system.cgroups"
local core = require "bpfscript.core.recorder"
local duration = require "bpfscript.util.duration"
local errors = require "bpfscript.util.errors"
local host_services = require "bpfscript.system.host_services"
local lists = require "bpfscript.util.lists"
local model = require "bpfscript.profile.model"
local process_records = require "bpfscript.profile.process_records"
local profile = require "bpfscript.profile"
local session = require "bpfscript.session"
local tasks = require "bpfscript.system.tasks"
local temporary = require "bpfscript.system.temporary"
local wait = require "bpfscript.system.wait"

local recorder = {}

local SMALLEST_MEMORY, LARGEST_MEMORY = 2 ^ 20, 2 ^ 40
local DEFAULT_STACK_SIZE, LARGEST_STACK_SIZE = 256 * 2 ^ 10, 2 ^ 20
local EVERY_PROCESS = -1
local DEFAULT_DISK = 4 * 2 ^ 30
local TRIM_SECONDS = 10

---@class bs.RecorderOptions
---@field pid? integer|integer[]
---@field tid? integer|integer[]
---@field child? bs.Child
---@field cgroup? string|string[]
---@field cpus? string|integer|integer[]
---@field inherit? boolean  false leaves out child processes
---@field event? string
---@field fallback? boolean  samples cpu-clock if `event` is cycles, and the machine cannot sample that
---@field frequency? integer  samples a second on a busy CPU
---@field memory? integer  the most bytes that the recorder's tables and queues may take
---@field disk? integer  the most bytes of temporary files, for the stacks that do not fit there
---@field last? bs.Duration  keeps only this much of the recent past
---@field cumulative? boolean  false forgets each interval once it is given
---@field symfs? string
---@field stack_size? integer  the most bytes that are copied of a user stack
---@field command_lines? boolean  keeps those of all processes, and not only of `child` and its descendants

---@param own table<string, string>  the options of one kind of recording
---@return table<string, string|string[]>
function recorder.schema(own)
  own.inherit, own.cumulative, own.command_lines = "boolean", "boolean", "boolean"
  own.frequency, own.memory, own.disk = "integer", "integer", "integer"
  own.event, own.symfs = "string", "string"
  own.stack_size, own.fallback = "integer", "boolean"
  own.last = "number|string"
  return session.schema(own)
end

---@param length bs.Duration
---@param name string
---@return integer
function recorder.nanoseconds(length, name)
  return math.min(math.floor(duration.seconds(length, name) * 1e9 + 0.5), 2 ^ 53)
end

---@param options bs.RecorderOptions
---@param name string  of the function that was given them
function recorder.check(options, name)
  if options.memory and (options.memory < SMALLEST_MEMORY or options.memory > LARGEST_MEMORY) then
    errors.misuse("%s: memory: expected at least %d bytes, and at most 1 TB", name, SMALLEST_MEMORY)
  elseif options.disk and (options.disk < 0 or options.disk > 2 ^ 53) then
    errors.misuse("%s: disk: expected a number of bytes, or 0", name)
  elseif options.frequency and options.frequency < 1 then
    errors.misuse("%s: frequency: expected at least 1", name)
  elseif options.stack_size and (options.stack_size < 1 or options.stack_size > LARGEST_STACK_SIZE) then
    errors.misuse("%s: stack_size: expected at least 1 byte, and at most 1 MB", name)
  elseif options.last then
    duration.period(options.last, name .. ": last")
  end
end

---@param options bs.RecorderOptions
---@param settings core.RecorderOptions  those of its kind of recording, with the default of `memory`
---@return core.Recorder
function recorder.open(options, settings)
  settings.memory = options.memory or settings.memory
  settings.disk = options.disk or DEFAULT_DISK
  settings.disk_folder = temporary.folders()[1]
  settings.last = options.last and recorder.nanoseconds(options.last, "last")
  settings.symfs = options.symfs
  settings.stack_size = options.stack_size or DEFAULT_STACK_SIZE
  settings.is_stack_size_chosen = options.stack_size ~= nil
  settings.command, settings.command_lines = options.child and options.child.pid, options.command_lines
  if settings.threads or settings.payers then
    require("bpfscript.system.namespaces").check_proc()
    -- Without a mounted hierarchy, threads only lack their cgroup's name.
    local hierarchy = errors.try(cgroups.hierarchy) or { version = 2 }
    settings.cgroup_mount, settings.unified = hierarchy.path, hierarchy.version == 2
    local of_quotas = settings.causes and errors.try(cgroups.cpu_hierarchy)
    settings.quota_mount = of_quotas and of_quotas.path ~= hierarchy.path and of_quotas.path or nil
  end
  return core.open(settings)
end

---@param targets bs.Targets
---@param inherit? boolean
---@return core.RecorderOptions  the fields that say which threads are recorded
function recorder.target_set(targets, inherit)
  return {
    pids = targets.pids,
    tids = targets.tids,
    cgroups = lists.map(targets.cgroups, function(cgroup)
      return cgroup.id
    end),
    inherit = inherit ~= false,
  }
end

---@param targets bs.Targets
---@return integer  the child that counts only from its exec, or 0
function recorder.held_pid(targets)
  local child = targets.child
  return child and child.held and child.pid or 0
end

---@param targets bs.Targets
---@return integer[]  the processes of the targets, whose mappings are followed from the start
function recorder.followed(targets)
  if targets.kind ~= "tasks" then
    return { EVERY_PROCESS }
  end
  local owners = lists.map(targets.tids, function(tid)
    return (tasks.thread(tid) or {}).pid
  end)
  return lists.unique(lists.extend(owners, targets.pids))
end

---@param handle core.Recorder
---@param targets bs.Targets
function recorder.start(handle, targets)
  handle:start(recorder.held_pid(targets))
end

---@param result core.RecorderResult
---@return bs.Sample[]
function recorder.samples(result)
  local samples = {}
  for sample in profile.from_tables({}, result.tables, {}):samples() do
    table.insert(samples, sample)
  end
  return samples
end

---A preemption between reading the two clocks can only raise their difference, so the least of a few is right.
---@return number  when the recorder's clock was 0, in seconds since 1970
function recorder.epoch()
  local least = math.huge
  for _ = 1, 3 do
    local moment = core.now()
    least = math.min(least, wait.wall_clock() - moment / 1e9)
  end
  return least
end

local trim_due

---malloc keeps what was freed, so a long recording would stay as large as it was at its busiest moment.
local function trim_heap_if_due()
  local now = wait.now()
  trim_due = trim_due or now + TRIM_SECONDS
  if host_services.trim_heap and now >= trim_due then
    host_services.trim_heap()
    trim_due = now + TRIM_SECONDS
  end
end

---@param recorded bs.Profile
---@param names table<string, string>
---@return bs.Profile
local function with_late_names(recorded, names)
  if not next(names) then
    return recorded
  end
  return recorded:map(function(frame)
    local is_unnamed = frame.mapping and frame.address and frame.name:find "^%["
    return is_unnamed and names[frame.address .. " " .. frame.mapping.start] or true
  end)
end

---@param result core.RecorderResult
---@param about bs.ProfileAbout  it gets the host and the window
---@param samples? bs.Sample[]  in the place of the result's
---@return bs.Profile
function recorder.profile(result, about, samples)
  trim_heap_if_due()
  local epoch = recorder.epoch()
  about.host = builder.host()
  about.window = { start = result.began and epoch + result.began / 1e9, length = result.counts.length }
  if samples then
    local built = builder.new()
    for _, sample in ipairs(samples) do
      built:add(sample)
    end
    return built:finish(about)
  end
  for _, process in ipairs(result.processes) do
    process.started = process.started and epoch + process.started / 1e9
  end
  if result.processes[1] then
    about.extras = about.extras or {}
    about.extras.process = process_records.join(result.processes)
  end
  local frames = {}
  local keys = model.memo(function(id)
    return result.wait_keys:sample(id, frames)
  end)
  local waits = lists.map(result.waits, function(part)
    local long = lists.copy(keys[part.key])
    long.time, long.total, long.count = epoch + part.time / 1e9, part.total, nil
    long.unfinished = part.unfinished or nil
    return long
  end)
  return with_late_names(profile.from_tables(about, result.tables, waits), result.late_names)
end

return recorder
