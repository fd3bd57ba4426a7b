-- Notes on how far the samples of BPF programs can be trusted.

local lists = require "bpfscript.util.lists"
local losses = require "bpfscript.util.losses"
local text = require "bpfscript.util.text"

local blind_spots = {}

local MOST_NAMED = 3
-- Fewer samples than this leave a share uncertain by more than five points.
local ENOUGH_SAMPLES = 400
-- Statistics overstate short runs, and chance plays a part, so only a wide gap counts.
local LEAST_EXPECTED, BLIND_BELOW = 8, 0.2

local OBSTACLES = {
  hidden = "the kernel hides the addresses of %s, so no sample can be placed there; "
    .. "that takes CAP_SYSLOG, and kernel.kptr_restrict below 2",
  interpreted = "the kernel interprets %s, so no sample can be placed there; "
    .. "load it with net.core.bpf_jit_enable set to 1",
}
blind_spots.BLIND = "%s got far fewer samples than the run time calls for: "
  .. "code that runs with interrupts off is hidden from this event"
blind_spots.SHARED_CALLEE = "%s can be tail-called by %s, and a sample does not tell which program called"

---@param samples number
---@param expected number  from the run time
---@return boolean
function blind_spots.is_blind(samples, expected)
  return expected >= LEAST_EXPECTED and samples < expected * BLIND_BELOW
end

---@param first bs.SampledProgram
---@param programs table<integer, bs.SampledProgram>
---@param record bs.Losses  takes what is known of its chain before any sample
function blind_spots.report_chain(first, programs, record)
  for _, id in ipairs(lists.sorted_keys(first.chain)) do
    local sampled = programs[id]
    if sampled.obstacle then
      record:warn_of_gap(OBSTACLES[sampled.obstacle]:format(sampled.label))
    end
    if sampled.shared_with then
      record:note(blind_spots.SHARED_CALLEE:format(sampled.label, sampled.shared_with .. " too"))
    end
  end
end

---@param samples number
---@return number  how far off a share of one half is at most, 19 times in 20; other shares are closer
local function margin(samples)
  return math.min(1, 0.98 / math.sqrt(samples))
end

---@param names string[]
---@return string
local function some_of(names)
  return lists.some_of(lists.unique(names), MOST_NAMED)
end

---@class bs.SampleCoverage  of one program
---@field sampled bs.SampledProgram
---@field own number  the samples in it
---@field chain number  and in all that it tail-calls
---@field runs number  by the kernel's statistics, where those were on
---@field nanoseconds number
---@field expected number  the samples that so much time should get

---@param samples bs.Sample[]
---@return table<integer, number>  by program id
local function samples_by_program(samples)
  local counts = {}
  for _, sample in ipairs(samples) do
    local seen = {}
    for _, frame in ipairs(sample.stack) do
      local id = frame.program_id
      if id and not seen[id] then
        seen[id] = true
        counts[id] = (counts[id] or 0) + sample.count
      end
    end
  end
  return counts
end

---@param found bs.SampleCoverage
---@return boolean
local function is_blind(found)
  return not found.sampled.obstacle and blind_spots.is_blind(found.chain, found.expected)
end

-- Each is said once, with the programs that it applies to.
local NOTES = {
  {
    OBSTACLES.hidden,
    function(found)
      return found.sampled.obstacle == "hidden" and found.own == 0
    end,
    gap = true,
  },
  {
    OBSTACLES.interpreted,
    function(found)
      return found.sampled.obstacle == "interpreted"
    end,
    gap = true,
  },
  { blind_spots.BLIND, is_blind, gap = true },
  {
    "no BTF was loaded with %s, so there are no source lines or names of subprograms; "
      .. "programs and helpers are still told apart",
    function(found)
      return found.own > 0 and not found.sampled.program.btf
    end,
  },
}

---@param found bs.SampleCoverage
---@return string?
local function statistics_note(found)
  if found.runs > 0 and (found.chain == 0 or is_blind(found)) then
    return ("by the kernel's statistics, %s ran %s for %s in all"):format(
      found.sampled.label,
      text.plural(found.runs, "time"),
      text.time(found.nanoseconds)
    )
  end
end

---@param count number
---@param samples_a_second number  see bs.Sampler
---@return string?
local function count_note(count, samples_a_second)
  if count == 0 then
    local cause = "caused too few of these events"
    if samples_a_second > 0 then
      cause = ("for too little time (about %s a sample)"):format(text.time(1e9 / samples_a_second))
    end
    return "no sample fell in the selected programs: they did not run, or " .. cause
  elseif count < ENOUGH_SAMPLES then
    return (
      "too few samples (%d): a share may be off by %.0f points; measure for longer or at a higher "
      .. "frequency"
    ):format(count, 100 * margin(count))
  end
end

---@param samples bs.Sample[]
---@param programs bs.SampledProgram[]
---@param statistics fun(sampled: bs.SampledProgram): runs: number, nanoseconds: number
---@param samples_a_second number  see bs.Sampler
---@param is_exact? boolean  every event is a sample, so chance plays no part
---@return bs.Losses
function blind_spots.losses(samples, programs, statistics, samples_a_second, is_exact)
  local by_program = samples_by_program(samples)
  local count = 0
  for _, sample in ipairs(samples) do
    count = count + sample.count
  end
  local coverage = lists.map(programs, function(sampled)
    local found = { sampled = sampled, own = by_program[sampled.program.id] or 0, chain = 0 }
    for id in pairs(sampled.chain) do
      found.chain = found.chain + (by_program[id] or 0)
    end
    found.runs, found.nanoseconds = statistics(sampled)
    found.expected = found.nanoseconds / 1e9 * samples_a_second
    return found
  end)

  local record = losses.new()
  for _, note in ipairs(NOTES) do
    local names = lists.map(coverage, function(found)
      return note[2](found) and found.sampled.label or nil
    end)
    if names[1] then
      local add = note.gap and record.warn_of_gap or record.note
      add(record, note[1]:format(some_of(names)))
    end
  end
  -- Where the cause is known, measuring for longer is no advice.
  if (count > 0 and not is_exact) or (count == 0 and not record.notes[1]) then
    record:note(count_note(count, samples_a_second))
  end
  table.sort(coverage, function(a, b)
    if a.nanoseconds ~= b.nanoseconds then
      return a.nanoseconds > b.nanoseconds
    end
    return a.sampled.program.id < b.sampled.program.id
  end)
  local timed = lists.map(coverage, statistics_note)
  for index = 1, MOST_NAMED do
    record:note(timed[index])
  end

  local callees, callers = {}, {}
  for _, found in ipairs(coverage) do
    if found.own > 0 and found.sampled.shared_with then
      table.insert(callees, found.sampled.label)
      table.insert(callers, found.sampled.shared_with)
    end
  end
  if callees[1] then
    record:note(blind_spots.SHARED_CALLEE:format(some_of(callees), some_of(callers) .. " too"))
  end
  return record
end

return blind_spots
