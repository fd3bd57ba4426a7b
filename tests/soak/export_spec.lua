-- Run by `make soak [SOAK=DURATION]`, and by nothing else. Load no other programs in bulk meanwhile:
-- a selector looks at them all, and the heap stays at its highest mark.

local bs = require "bpfscript"
local counting = require "tests.support.counting"
local exported = require "tests.support.exported"
local files = require "bpfscript.core.files"
local lfs = require "lfs"
local median = require("bpfscript.util.lists").median
local support = require "tests.support"

local SECONDS = assert(bs.script.seconds(os.getenv "BPFSCRIPT_SOAK" or "1h"))
local RUNS = 'program_runs_total{prog="gated",type="xdp"}'
local PARTS, LIVE_CGROUPS, RUNS_PER_LOAD = 4, 10, 100
local SIGTERM = 15

local function footprint(pid)
  local kilobytes = support.read(("/proc/%d/status"):format(pid)):match "RssAnon:%s*(%d+)"
  return tonumber(kilobytes), #files.list(("/proc/%d/fd"):format(pid))
end

describe("export.lua under churn", function()
  it("keeps its descriptors and memory flat, and misses no run", function()
    local stem, live, rounds = counting.unique_name(), {}, 0
    local top = counting.cgroup(stem).path
    support.defer(function()
      for _, path in ipairs(live) do
        lfs.rmdir(path)
      end
    end)
    local server = exported.start(
      "--wait",
      "--forget=2s",
      "--prog=" .. exported.OURS,
      "--method=stats",
      "--for-each-cgroup=^" .. stem,
      "--textfile=" .. support.folder() .. "/soak.prom"
    )
    -- This one stays, so that the name is never forgotten.
    support.closing(bs.object(support.workload "gated.bpf.o"))
    server.await(RUNS, 0)

    local original, renamed = support.workload "gated.bpf.o", support.folder() .. "/renamed.bpf.o"
    local function come_and_go(path, series, total)
      bs.with(bs.object(path), function(object)
        object:run { runs = RUNS_PER_LOAD }
        assert.equal(total, server.await(series, total)[series])
      end)
    end

    -- One program is reloaded. Another and a cgroup come under names that were never used, work and go.
    local function round()
      rounds = rounds + 1
      live[#live + 1] = ("%s/job-%d"):format(top, rounds)
      assert(lfs.mkdir(live[#live]))
      assert.equal(0, bs.spawn({ "sh", "-c", 'echo $$ >"$0/cgroup.procs"', live[#live] }):wait())
      come_and_go(original, RUNS, rounds * RUNS_PER_LOAD)
      -- As long as the old name, so that the file stays whole.
      local name = ("g%04x"):format(rounds % 0x10000)
      support.write(renamed, (support.read(original):gsub("gated", name)))
      come_and_go(renamed, (RUNS:gsub("gated", name)), RUNS_PER_LOAD)
      if live[LIVE_CGROUPS + 1] then
        assert(lfs.rmdir(table.remove(live, 1)))
      end
    end

    local began, parts = bs.now(), {}
    for part = 1, PARTS do
      local memory, descriptors = {}, {}
      repeat
        round()
        memory[#memory + 1], descriptors[#descriptors + 1] = footprint(server.pid)
      until bs.now() >= began + SECONDS * part / PARTS
      parts[part] = { memory = median(memory), descriptors = median(descriptors) }
      print(("%d reloads: %d kB, %d descriptors"):format(rounds, parts[part].memory, parts[part].descriptors))
    end

    -- The first part is the warm-up. Programs that await their release make the descriptors vary a little.
    assert.is_true(parts[PARTS].memory <= parts[2].memory * 1.1 + 1024, "memory grew")
    assert.is_true(parts[PARTS].descriptors <= parts[2].descriptors + 8, "descriptors grew")
    local values = server.scrape()
    assert.same(
      { 0, 0 },
      { values['read_errors_total{source="programs"}'], values['read_errors_total{source="cgroups"}'] }
    )
    assert.equal(0, server:finish(SIGTERM).status)
  end)
end)
