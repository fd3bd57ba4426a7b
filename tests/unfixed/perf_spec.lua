-- Before October 2026, the kernel let one listener's flags change the records of the listeners after it. It
-- serves events on CPUs first, the newest of them first, and then events on tasks.
local bs = require "bpfscript"
local sampled = require "tests.support.sampled"
local stacks = require "tests.support.stacks"
local support = require "tests.support"

local LOAD = { "bpftool", "prog", "loadall", support.workload "lookup.bpf.o", "/sys/fs/bpf/beside_perf" }

-- What `perf report -D` shows of a command that maps files and loads a BPF program.
local function perf_records()
  local path = support.folder() .. "/perf.data"
  support.must { "perf", "record", "-qNB", "--synth=no", "-e", "dummy", "-o", path, "--", unpack(LOAD) }
  support.must { "rm", "-r", LOAD[#LOAD] }
  local dump, seen = support.must { "perf", "report", "-D", "-i", path }, { sizes = {}, build_ids = 0 }
  assert.matches("PERF_RECORD_MMAP2[^\n]*bpftool", dump)
  for size, kind, rest in dump:gmatch "%[(0x%x+)%]: PERF_RECORD_([%u_]+)([^\n]*)" do
    -- A symbol's record is as long as its name, and perf lists the programs that were loaded before, ours too.
    if kind == "KSYMBOL" and rest:find "balancer_ingress" or kind == "BPF_EVENT" then
      seen.sizes[kind] = math.max(seen.sizes[kind] or 0, tonumber(size))
    end
  end
  seen.build_ids = select(2, dump:gsub("PERF_RECORD_MMAP2[^\n]* <%x*>%]", ""))
  return seen
end

-- Records the whole machine until the spec ends, with both of the flags that do the harm.
local function start_harmful_perf()
  local folder = support.folder()
  local words = { "perf", "record", "-qNa", "--buildid-mmap", "--synth=no", "-e", "dummy", cwd = folder }
  support.start(require("bpfscript.util.lists").extend(words, { "--", "sh", "-c", ": > up; exec sleep 600" }))
  support.eventually(function()
    return support.exists(folder .. "/up")
  end, "perf to record")
end

describe("on a kernel whose listeners share the header of a record,", function()
  it("perf gets the same records beside our sessions as alone", function()
    local alone = perf_records()
    assert.is_true(alone.sizes.KSYMBOL > 0 and alone.sizes.BPF_EVENT > 0)
    local idle = support.closing(bs.spawn { "sleep", "600" }):start()
    support.closing(bs.oncpu { pid = idle.pid }):start()
    support.closing(bs.offcpu { pid = idle.pid }):start()
    assert.same(alone, perf_records())
  end)

  it("we name user frames beside a perf that asks for build ids", function()
    local child = support.closing(bs.spawn { stacks.shapes, "spin", "plain" })
    local session = support.closing(bs.oncpu { child = child })
    start_harmful_perf()
    assert.same({ stacks.MAIN .. ";first_caller" }, stacks.callers(session:run()))
  end)

  it("we name a new BPF program beside a perf that listens for those", function()
    sampled.load(support.workload "lookup.bpf.o")
    local session = support.closing(bs.oncpu { program = "all", frequency = 200 })
    start_harmful_perf()
    local profile = sampled.until_samples(session:start(), sampled.load() "one_hot_line", 20)
    assert.equal("one_hot_line", profile:top(1, "prog")[1].key)
  end)
end)
