local installed = require "tests.support.installed"
local support = require "tests.support"

local KNOWN = support.workload "known.bpf.o"

describe("the library", function()
  local function embed(threads, code)
    local program = installed.compile(installed.prefix(), "tests/machine/embedder.c")
    return support.run { program, tostring(threads), 'local bs = require "bpfscript"\n' .. code }
  end

  it("runs examples/embed.c, which waits on a session's descriptor", function()
    local program = installed.compile(installed.prefix(), "examples/embed.c")
    local faults = tonumber(installed.without_checkout({ program }):match "^(%d+) page faults\n$")
    assert.is_true(faults > 10 and faults < 1000)
  end)

  it(
    "has only the global symbols of its header, and calls nothing that prints, exits or catches a signal",
    function()
      local archive = support.build .. "/libbpfscript.a"
      local function symbols(...)
        return (support.must({ "nm", "--format=just-symbols", ... }):gsub("\n", " "))
      end
      local declared = "bpfscript_span_begin bpfscript_span_end luaopen_bpfscript "
      assert.equal(declared, symbols("--extern-only", "--defined-only", archive))
      assert.equal(declared, symbols("--dynamic", "--defined-only", support.build .. "/bpfscript.so"))
      local used = " " .. symbols("--undefined-only", archive)
      assert.matches(" bpf_object__load ", used)
      for name in ("exit abort err errx printf puts perror stdout stderr signal sigaction"):gmatch "%S+" do
        assert.not_matches(" " .. name .. " ", used)
      end
    end
  )

  -- glibc takes it from each thread's stack, and starts no thread whose stack is too small for that.
  it("has little thread-local storage", function()
    local segments = support.must { "readelf", "-lW", support.build .. "/bpfscript.so" }
    assert.is_true(tonumber(segments:match "TLS +%S+ +%S+ +%S+ +%S+ +(%S+)") < 64 * 1024)
  end)

  it("records the spans that the program marks in C", function()
    support.needs_linux "6.1"
    local code = [[
      local pid = tonumber(bs.files.read("/proc/self/stat"):match "%d+")
      local session = bs.offcpu({ pid = pid, span = "marks" }):start()
      serve("request " .. ...)
      local span = session:stop():read():slowest()[1]
      return span.label .. " " .. tostring(span.total >= 20e6)]]
    assert.same({ status = 0, stdout = "request 1 true\n", stderr = "" }, embed(1, code))
  end)

  it("raises its failures, and prints nothing", function()
    local code = [[
      local _, rejected = pcall(bs.object, %q)
      local _, damaged = pcall(bs.object, "/bin/sh")
      local _, missing = pcall(bs.program, "no_such_program")
      local _, misuse = pcall(bs.counters, { evnts = 1 })
      return table.concat({ rejected.kind, damaged.kind, missing.kind, type(misuse) }, " ")]]
    assert.same(
      { status = 0, stdout = "bad_data bad_data not_found string\n", stderr = "" },
      embed(1, code:format(support.workload "rejected.bpf.o"))
    )
  end)

  it("runs every kind of session in two threads at once, each with its own answers", function()
    local code = [[
      local number = ...
      meet()
      local object = bs.object(%q)
      local program = object:program "large"
      local counters, sampler = bs.counters { program = program }:start(), bs.oncpu { program = program }:start()
      meet()
      object:run { program = "large", runs = 100000 * number }
      meet()
      local runs, hottest = counters:stop():read().runs, sampler:stop():read():top(1, "prog")[1].key
      local child = bs.spawn { "sh", "-c", "sleep 0.1; exit " .. number }
      local faults, waits = bs.counters { child = child, events = "page-faults" }, bs.offcpu { child = child }
      faults:start()
      local slept = waits:run():filter { comm = "sleep" }.total > 0.09e9
      local verdict = bs.bench(object.path, { program = "small", runs = 100 }).rows[1].verdict
      return ("%%d %%s %%d %%s %%s %%s"):format(
        runs, hottest, child:close(), slept, faults:read().counts["page-faults"] > 10, verdict)]]
    assert.same({
      status = 0,
      stdout = "100000 large 1 true true XDP_PASS\n200000 large 2 true true XDP_PASS\n",
      stderr = "",
    }, embed(2, code:format(KNOWN)))
  end)
end)

describe("a program with a running profiling session", function()
  local function pass(scenarios, module)
    local program = installed.compile(installed.prefix(), "tests/machine/embedder.c")
    for _, scenario in ipairs(scenarios) do
      for _, kind in ipairs { "oncpu", "offcpu" } do
        local code = ('return assert(loadfile "tests/machine/host_scenarios.lua")(%q, %q)'):format(
          kind,
          scenario
        )
        assert.same(
          { status = 0, stdout = "passed\n", stderr = "" },
          support.run { program, "1", code, module },
          code
        )
      end
    end
  end

  it("can fork, and the child can exit, close or collect the session, or exec", function()
    pass { "fork" }
  end)

  it("has its signals and its children to itself, and can close the Lua state", function()
    pass { "signals", "children", "abandon" }
  end)

  it("can unload the module", function()
    pass({ "abandon" }, support.build .. "/bpfscript.so")
  end)
end)
