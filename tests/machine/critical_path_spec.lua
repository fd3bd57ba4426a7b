local browser = require "tests.support.browser"
local bs = require "bpfscript"
local support = require "tests.support"

local MAKEFILE = [[
program: a.o slow.o b.o c.o
	touch $@
%.o: %.c
	gcc -O2 -c $< -o $@
]]

local function source(functions)
  local lines = {}
  for index = 1, functions do
    lines[index] = ("int f%d(int *p, int n) { int s = 0; while (n--) s += p[n] * %d %% (s | 1); return s; }"):format(
      index,
      index
    )
  end
  return table.concat(lines, "\n")
end

local function record_build(folder)
  support.write(folder .. "/Makefile", MAKEFILE)
  for name, functions in pairs { a = 1, slow = 600, b = 1, c = 1 } do
    support.write(("%s/%s.c"):format(folder, name), source(functions))
  end
  local file = folder .. "/build.pb.gz"
  local make = { "env", "-u", "MAKEFLAGS", "CCACHE_DISABLE=1", "make", "-s", "-j2", "-C", folder }
  support.must(support.bpfscript { "record.lua", "--off-cpu", "--timeline", "-o", file, "--", unpack(make) })
  return file
end

describe("report.lua --critical-path", function()
  it("leads with the compiler of the one slow file in make -j2", function()
    support.undisturbed(function()
      local file = record_build(support.folder())
      local report = support.must(support.bpfscript { "report.lua", file, "--critical-path" })
      assert.matches("cc1 .*slow%.c", report:match "Processes on the path\n[^\n]*\n([^\n]*)")
      local rows = support.json_lines(
        support.must(support.bpfscript { "report.lua", file, "--critical-path", "--by", "command", "-j" })
      )
      local total = 0
      for _, row in ipairs(rows) do
        total = total + row.total
      end
      assert.equal(bs.load(file):critical_path().window.length, total)
    end)
  end)
end)

-- Parses a trace with the engine of the Performance panel, and gives what that made of it.
local READ_TRACE = [[import('./models/trace/trace.js').then(async engine => {
  const model = engine.TraceModel.Model.createWithAllHandlers();
  const events = JSON.parse(arguments[0]).traceEvents;
  await model.parse(events);
  const data = model.parsedTrace().data;
  const threads = {}, processes = [];
  for (const thread of engine.Handlers.Threads.threadsInTrace(data)) {
    const own = threads[thread.name] ??= {};
    for (const slice of thread.entries)
      own[slice.name] = (own[slice.name] ?? 0) + (slice.dur ?? 0) * 1000;
  }
  for (const named of data.Meta.processNames.values())
    processes.push(named.args.name);
  const nameOf = event => data.Meta.threadsInProcess.get(event.pid).get(event.tid).args.name;
  const spans = engine.Helpers.Trace.createMatchedSortedSyntheticEvents(
    events.filter(event => event.cat === 'span'));
  return {
    threads,
    processes,
    flows: data.Flows.flows.map(flow => flow.map(nameOf).join(' > ')),
    spans: spans.map(span => ({name: span.name, total: span.dur * 1000})),
  };
})]]

describe("the format perfetto, in the trace engine of Chromium's DevTools,", function()
  it("has the threads' states, their wake-ups and names, and the spans", function()
    local child = support.closing(bs.spawn { support.workload "chain", "pipe", "1000" })
    local options = { child = child, timeline = true, span = "uprobe:take_lock", label = "42" }
    local profile = support.closing(bs.offcpu(options)):run()
    local page = support.closing(browser.start())
    page:call("POST", "/url", { url = "devtools://devtools/bundled/trace_app.html" })
    local read = page:value(READ_TRACE, profile:render "perfetto")

    assert.is_true(read.threads.sleeper.sleeping >= 0.5e9)
    assert.is_true(read.threads.holder.running > 0)
    assert.is_true(read.threads.decoy.queued > 0)
    assert.matches("chain pipe 1000$", read.processes[1])
    local flows = table.concat(read.flows, "\n")
    assert.matches("sleeper > holder", flows)
    assert.matches("chain > decoy", flows)
    assert.not_matches("holder > sleeper", flows)
    assert.equal("42", read.spans[1].name)
    assert.near(profile:spans()().total, read.spans[1].total, 2)
  end)
end)
