-- The programs of tests/workloads/sampled.bpf.c, loaded and run by bpftool.

local bs = require "bpfscript"
local programs = require "tests.support.programs"
local support = require "tests.support"

local sampled = {}

local loads = 0

-- Pins an object's programs until the spec ends, and gives a function from a name to that program.
function sampled.load(path, attach)
  loads = loads + 1
  local folder = "/sys/fs/bpf/sampled" .. loads
  local function unload()
    support.must { "rm", "-rf", folder, folder .. "_maps" }
  end
  support.defer(unload)
  path = path or support.workload "sampled.bpf.o"
  -- Debian's bpftool is too old to attach what it loads.
  local bpftool = attach and os.getenv "BPFSCRIPT_PEERS" .. "/bpftool" or "bpftool"
  support.must {
    bpftool,
    "prog",
    "loadall",
    path,
    folder,
    "pinmaps",
    folder .. "_maps",
    attach and "autoattach",
  }
  return function(name)
    return bs.program(folder .. "/" .. name)
  end, unload
end

-- How many runs of a program take about so many seconds of CPU time here.
function sampled.runs_in(program, seconds)
  local packet = support.write(support.folder() .. "/packet", ("\0"):rep(64))
  local least = math.huge
  for _ = 1, 3 do
    local report =
      support.must { "bpftool", "-j", "prog", "run", "id", program.id, "data_in", packet, "repeat", 100 }
    least = math.min(least, bs.json.decode(report).duration)
  end
  return math.ceil(seconds * 1e9 / least)
end

-- Runs `program` until the spec ends, or the child that this gives is closed. A preemptible kernel holds up RCU for
-- the whole of a test run, and with it every session that closes, so each run is short.
function sampled.keep_running(program)
  local again = 'while "$@"; do :; done'
  local runs = sampled.runs_in(program, 0.3)
  return support.closing(bs.spawn { "sh", "-c", again, "sh", programs.driver(program, runs) }):start()
end

-- Runs `program` under a session until that has so many samples; a fixed time would give few on a busy machine.
function sampled.until_samples(session, program, wanted)
  support.closing(session):start()
  local driver = sampled.keep_running(program)
  local count = 0
  -- A starved guest can take minutes, so only a count that stands still is a failure.
  while count < wanted do
    count = support.eventually(function()
      bs.sleep(0.2)
      local result = session:read()
      local now = result.count or result.rows[#result.rows].samples or 0
      return now > count and now
    end, "samples")
  end
  driver:close()
  return session:stop():read()
end

-- The key "FILE:NUMBER" of the line with this comment.
function sampled.line(comment)
  local before = assert(support.read("tests/workloads/sampled.bpf.c"):match("^(.-)/%* " .. comment .. " %*/"))
  return "./tests/workloads/sampled.bpf.c:" .. select(2, before:gsub("\n", "")) + 1
end

function sampled.shares(groups)
  local shares = {}
  for _, group in ipairs(groups) do
    shares[group.key] = group.share
  end
  return shares
end

function sampled.notes(result)
  return table.concat(result.notes, "\n")
end

return sampled
