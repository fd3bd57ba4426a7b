-- A probe on an empty program, which shows what the probes themselves add to each meter.

local calibration = require "bpfscript.measure.programs.calibration"
local core = require "bpfscript.core.programs"
local errors = require "bpfscript.util.errors"
local lists = require "bpfscript.util.lists"
local statistics = require "bpfscript.core.statistics"
local wait = require "bpfscript.system.wait"

local probe_overhead = {}

-- With more meters than this, a round of the calibration has fewer runs.
local USUAL_METERS, FEWEST_RUNS = 2, 20
local TIMED_ROUNDS, TIMED_RUNS = 5, 100

---By meter. A meter is absent where its counter was never on the PMU.
---@class bs.ProbeOverheads
---@field once table<integer, number>  in a run whose counters are read once
---@field twice table<integer, number>  in one whose counters are read twice, beyond the second reading

---@class bs.OverheadProbeOptions
---@field prober core.Prober
---@field meters table<integer, table<integer, boolean>|true>  each with its CPUs, or true for all
---@field cpus integer[]  to run on; none where any will do

---@class bs.OverheadProbe: bs.OverheadProbeOptions
---@field id integer  of the empty program
---@field multiplexed boolean  counters were seen to take turns, so every probe must read them twice
---@field package empty core.EmptyProgram
---@field package probe core.Probe
---@field package known table<boolean, bs.ProbeOverheads>  with the machine's run statistics on, and off
---@field package whole_costs table<boolean, table<integer, number>>  likewise
---@field package added_seconds? number  to a run, once that has been asked for
---@field package timed boolean  whether those were on at the last look
local OverheadProbe = {}
OverheadProbe.__index = OverheadProbe

---@param self bs.OverheadProbe
---@param cell core.ProbeNews
---@param means bs.ProbeOverheads
local function add_means(self, cell, means)
  for meter, cpus in pairs(self.meters) do
    if (cpus == true or cpus[cell.cpu]) and not cell.off[meter] then
      local sum = cell.sums[meter] or 0
      local is_whole = meter == 0 or not next(cell.off)
      means.once[meter] = is_whole and sum / cell.measured or nil
      means.twice[meter] = (sum - (cell.rereads[meter] or 0)) / cell.measured
    end
  end
end

---@param self bs.OverheadProbe
---@param empty core.EmptyProgram
---@param probe core.Probe
---@param runs integer
---@return bs.ProbeOverheads means  of the meters that were on the PMU throughout
local function round(self, empty, probe, runs)
  local means = { once = {}, twice = {} }
  for index = 1, math.max(1, #self.cpus) do
    empty:run(runs, self.cpus[index])
    local cells, _, timed = probe:take()
    self.timed = timed > runs / 2
    for _, cell in ipairs(cells) do
      self.multiplexed = self.multiplexed or next(cell.off) ~= nil
      if cell.measured > runs / 2 then
        add_means(self, cell, means)
      end
    end
  end
  return means
end

---@param self bs.OverheadProbe
---@param empty core.EmptyProgram
---@param probe core.Probe
---@return bs.ProbeOverheads
local function measure(self, empty, probe)
  local overheads, once = { once = {} }, {}
  local meters = lists.sorted_keys(self.meters)
  -- Each meter makes a run longer, and most rounds have to fit between two interrupts.
  local runs =
    math.max(FEWEST_RUNS, math.floor(calibration.RUNS_PER_ROUND * math.min(1, USUAL_METERS / #meters)))
  overheads.twice = calibration.repeated(function()
    local means = round(self, empty, probe, runs)
    for meter, mean in pairs(means.once) do
      once[meter] = lists.extend(once[meter] or {}, { mean })
    end
    return means.twice
  end, meters)
  for meter, means in pairs(once) do
    overheads.once[meter] = lists.median(means)
  end
  return overheads
end

function OverheadProbe:calibrate()
  local overheads = measure(self, self.empty, self.probe)
  self.known[self.timed] = overheads
  self.added_seconds = nil
end

---Run statistics time the probes too, and any process can turn them on.
---@param self bs.OverheadProbe
---@param timed boolean
---@return bs.ProbeOverheads
local function overheads_when(self, timed)
  if not self.known[timed] then
    local switch = timed and statistics.enable()
    errors.finally(function()
      self:calibrate()
    end, function()
      if switch then
        switch:close()
      end
    end)
  end
  return self.known[timed] or self.known[not timed]
end

---@param timed_share number  of the runs, those for which run statistics were on
---@return bs.ProbeOverheads
function OverheadProbe:overheads(timed_share)
  if timed_share <= 0 or timed_share >= 1 then
    return overheads_when(self, timed_share > 0)
  end
  local off, on = overheads_when(self, false), overheads_when(self, true)
  local mixed = { once = {}, twice = {} }
  for kind, by_meter in pairs(mixed) do
    for meter, without in pairs(off[kind]) do
      by_meter[meter] = without + timed_share * ((on[kind][meter] or without) - without)
    end
  end
  return mixed
end

---@return bs.ProbeOverheads  for the machine as it was last seen
function OverheadProbe:latest()
  return self.known[self.timed] or self.known[not self.timed]
end

---@return table<integer, number> readings  of one run, by meter
---@return table<integer, number> usual  in a tight loop
function OverheadProbe:run_empty()
  local means = round(self, self.empty, self.probe, 1)
  local kind = self.multiplexed and "twice" or "once"
  local usual = self.known[self.timed] and self.known[self.timed][kind] or {}
  local readings = {}
  for meter in pairs(usual) do
    readings[meter] = means[kind][meter]
  end
  return readings, usual
end

---@param self bs.OverheadProbe
---@param id integer
---@param position integer
---@param reread boolean
---@param by_payer? boolean  it looks for each run's payer, if the session's probes do
---@return core.Probe
local function probe_on(self, id, position, reread, by_payer)
  local probe = self.prober:probe(by_payer)
  if reread then
    probe:reread()
  end
  errors.closing_on_failure(probe, function()
    probe:attach(id, core.functions(id)[position].type_id)
  end)
  return probe
end

---@param self bs.OverheadProbe
---@param empty core.EmptyProgram
---@param id integer
---@return table<integer, number>
local function measure_whole_cost(self, empty, id)
  local outer = probe_on(self, id, 1, true)
  local inner
  return errors.finally(function()
    local alone = measure(self, empty, outer).twice
    local costs = {}
    inner = probe_on(self, id, 2, self.multiplexed)
    for meter, around in pairs(measure(self, empty, outer).twice) do
      costs[meter] = alone[meter] and math.max(0, around - alone[meter])
    end
    return costs
  end, function()
    outer:close()
    if inner then
      inner:close()
    end
  end)
end

---@return table<integer, number> costs  by meter: all that a probe adds to the program around its target
function OverheadProbe:whole_cost()
  if not self.whole_costs[self.timed] then
    local costs = calibration.with_empty_program(function(empty, id)
      return measure_whole_cost(self, empty, id)
    end, "caller")
    self.whole_costs[self.timed] = costs
  end
  return self.whole_costs[self.timed]
end

---@param self bs.OverheadProbe
---@param empty core.EmptyProgram
---@return number seconds  in the round that was least disturbed
local function time_of_run(self, empty)
  local least = math.huge
  for _ = 1, TIMED_ROUNDS do
    local started = wait.now()
    empty:run(TIMED_RUNS, self.cpus[1])
    least = math.min(least, wait.now() - started)
  end
  return least / TIMED_RUNS
end

---@return number  all the time that a probe adds to a run, whether or not it reads the clock
function OverheadProbe:seconds_a_run()
  self.added_seconds = self.added_seconds
    or calibration.with_empty_program(function(empty, id)
      local alone = time_of_run(self, empty)
      local probe = probe_on(self, id, 1, self.multiplexed, true)
      return errors.finally(function()
        return math.max(0, time_of_run(self, empty) - alone)
      end, function()
        probe:close()
      end)
    end)
  return self.added_seconds
end

function OverheadProbe:close()
  if self.probe then
    self.probe:close()
  end
  self.empty:close()
end

---@param options bs.OverheadProbeOptions  becomes the result
---@return bs.OverheadProbe
function probe_overhead.open(options)
  local self = setmetatable(options, OverheadProbe) --[[@as bs.OverheadProbe]]
  self.known, self.whole_costs = {}, {}
  self.multiplexed = false
  self.empty, self.id = statistics.load_empty()
  errors.closing_on_failure(self, function()
    self.probe = probe_on(self, self.id, 1, true)
    self:calibrate()
  end)
  return self
end

return probe_overhead
