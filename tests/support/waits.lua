-- Recordings of the workload `waits`, and the sums that specs compare.

local assert = require "luassert"
local bs = require "bpfscript"
local lists = require "bpfscript.util.lists"
local support = require "tests.support"

local waits = {}

local MAX_DUMPED_LINES = 60

function waits.argv(...)
  return { support.workload "waits", ... }
end

-- A shell command that sleeps once the shell that started it waits for it, which on a busy machine can be late.
function waits.awaited_sleep(seconds)
  local script = 'until read -r _ _ state _ </proc/$PPID/stat && [ "$state" = S ]; do :; done; exec sleep %g'
  return ("sh -c '%s'"):format(script:format(seconds))
end

-- Whether every thread of the process is asleep.
function waits.asleep(pid)
  for _, tid in ipairs(require("bpfscript.core.files").list(("/proc/%d/task"):format(pid))) do
    if not support.read(("/proc/%d/task/%s/stat"):format(pid, tid)):find "%) S " then
      return false
    end
  end
  return true
end

function waits.ready(command)
  support.eventually(function()
    return command:stdout():find "ready"
  end, "the workload")
  return command
end

-- Starts a mode that lasts, and returns once its threads sleep.
function waits.start(...)
  local command = waits.ready(support.start(waits.argv(...)))
  support.eventually(function()
    return waits.asleep(command.pid)
  end, "sleep")
  return command
end

-- A session without on-CPU sampling, unless `options` names an event.
function waits.open(options)
  options.event = options.event or "dummy"
  return support.closing(bs.offcpu(options))
end

-- Records a mode from its exec to its end; gives the profile and what it printed.
function waits.record(options, ...)
  local path = support.folder() .. "/out"
  local argv = { "sh", "-c", 'exec "$@" >"$0"', path, unpack(waits.argv(...)) }
  options.child = support.closing(bs.spawn(argv))
  local profile = waits.open(options):run():filter(function(sample)
    return sample.comm ~= "sh"
  end)
  return profile, support.read(path)
end

function waits.total(profile, filter)
  return profile:filter(filter).total
end

-- The profile's samples, losses and notes, for the message of a failed assertion.
local function dump(profile)
  local lines = { ("window: %.0f ns, lost: %s"):format(profile.window.length, bs.json.encode(profile.lost)) }
  lists.extend(lines, profile.notes)
  for sample in profile:samples() do
    local names = lists.map(sample.stack, function(frame)
      return frame.name
    end)
    local thread = ("%s/%s"):format(sample.comm, sample.tid)
    lines[#lines + 1] = ("%s %s %.0f %s"):format(thread, sample.state, sample.total, table.concat(names, ";"))
  end
  return table.concat(lines, "\n", 1, math.min(#lines, MAX_DUMPED_LINES))
end

-- Asserts that the samples that match `filter` have at least `least` nanoseconds.
function waits.at_least(least, profile, filter)
  local actual = waits.total(profile, filter)
  if actual < least then
    local message = "expected at least %.0f ns in %s, not %.0f\n%s"
    error(message:format(least, bs.json.encode(filter), actual, dump(profile)), 2)
  end
end

-- The least nanoseconds that a nap of so many milliseconds is seen to sleep. Its timer runs from before the thread has
-- left its CPU, and an emulated CPU often stands still in between.
function waits.least_sleep(milliseconds)
  return milliseconds * 1e6 * (support.guest and 0.5 or 0.9)
end

-- The ring of mappings takes those of every process on the machine, so others can overflow it.
function waits.nothing_lost(profile)
  local lost = lists.copy(profile.lost)
  lost.mappings = nil
  assert(not next(lost), dump(profile))
end

function waits.list(iterator)
  local items = {}
  for item in iterator do
    items[#items + 1] = item
  end
  return items
end

function waits.near(expected, actual, share)
  assert.near(expected, actual, expected * share)
end

-- Each of `count` threads has lived through the whole window.
function waits.add_up(profile, count)
  local threads = profile:group "tid"
  assert.equal(count, #threads)
  for _, thread in ipairs(threads) do
    if math.abs(thread.total - profile.window.length) > 0.001 * profile.window.length then
      error(("thread %s has %.0f ns\n%s"):format(thread.key, thread.total, dump(profile)), 2)
    end
  end
end

return waits
