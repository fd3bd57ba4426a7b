-- Counts the runs that come while a program passes between its probe and the run statistics.

local stats = require "bpfscript.measure.programs.stats"

local probe_handover = {}

-- At reading two counts with no run between them.
local ATTEMPTS = 10

---While both count, the statistics' count of a program's runs stays ahead of its probe's by the same amount.
---They cannot be read at one moment, so this takes the attempt in which the fewest runs came between.
---@param probe bs.ProbeMethod
---@param subject bs.Subject
---@return number
function probe_handover.lead_of_statistics(probe, subject)
  local lead, least = 0, math.huge
  for _ = 1, ATTEMPTS do
    local before = probe:timed_runs_of(subject)
    local counted = stats.runs_of(subject.program.id) or 0
    local between = probe:timed_runs_of(subject) - before
    if between < least then
      lead, least = counted - before - math.floor(between / 2), between
    end
  end
  return lead
end

---The statistics must be on already.
---@param probe bs.ProbeMethod  records what it has seen of the subject, and forgets it
---@param subject bs.Subject
---@param watch fun(): bs.StatsWatch  has the statistics watch its program
---@return number unseen  the runs that neither has
function probe_handover.to_statistics(probe, subject, watch)
  local lead = probe_handover.lead_of_statistics(probe, subject)
  probe:unlink(subject)
  local unseen = watch().runs - lead - probe:timed_runs_of(subject)
  probe:collect()
  probe:forget(subject)
  return unseen
end

return probe_handover
