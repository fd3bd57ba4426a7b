-- Run by `make soak [SOAK=DURATION]`, and by nothing else. Load no other programs in bulk meanwhile:
-- a selector looks at them all, and the heap stays at its highest mark.

local bs = require "bpfscript"
local counting = require "tests.support.counting"
local exported = require "tests.support.exported"
local lfs = require "lfs"
local soak = require "tests.support.soak"
local support = require "tests.support"

local RUNS = 'program_runs_total{prog="gated",type="xdp"}'
local LIVE_CGROUPS, RUNS_PER_LOAD = 10, 100
local SIGTERM = 15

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

    soak.stays_flat(server.pid, round)
    local values = server.scrape()
    assert.same(
      { 0, 0 },
      { values['read_errors_total{source="programs"}'], values['read_errors_total{source="cgroups"}'] }
    )
    assert.equal(0, server:finish(SIGTERM).status)
  end)
end)
