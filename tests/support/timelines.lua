-- Profiles with a timeline that a spec makes up. It follows docs/recording-format.md, and shares no code with C.

local bit = require "bit"
local bs = require "bpfscript"
local ffi = require "ffi"
local lists = require "bpfscript.util.lists"

local timelines = {}

local MILLISECOND = 1e6
local BUCKETS = { running = 0, starting = 1, preempted = 2, uninterruptible = 3, sleeping = 5 }
local ENDINGS =
  { plain = 0, target = 1, outsider = 2, timer = 3, interrupt = 4, open = 5, exit = 6, unseen = 7 }
local RESTART, THREAD, OWN_STACK, SHARE = "\0", "\2", "\3", "\4"

local function varints(...)
  local bytes = {}
  for _, value in ipairs { ... } do
    while value >= 128 do
      bytes[#bytes + 1], value = string.char(value % 128 + 128), math.floor(value / 128)
    end
    bytes[#bytes + 1] = string.char(value)
  end
  return table.concat(bytes)
end

local function uint64(high, low)
  return ffi.new("uint64_t", high) * 2 ^ 32 + low
end

local FNV_BASIS, FNV_PRIME = uint64(0xcbf29ce4, 0x84222325), uint64(0x100, 0x1b3)
local CALLER_FACTOR = uint64(0x9e3779b9, 0x7f4a7c15)

local function hash(text)
  local value = FNV_BASIS
  for character in text:gmatch "[%z\1-\127]" do
    value = bit.bxor(value, character:byte()) * FNV_PRIME
  end
  return value
end

local function fingerprint(sample)
  local value = uint64(0, 0)
  for _, text in ipairs { sample.stack[1].name, sample.cause or "" } do
    value = value * CALLER_FACTOR + hash(text)
  end
  return ffi.string(ffi.new("uint64_t[1]", bit.bor(value, 1)), 8)
end

local function task(tid, pid, comm)
  return varints(tid, pid, #comm) .. comm
end

local function stretch_entry(tid, stretch, bucket)
  local state, from, to = stretch[1], stretch[2] * MILLISECOND, stretch[3] * MILLISECOND
  local by = stretch.by or "plain"
  local ending = type(by) == "number" and "target" or type(by) == "table" and "outsider" or by
  local entry = RESTART .. string.char(0x80 + ENDINGS[ending] * 16 + bucket)
  entry = entry .. varints(tid, tid, stretch.site or 1, to * 2, to - from)
  if state == "sleeping" or state == "uninterruptible" then
    entry = entry .. varints((stretch.queued or 0) * MILLISECOND)
  end
  return entry
    .. (ending == "target" and varints(by) or ending == "outsider" and task(by.tid, by.tid, by.comm) or "")
end

-- Each thread is { tid, comm, pid, STRETCH... }, and a stretch is { STATE, FROM, TO } in milliseconds. It may have:
--   by      the waker's tid, { tid, comm } of one outside the targets, or the name of another ending
--   frame   its stack; `cause` and `holder` go with that
--   shared  the stack is known only as a share of its `bucket`, which counts from 0
--   queued, site
function timelines.profile(threads, window)
  local samples, entries, last = {}, {}, 0
  for _, thread in ipairs(threads) do
    local tid, pid = thread.tid, thread.pid or thread.tid
    table.insert(entries, THREAD .. varints(tid) .. task(tid, pid, thread.comm))
    for _, stretch in ipairs(thread) do
      local bucket, total =
        BUCKETS[stretch[1]] + (stretch.bucket or 0), (stretch[3] - stretch[2]) * MILLISECOND
      table.insert(entries, stretch_entry(tid, stretch, bucket))
      last = math.max(last, stretch[3] * MILLISECOND)
      if stretch.frame then
        local sample = { stack = { { name = stretch.frame } }, total = total, state = stretch[1] }
        sample.comm, sample.pid, sample.tid = thread.comm, pid, tid
        sample.cause, sample.holder = stretch.cause, stretch.holder
        table.insert(samples, sample)
        local own = RESTART
          .. OWN_STACK
          .. varints(tid, stretch[3] * MILLISECOND * 2)
          .. fingerprint(sample):rep(2)
        table.insert(
          entries,
          stretch.shared and SHARE .. varints(tid, bucket * 2, total) .. fingerprint(sample) or own
        )
      end
    end
  end
  local record = { session = 1, epoch = 1e9, from = 0, to = last, pid = threads[1].pid or threads[1].tid }
  for key, value in pairs(window or {}) do
    record[key] = value
  end
  record.bytes = table.concat(entries)
  local profile = bs.profile(samples)
  profile.extras = { timeline = { record } }
  return profile
end

-- The milliseconds of a profile, by "COMM STATE FRAME", and with its waker "COMM STATE FRAME < WAKER".
function timelines.milliseconds(profile)
  local totals = {}
  for sample in profile:samples() do
    local words = lists.extend({ sample.comm, sample.state }, { sample.stack[1].name })
    local key = table.concat(words, " ") .. (sample.waker and " < " .. sample.waker.comm or "")
    totals[key] = (totals[key] or 0) + sample.total / MILLISECOND
  end
  return totals
end

return timelines
