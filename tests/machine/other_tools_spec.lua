-- Programs that others wrote. Their probes fire for our own commands alone.
local bs = require "bpfscript"
local programs = require "tests.support.programs"
local support = require "tests.support"

local function attached_programs(tool, count)
  return support.eventually(function()
    local found = bs.programs("pid:" .. tool.pid)
    for _, program in ipairs(found) do
      found = program.attach ~= "" and found or {}
    end
    return #found >= count and found
  end, "the tool's programs")
end

local function measure(tool, ...)
  return support.json_lines(
    support.must(support.bpfscript { "stat.lua", "--prog", "pid:" .. tool.pid, "-j", "--", ... })
  )
end

describe("stat.lua --prog", function()
  it("measures a program of bpftrace's", function()
    local tool =
      support.start { "bpftrace", "-e", "tracepoint:syscalls:sys_enter_getpriority { @[comm] = count(); }" }
    assert.matches("sys_enter_getpriority", attached_programs(tool, 1)[1].attach)
    local calls = 'local ffi = require "ffi"; ffi.cdef "int getpriority(int, int);"; '
      .. "for _ = 1, 5000 do ffi.C.getpriority(0, 0) end"
    local row = measure(tool, "luajit", "-e", calls)[1]
    -- Other processes may ask for their priority too.
    assert.is_true(row.runs >= 5000 and row.runs < 5500, row.runs)
    assert.is_true(row["per-run"] > 0)
  end)

  it("measures the programs of libbpf-tools' runqlat", function()
    local tool = support.start { "runqlat" }
    attached_programs(tool, 3)
    local rows = measure(tool, "sh", "-c", "for i in 1 2 3 4 5; do sleep 0.01; done")
    local row = programs.row(rows, { prog = "sched_switch" })
    assert.matches("sched_switch", row.attach)
    assert.is_true(row.runs >= 5 and row["per-run"] > 0)
  end)
end)
