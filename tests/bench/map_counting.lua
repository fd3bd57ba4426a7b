-- place: arm64
-- What a monitor of maps spends where it has more to do than it may: a walk of a large table, beside many small maps.
-- This guest's kernel keeps no count for such tables, and an instruction takes a nanosecond.
local bench = require "tests.bench.support"
local bs = require "bpfscript"
local support = require "tests.support"

local PATH = support.workload "filling.bpf.o"
local ENTRIES, OBJECTS, SECONDS = 50000, 20, 15

local large = support.closing(bs.object(PATH, { sizes = { flows = ENTRIES } }))
large:run { program = "fill", runs = ENTRIES }
for _ = 1, OBJECTS do
  support.closing(bs.object(PATH, { sizes = { recent_flows = 1000, slots = 1 } }))
end

bench.limit {
  {
    work = "Share of a CPU that `bs.map_monitor` spends on 210 maps, one with 50,000 entries",
    unit = "%",
    target = 1,
  },
  rounds = 1,
  measure = function()
    local session = support.closing(bs.map_monitor()):start()
    local clock, latest = os.clock(), nil
    for usages in session:every(1, SECONDS) do
      latest = usages
    end
    local share = (os.clock() - clock) / SECONDS
    local flows = bs.lists.filter(latest, function(usage)
      return usage.id == large:map("flows").id
    end)[1]
    assert(flows.entries == ENTRIES and flows.method == "walk", tostring(flows))
    return 100 * share
  end,
}
