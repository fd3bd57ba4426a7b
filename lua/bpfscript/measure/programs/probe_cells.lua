-- Turns the cells that a probe has filled into its subject's totals.

local probe_meters = require "bpfscript.measure.programs.probe_meters"
local program_totals = require "bpfscript.measure.programs.program_totals"
local sums = require "bpfscript.util.sums"

local probe_cells = {}

---A run counts for an event only if its counter was on the PMU, and its overhead is known.
---@param cell core.ProbeNews
---@param meter integer
---@param overheads bs.ProbeOverheads
---@param excess number
---@return bs.EventTotals?
local function event_totals(cell, meter, overheads, excess)
  local once, twice = cell.measured - cell.reread, cell.reread - (cell.off[meter] or 0)
  if (once > 0 and not overheads.once[meter]) or not overheads.twice[meter] or once + twice <= 0 then
    return nil
  end
  local overhead = once * (overheads.once[meter] or 0) + twice * overheads.twice[meter]
  return {
    eligible = cell.measured + cell.lost,
    measured = once + twice,
    raw = cell.sums[meter] or 0,
    overhead = overhead + (cell.rereads[meter] or 0) + (once + twice) * excess,
    buckets = cell.histograms[meter],
  }
end

---@class bs.ProbeTake
---@field cells core.ProbeNews[]
---@field missed number
---@field runs number  that the probe saw, whoever paid
---@field timed_share number  of those, the ones for which run statistics were on
---@field overheads? bs.ProbeOverheads
---@field excess table<integer, number>  by meter

---@param probes bs.ProbeMethod
---@param cell core.ProbeNews
---@param taken bs.ProbeTake
---@param alive table<integer, table<integer, bs.EventTimes|false>>
---@return bs.RunTotals
local function run_totals(probes, cell, taken, alive)
  local runs = cell.measured + cell.lost
  local events = {}
  for event, meter in pairs(probes.meter_of) do
    if probes.cpus_of[meter] == true or probes.cpus_of[meter][cell.cpu] then
      local totals
      if meter == probe_meters.CLOCK or alive[meter][cell.cpu] then
        totals = event_totals(cell, meter, taken.overheads, taken.excess[meter] or 0)
      end
      events[event] = totals or { eligible = runs, measured = 0, raw = 0, overhead = 0 }
    end
  end
  return { runs = runs, lost = cell.lost, events = events }
end

---@param probes bs.ProbeMethod
---@param cell core.ProbeNews
---@return integer|string group
---@return string? comm  of the process, in a split by pid
local function group_of(probes, cell)
  if probes.payers and probes.payers.keys_groups then
    return probes.payers:group_of_cell(cell)
  end
  return probes.options.by == "cpu" and cell.cpu or cell.verdict or program_totals.ALL
end

---@param probes bs.ProbeMethod
---@param subject bs.Subject
---@param taken bs.ProbeTake
---@param alive table<integer, table<integer, bs.EventTimes|false>>
function probe_cells.record(probes, subject, taken, alive)
  if taken.missed > 0 and probes.payers and probes.payers.has_targets then
    -- Nobody saw whose runs those were.
    subject:record { gap = true }
  elseif taken.missed > 0 then
    local events = program_totals.unmeasured(probes.events, taken.missed)
    local missed = { runs = taken.missed, lost = taken.missed, events = events }
    subject:record { groups = { [program_totals.ALL] = missed } }
  end
  for _, cell in ipairs(taken.cells) do
    local totals, group, comm = run_totals(probes, cell, taken, alive), group_of(probes, cell)
    totals.names = comm and { [comm] = totals.runs }
    subject:record { groups = { [group] = totals } }
  end
end

---@param probes bs.ProbeMethod
---@param subject bs.Subject  an freplace program, whose holder's readings include its probes
---@param taken bs.ProbeTake
---@param costs table<integer, number>  of the probes in one run, by meter
function probe_cells.add_probes_cost(probes, subject, taken, costs)
  for _, cell in ipairs(taken.cells) do
    for event, meter in pairs(probes.meter_of) do
      local cost = (cell.measured + cell.lost) * (costs[meter] or 0)
      subject.probes_cost = sums.add(subject.probes_cost or {}, { [event] = cost })
    end
  end
end

return probe_cells
