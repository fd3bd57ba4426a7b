-- Writes a profile as a perf.data file.
--
-- perf symbolizes an address from the binary that is mapped there, or from the kernel that is running. That works
-- for user code whose binary is still here. Every other frame gets a made-up kernel address and a symbol record,
-- the one way in which the file itself can carry a name.

local buffer = require "string.buffer"
local check = require "bpfscript.util.check"
local errors = require "bpfscript.util.errors"
local keys = require "bpfscript.profile.keys"
local lists = require "bpfscript.util.lists"
local model = require "bpfscript.profile.model"
local perf_records = require "bpfscript.formats.perf_records"
local tables = require "bpfscript.profile.tables"

local perf_data = {}

local KERNEL, USER = perf_records.KERNEL, perf_records.USER
local CPU_CLOCK, BPF_OUTPUT = 0, 10
local SYMBOL_LENGTH = 16
local FIRST_MADE_UP_ID = 2 ^ 22 + 1
-- The size of a record has 16 bits, and each frame may need a context too.
local DEEPEST = 4000

-- Without a mapping of the kernel, perf warns that its addresses were hidden.
local KERNEL_MAPPING =
  { path = "[kernel.kallsyms]_text", start = "0xffffffff81000000", offset = "0xffffffff81000000" }
local NO_STACK = { { name = model.NONE, kind = "marker" } }

---@class bs.PerfRange
---@field start number
---@field limit number

---@class bs.PerfAddress
---@field mode integer
---@field address string  as bytes
---@field mapping? bs.Mapping
---@field range? bs.PerfRange

---@param data string.buffer
---@param readers core.Readers
---@return table<bs.Frame, bs.PerfAddress>
local function frame_addresses(data, readers)
  local symbols = 0
  local made_up = model.memo(function(name)
    local address = ("0xffffe000%08x"):format(symbols * SYMBOL_LENGTH)
    symbols = symbols + 1
    data:put(perf_records.symbol(address, SYMBOL_LENGTH, name))
    return { mode = KERNEL, address = perf_records.u64(address) }
  end)
  local ranges = model.memo(function(mapping)
    local start, limit = tonumber(mapping.start), tonumber(mapping.limit)
    if not (start and limit and mapping.path:find "^/[^%z]*$" and readers:is_file(mapping.path)) then
      return false
    end
    return start < limit and limit < 2 ^ 53 and { start = start, limit = limit }
  end)
  return model.memo(function(frame)
    local range = frame.kind == "user" and frame.address and frame.mapping and ranges[frame.mapping]
    if not range then
      return made_up[frame.name]
    end
    return { mode = USER, address = perf_records.u64(frame.address), mapping = frame.mapping, range = range }
  end)
end

---@class bs.PerfKnownThread: bs.PerfThread
---@field comm? string  as perf was last told
---@field mapped table<bs.PerfRange, boolean>  shared by a process's threads

---Threads that have no id get one above any that the kernel gives. So do those whose id another host has taken,
---since the file has one space of ids.
---@param data string.buffer
---@return fun(sample: bs.Sample): bs.PerfKnownThread
local function thread_finder(data)
  local threads, next_id = {}, FIRST_MADE_UP_ID
  local made_up = model.memo(function()
    next_id = next_id + 1
    return next_id - 1
  end)
  local processes = model.memo(function()
    return {}
  end)
  local hosts = {}
  local function free_id(id, host)
    if not (id and host) then
      return id
    end
    hosts[id] = hosts[id] or host
    return hosts[id] == host and id or made_up[keys.identity(id, host)]
  end
  return function(sample)
    local comm = sample.comm or model.NONE
    local tid = free_id(sample.tid or sample.pid, sample.host) or made_up[comm]
    local pid = free_id(sample.pid, sample.host) or tid
    local thread = threads[tid] or { pid = pid, tid = tid, mapped = processes[pid] }
    if thread.comm ~= comm then
      threads[tid] = thread
      thread.comm = comm
      data:put(perf_records.comm(thread, comm))
    end
    return thread
  end
end

---After an exec or a dlopen, one address can belong to different files in different samples.
---@param data string.buffer
---@param thread bs.PerfKnownThread
---@param place bs.PerfAddress
local function announce_mapping(data, thread, place)
  local range = place.range --[[@as bs.PerfRange]]
  for other in pairs(thread.mapped) do
    if other.start < range.limit and range.start < other.limit then
      thread.mapped[other] = nil
    end
  end
  thread.mapped[range] = true
  data:put(perf_records.mapping(thread, USER, place.mapping, range.limit - range.start))
end

---@param data string.buffer
---@param readers core.Readers
---@return fun(stack: bs.Frame[], thread: bs.PerfKnownThread): string, integer  a call chain, and its leaf's mode
local function chain_maker(data, readers)
  local places, chain = frame_addresses(data, readers), buffer.new()
  return function(stack, thread)
    local mode, inner
    stack = stack[1] and stack or NO_STACK
    chain:reset()
    for depth = #stack, math.max(#stack - DEEPEST + 1, 1), -1 do
      local frame = stack[depth]
      local place = places[frame]
      if place.range and not thread.mapped[place.range] then
        announce_mapping(data, thread, place)
      end
      if place.mode ~= mode then
        mode = place.mode
        chain:put(perf_records.CONTEXTS[mode])
      end
      -- perf finds inlined functions by itself, from their one address.
      local is_outer = inner
        and inner.address == frame.address
        and (inner.inlined or inner.name ~= frame.name)
      if not (place.range and is_outer) then
        chain:put(place.address)
      end
      inner = frame
    end
    return chain:tostring(), places[stack[#stack]].mode
  end
end

---@param profile bs.Profile
---@return bs.PerfEvent[] events
---@return table<string, integer> numbers  by state
local function events_of(profile)
  local is_time, events = profile.unit == model.NANOSECONDS, {}
  local by_name = model.memo(function(name)
    events[#events + 1] = { name = name, config = name == "offcpu-time" and BPF_OUTPUT or CPU_CLOCK }
    return #events
  end)
  local by_state = model.memo(function(state)
    if not is_time then
      return by_name[profile.event or profile.unit]
    elseif state == "running" then
      return by_name["cpu-clock"]
    end
    return by_name[state == model.NONE and profile.event or "offcpu-time"]
  end)
  return events, by_state
end

---@param seconds number  since 1970
---@return string  in hexadecimal, since a number would round them
local function nanoseconds(seconds)
  local microseconds = model.whole(math.min(math.max(seconds * 1e6, 0), 2 ^ 53))
  local low = microseconds % 2 ^ 32 * 1000
  local high = math.floor(microseconds / 2 ^ 32) * 1000 + math.floor(low / 2 ^ 32)
  return ("0x%x%08x"):format(high, low % 2 ^ 32)
end

---Long waits become samples of their own, with their times, so their lengths come off the sums.
---@param profile bs.Profile
---@param write fun(sample: bs.Sample, total: number, time: number?)
local function each_part(profile, write)
  local function key(sample)
    return model.stack_key(
      sample.stack,
      ("%s %s %s %s "):format(sample.host, sample.tid, sample.state, sample.cgroup)
    )
  end
  local waiting, sums, written = {}, {}, {}
  for wait in profile:waits() do
    waiting[wait.tid or 0] = true
  end
  for sample in profile:samples() do
    local place = waiting[sample.tid or 0] and key(sample)
    if place then
      sums[place] = (sums[place] or 0) + sample.total
    end
  end
  for wait in profile:waits() do
    local place = key(wait)
    local part = math.min(wait.total, (sums[place] or 0) - (written[place] or 0))
    written[place] = (written[place] or 0) + part
    write(wait, part, wait.time)
  end
  for sample in profile:samples() do
    local place = waiting[sample.tid or 0] and key(sample)
    local part = math.min(written[place] or 0, sample.total)
    if part > 0 then
      written[place] = written[place] - part
    end
    write(sample, sample.total - math.max(part, 0))
  end
end

---@param profile bs.Profile
---@param put bs.PutBytes
---@param readers core.Readers
local function write(profile, put, readers)
  local data = buffer.new()
  local cgroup_count, written, rounded_off = 0, 0, 0
  local thread_of, chain_of = thread_finder(data), chain_maker(data, readers)
  local events, numbers = events_of(profile)
  local has_cgroups = lists.filter(tables.by_labels(profile), function(sample)
    return sample.cgroup
  end)[1] ~= nil
  local cgroups = model.memo(function(path)
    cgroup_count = cgroup_count + 1
    data:put(perf_records.cgroup(cgroup_count, path))
    return cgroup_count
  end)
  data:put(perf_records.mapping({ pid = -1, tid = 0 }, KERNEL, KERNEL_MAPPING, SYMBOL_LENGTH))

  each_part(profile, function(sample, total, time)
    -- Periods are whole, so each takes up what the one before it left.
    local period = model.whole(math.max(total, 0) + rounded_off)
    rounded_off = math.max(total, 0) + rounded_off - period
    if period <= 0 then
      return
    end
    local thread = thread_of(sample)
    local chain, mode = chain_of(model.frames(sample), thread)
    data:put(perf_records.sample {
      event = numbers[sample.state or model.NONE],
      thread = thread,
      -- perf's own mark for a sum, which has no time.
      time = time and nanoseconds(time) or ("0xffffffff%08x"):format(written),
      period = period,
      mode = mode,
      chain = chain,
      cgroup = has_cgroups and cgroups[sample.cgroup or model.NONE] or nil,
    })
    written = written + 1
  end)
  events[1] = events[1] or { name = "offcpu-time", config = BPF_OUTPUT }
  put(perf_records.file(data:tostring(), { events = events, host = profile.host, has_cgroups = has_cgroups }))
end

---@param profile bs.Profile
---@param options table
---@param put bs.PutBytes
function perf_data.write(profile, options, put)
  check.options(options, {}, "the format perf")
  -- A binary may be on a file system that does not answer.
  local readers = require("bpfscript.core.readers").open()
  errors.finally(function()
    write(profile, put, readers)
  end, function()
    readers:close()
  end)
end

return perf_data
