-- Finding out who pays is no part of what a run seems to cost.
local bs = require "bpfscript"
local programs = require "tests.support.programs"
local support = require "tests.support"

describe("probes that tell who pays", function()
  it("read the instructions that other probes do", function()
    local object = programs.load "known"
    -- An interrupt can only add to a count.
    local function least(options)
      local found = math.huge
      options.events, options.method = "instructions", "probe"
      for _ = 1, 3 do
        local result = programs.count(object, "small", 2000, options)
        assert.same({ 1, 2000 }, { #result.rows, result.runs })
        found = math.min(found, result.rows[1].per_run)
      end
      return found
    end
    local plain = least {}
    assert.near(plain, least { by = "pid" }, plain / 50)
    assert.near(plain, least { pid = tonumber(support.read("/proc/self/stat"):match "%d+") }, plain / 50)
  end)

  it("book a timer's runs to the interrupt", function()
    local object = support.closing(bs.object(support.workload "hooked.bpf.o", { programs = "on_sample" }))
    local session =
      support.closing(bs.counters { program = object.programs[1], by = "comm", events = "run-time" })
    session:start()
    support.closing(object:attach()):run(0.1)
    local rows = session:stop():read().rows
    assert.same({ 1, "[hardirq]" }, { #rows, rows[1].key })
  end)
end)
