-- A program's full name is in its BTF, which the kernel only hands out as a whole.
local bs = require "bpfscript"
local programs = require "tests.support.programs"
local support = require "tests.support"

-- Each new program makes top look at all the owners again.
local WATCH = [[
  local sessions = { bs.top { program = "bulky_*" }:start(), bs.metrics { program = "bulky_*" }:start() }
  for _ = 1, tonumber(arg[1]) do
    bs.with(bs.object(arg[2]), function()
      for _, session in ipairs(sessions) do
        session:take()
      end
      assert(bs.program(arg[3]):functions()[1] == "bulky_first_stage")
    end)
  end
]]

describe("the names of programs", function()
  it("cost no more copies of BTF in many intervals than in one", function()
    local id = programs.load("bulky"):program("bulky_first_stage").id
    local btf_id = bs.json.decode(support.must { "bpftool", "-j", "prog", "show", "id", id }).btf_id
    local function copies(intervals)
      local log, other = support.folder() .. "/calls", support.workload "bulky.bpf.o"
      support.must {
        "strace",
        "-f",
        "--seccomp-bpf",
        "-o",
        log,
        "-e",
        "trace=bpf",
        support.binary,
        "-e",
        WATCH,
        intervals,
        other,
        id,
      }
      return select(2, support.read(log):gsub("BPF_BTF_GET_FD_BY_ID, {btf_id=" .. btf_id .. "%D", ""))
    end
    assert.same({ 1, 1 }, { copies(1), copies(3) })
  end)
end)
