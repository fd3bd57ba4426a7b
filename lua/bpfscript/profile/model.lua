-- The types and constants of a profile. Its samples live in sample tables, and become the plain tables described
-- here only while Lua looks at them. Samples share their frames and profiles their waits, so nothing may change one.

local model = {}

---Addresses are hexadecimal strings such as "0x7f12a000".
---@class bs.Mapping
---@field path string
---@field build_id? string  in hexadecimal, without "0x"
---@field start? string
---@field limit? string  the first address past it
---@field offset? string  of `start` in the file

---@class bs.Frame
---@field name string  of the function
---@field kind "kernel"|"user"|"bpf"|"marker"  a marker, such as "[lost]", stands for no code
---@field address? string  frames that were inlined into one another have the same
---@field mapping? bs.Mapping
---@field file? string
---@field line? integer
---@field inlined? boolean  into its caller
---@field source? string  the text of that line
---@field program? string  the name of a BPF frame's program
---@field program_id? integer

---@alias bs.State "running"|"sleeping"|"uninterruptible"|"preempted"|"queued"
---@alias bs.Activity "running"|"runnable"|"blocked"

---@class bs.Waker
---@field stack bs.Frame[]
---@field comm? string
---@field pid? integer
---@field tid? integer

---The thread that a cause names, or only its process.
---@class bs.CauseHolder
---@field pid? integer
---@field tid? integer

---@class bs.Sample
---@field stack bs.Frame[]  root first; may be empty
---@field total number  in the profile's unit
---@field count? number  of the samples or waits behind `total`, or 0 if a file does not say; the builder assumes 1
---@field estimated? boolean  `count` is scaled up from some of the waits, or `total` from some of the events
---@field longest? number  the longest wait, in nanoseconds
---@field comm? string
---@field root? bs.Frame  `comm` again, where it may be the function that called `stack`: folded stacks do not say
---@field pid? integer
---@field tid? integer
---@field cgroup? string
---@field host? string  only where profiles of several hosts were merged
---@field state? bs.State
---@field waker? bs.Waker
---@field cause? string  what the thread waited for; one line that begins with its kind
---@field holder? bs.CauseHolder
---@field span? integer  the number of the kept span that the time is in

---One long wait, whose `total` is its length. That time is in the samples too.
---@class bs.Wait: bs.Sample
---@field time number  when it began, in seconds since 1970
---@field unfinished? boolean  it began before the window or outlasted it, so it was longer than `total`

---@class bs.Window
---@field start? number  in seconds since 1970
---@field length number  in nanoseconds

---How a profile was obtained.
---@class bs.ProfileAbout
---@field unit? string  "nanoseconds" unless given; "events"; or what another tool's file says
---@field event? string  what was sampled, such as "cpu-clock"
---@field method? string
---@field lost? table<string, number>  for each cause, how many samples or waits it cost
---@field notes? string[]
---@field warnings? string[]  the notes that say that something is missing
---@field gap? boolean  the totals lack an amount that is not known
---@field host? string
---@field window? bs.Window
---@field version? integer  of the format, in a recording that was loaded
---@field extras? bs.Extras  not public

model.ABOUT =
  { "unit", "event", "method", "lost", "notes", "warnings", "gap", "host", "window", "version", "extras" }

---Of the recording format.
model.VERSION = 1

model.NANOSECONDS = "nanoseconds"

---The `method` of what Profile:critical_path returns.
model.CRITICAL_PATH = "critical path"

---The units that can be given to weights that have none.
model.NANOSECONDS_IN = { ns = 1, us = 1e3, ms = 1e6, s = 1e9 }
---The same, by pprof's names.
model.NANOSECONDS_IN_NAMED = { nanoseconds = 1, microseconds = 1e3, milliseconds = 1e6, seconds = 1e9 }

---The key of samples that lack what they are grouped by.
model.NONE = "[none]"

model.KINDS = { "kernel", "user", "bpf", "marker" }
model.STATES = { "running", "preempted", "queued", "sleeping", "uninterruptible" }
model.ACTIVITIES = { "running", "runnable", "blocked" }

---@type table<bs.State, bs.Activity>
model.ACTIVITY = {
  running = "running",
  preempted = "runnable",
  queued = "runnable",
  sleeping = "blocked",
  uninterruptible = "blocked",
}

---A table that works out the value of each key when that is first looked up.
---@param compute fun(key: any): any  never gives nil
---@return table
function model.memo(compute)
  return setmetatable({}, {
    __index = function(known, key)
      local value = compute(key)
      known[key] = value
      return value
    end,
  })
end

---@param part number
---@param whole number
---@return number  0 where the whole is 0
function model.share(part, whole)
  return whole ~= 0 and part / whole or 0
end

---@param value number
---@return integer  the nearest that a signed 64-bit field holds
function model.whole(value)
  local rounded = value % 1 == 0 and value or math.floor(value + 0.5)
  return math.max(-2 ^ 63, math.min(rounded, 2 ^ 63 - 1024))
end

---@generic T
---@param list T[]
---@return fun(): T?
function model.each(list)
  local index = 0
  return function()
    index = index + 1
    return list[index]
  end
end

---@param sample bs.Sample
---@return bs.Frame[]  what a view of frames shows: the stack, below its `root` if it has one
function model.frames(sample)
  local stack = sample.stack
  return sample.root and table.move(stack, 1, #stack, 2, { sample.root }) or stack
end

---@param stack bs.Frame[]
---@return bs.Frame? frame
---@return integer? depth
function model.innermost_bpf(stack)
  for depth = #stack, 1, -1 do
    if stack[depth].kind == "bpf" then
      return stack[depth], depth
    end
  end
end

local key = require("string.buffer").new()

---@param stack bs.Frame[]
---@param prefix? string
---@return string  the names, root first, joined by ";"
function model.stack_key(stack, prefix)
  key:reset():put(prefix or "", stack[1] and stack[1].name or model.NONE)
  for depth = 2, #stack do
    key:put(";", stack[depth].name)
  end
  return key:tostring()
end

return model
