local bs = require "bpfscript"
local support = require "tests.support"

local BUSY = "i=0; while [ $i -lt 30000 ]; do i=$((i + 1)); done"
local COMM = "my sh: 2"

local function perf(folder, ...)
  return support.must { "perf", cwd = folder, env = { DEBUGINFOD_URLS = "" }, ... }
end

-- Gives the folder that holds perf.data.
local function record(flags)
  local folder = support.folder()
  support.must { "cp", "/bin/sh", folder .. "/" .. COMM }
  local line = ('perf record -N -B --no-bpf-event %s -- "./$0" -c "$1"'):format(flags)
  support.must { "sh", "-c", line, COMM, BUSY .. "\nsleep 0.01", cwd = folder }
  return folder
end

local function printed(folder, flags, options)
  support.must { "sh", "-c", "perf script >perf.txt " .. flags, cwd = folder, env = { DEBUGINFOD_URLS = "" } }
  return bs.load(folder .. "/perf.txt", options)
end

local function as_advised(folder, options)
  local refusal = support.run(support.bpfscript { "report.lua", "-i", "perf.data", cwd = folder })
  return printed(folder, assert(refusal.stderr:match "convert it: perf script ([^\n]+) > perf.txt"), options)
end

-- What `perf report` makes of the same file: for each event, the sum of the periods by thread name.
local function reported(folder)
  local events, current = {}, nil
  local report =
    perf(folder, "report", "--stdio", "--no-children", "-g", "none", "-F", "period,comm", "-s", "comm")
  for line in report:gmatch "[^\n]+" do
    local event, period, comm = line:match "of event '(.*)'", line:match "^ +(%d+)  (.-) *$"
    if event then
      current, events[event] = event, {}
    elseif period then
      events[current][comm] = tonumber(period)
    end
  end
  return events
end

local function by_comm(profile)
  local totals = {}
  for _, group in ipairs(profile:group "comm") do
    totals[group.key] = group.total
  end
  return totals
end

describe("the text of a real perf script", function()
  for name, flags in pairs { ["with call chains"] = "-g", ["without call chains"] = "" } do
    it("has perf report's totals in any shape, " .. name, function()
      local folder = record("-e cpu-clock " .. flags)
      local expected = reported(folder)["cpu-clock"]
      assert.is_true(expected[COMM] > 0)
      local advised = as_advised(folder)
      assert.same(expected, by_comm(advised))
      assert.equal(support.read "/proc/sys/kernel/hostname", advised.host .. "\n")
      local deep = advised:filter(function(sample)
        return sample.stack[2]
      end)
      assert.equal(flags == "-g", deep.total > 0)
      assert.equal(advised.total, advised:filter({ frame = "." }).total)
      for _, shape in ipairs {
        "",
        "--ns -F +misc --show-task-events --show-mmap-events",
        "-F comm,tid,period,event,ip,sym,dso",
        "-F comm,time,period,ip,sym,dso",
      } do
        assert.equal(advised:render "folded", printed(folder, shape):render "folded", shape)
      end
    end)
  end

  it("keeps several events apart, tracepoints with their call chains too", function()
    local folder = record "-g -e page-faults,cpu-clock,raw_syscalls:sys_enter"
    local expected = reported(folder)
    assert.same(expected["cpu-clock"], by_comm(as_advised(folder)))
    for _, event in ipairs { "page-faults", "raw_syscalls:sys_enter" } do
      assert.same(expected[event], by_comm(as_advised(folder, { values = event })))
      assert.same(expected[event], by_comm(printed(folder, "", { values = event })))
    end
    local calls = as_advised(folder, { values = "raw_syscalls:sys_enter" })
    -- Not a call that can be cancelled, which glibc 2.41 makes from one function for all.
    assert.is_true(calls:filter({ frame = "execve" }).total >= 1)
  end)

  it("has every frame of a deep stack", function()
    local folder = support.folder()
    local line = "app" .. (";f"):rep(300) .. " 5\n"
    bs.load(support.write(folder .. "/deep", line), { unit = "ns" }):save(folder .. "/perf.data")
    assert.equal(301, #as_advised(folder):samples()().stack)
  end)

  it("gives back the time and the stacks of a perf.data that we wrote", function()
    local folder, stored = support.folder(), bs.load "tests/unit/fixtures/format-1.pb.gz"
    stored:save(folder .. "/perf.data")
    local changes = as_advised(folder):diff(stored):group "stack"
    assert.equal(#stored:group "stack", #changes)
    assert.near(0, changes[1].change, 1)
  end)
end)
