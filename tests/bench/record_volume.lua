-- One long recording of compilers, whose stacks are many times what the ceiling on memory holds.
-- BPFSCRIPT_SAMPLES sets another number of samples, and BPFSCRIPT_MEMORY another ceiling, in MiB.
local bench = require "tests.bench.support"
local bs = require "bpfscript"
local compiler = require "tests.bench.support.compiler"
local lists = require "bpfscript.util.lists"
local support = require "tests.support"

local MIB, SIGINT = 2 ^ 20, 2
local DEFAULT_MEMORY, RING_BYTES, UPDATE_PERIOD = 256 * MIB, 32 * MIB, 5
-- An update of the partial file counts as whole once nothing was added for so many seconds.
local QUIET = 1
-- The partial file's size tells when there are enough samples, but later ones may take more bytes than the first.
local MARGIN = 1.1

local wanted = tonumber(os.getenv "BPFSCRIPT_SAMPLES") or 10e6
local own_memory = os.getenv "BPFSCRIPT_MEMORY"
local memory = own_memory and tonumber(own_memory) * MIB or DEFAULT_MEMORY
local folder = compiler.folder()
local path = folder .. "/out.pb.gz"

local function start(script, ...)
  local argv = support.bpfscript { "record.lua", "-o", path, cwd = folder, ... }
  lists.extend(argv, own_memory and { "--memory", own_memory .. "M" } or {})
  return support.start(lists.extend(argv, { "--", "sh", "-ec", script }))
end

-- Calls `watch` until the recorder has ended, and gives its peak memory. That of wait4 would include the compilers'.
local function peak_memory(recorder, watch)
  local peak = 0
  while not recorder.child:wait(0.02) do
    local status = bs.files.read(("/proc/%d/status"):format(recorder.pid)) or ""
    peak = math.max(peak, 1024 * (tonumber(status:match "VmHWM:%s*(%d+)") or 0))
    watch()
  end
  assert(recorder.child.status == 0, recorder:stderr())
  return peak
end

-- Follows the partial file by its size. Updates are due at fixed times, and hold all that came before.
local function new_follower()
  local began = bs.now()
  local follower = { size = 0, updates = 0, longest = 0 }
  local reaches, first_write, last_write = began, nil, nil
  function follower.look()
    local now, size = bs.now(), (bs.files.status(path .. ".partial") or { size = 0 }).size
    if size ~= follower.size then
      follower.size, first_write, last_write = size, first_write or now, now
    end
    follower.longest = math.max(follower.longest, (last_write or now) - reaches)
    if last_write and now - last_write > QUIET then
      reaches = first_write - (first_write - began) % UPDATE_PERIOD
      follower.updates, first_write, last_write = follower.updates + 1, nil, nil
    end
    return last_write == nil
  end
  return follower
end

-- What docs/recorder.md puts on top of the ceiling. A recording of few samples shows what the symbols take.
local symbols = peak_memory(start(compiler.COMMAND, "-F", 99), bs.now)
local allowance = symbols + RING_BYTES * #bs.cpus() + memory / 4

local count

local function measure()
  local follower, enough_bytes, is_ending = new_follower(), nil, false
  local recorder = start(compiler.on_all_cpus(("while :; do %s; done"):format(compiler.COMMAND)))
  local peak = peak_memory(recorder, function()
    if is_ending or not follower.look() then
      return
    end
    if not enough_bytes and follower.updates >= 2 then
      enough_bytes = MARGIN * wanted * follower.size / bs.load(path .. ".partial").count
    end
    if enough_bytes and follower.size >= enough_bytes then
      is_ending = true
      recorder.child:kill(SIGINT)
    end
  end)
  local profile = bs.load(path)
  count = profile.count
  io.stderr:write(recorder:stderr())
  return compiler.percent_lost(profile), peak, follower.longest * 1e9
end

local work = ("Time lost by `record.lua` in %s samples of compilers"):format(bs.text.number(wanted))
bench.limit {
  { work = work, unit = "%", target = 1 },
  { work = "The same, peak memory", unit = "bytes", target = memory + allowance },
  { work = "The same, the longest that `FILE.partial` was behind", unit = "ns", target = 10e9 },
  rounds = 1,
  measure = measure,
}
assert(count >= wanted, "the recording has too few samples")
