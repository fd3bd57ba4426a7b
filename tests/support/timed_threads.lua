-- Off-CPU profiles of ten seconds, from a row for each thing that a thread did.

local builder = require "bpfscript.profile.builder"
local example_profiles = require "tests.support.example_profiles"

local timed_threads = { LENGTH = 10 }

local START, LENGTH = 1.7e9, timed_threads.LENGTH

---Each row is { "COMM/PID/TID", SECONDS, CAUSE or a state, ... }. It is one long wait if it has `at`.
function timed_threads.profile(list, processes)
  local built = builder.new()
  for _, row in ipairs(list) do
    local comm, pid, tid = row[1]:match "^(.*)/(%d+)/(%d+)$"
    local is_running = row[3] == "running"
    local sample = {
      stack = example_profiles.stack(row.stack or comm .. "_loop"),
      comm = comm,
      pid = tonumber(pid),
      tid = tonumber(tid),
      total = row[2] * 1e9,
      count = row.at and 1 or 100,
      state = row.state or is_running and "running" or "sleeping",
      cause = not is_running and row[3] or nil,
      waker = row.waker,
      holder = row.by and { pid = row.by[1], tid = row.by[2] },
    }
    built:add(sample)
    if row.at then
      sample.time, sample.unfinished = START + row.at, row.at + row[2] == LENGTH
      built:add_wait(sample)
    end
  end
  return built:finish { window = { start = START, length = LENGTH * 1e9 }, extras = { process = processes } }
end

function timed_threads.hung(thread, cause, ...)
  return { thread, LENGTH, cause, at = 0, by = ... and { ... } }
end

return timed_threads
