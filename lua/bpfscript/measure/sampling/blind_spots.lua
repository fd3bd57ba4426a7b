-- Notes on how far the samples of BPF programs can be trusted.

local lists = require "bpfscript.util.lists"
local text = require "bpfscript.util.text"

local doubts = {}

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
doubts.BLIND = "%s got far fewer samples than the run time calls for: "
  .. "code that runs with interrupts off is hidden from this event"
doubts.SHARED_CALLEE = "%s can be tail-called by %s, and a sample does not tell which program called"

---@param samples number
---@param expected number  from the run time
---@return boolean
function doubts.is_blind(samples, expected)
  return expected >= LEAST_EXPECTED and samples < expected * BLIND_BELOW
end

---@param first bs.SampledProgram
---@param members table<integer, bs.SampledProgram>
---@return string[] notes  on what is known of its chain before any sample
function doubts.about_chain(first, members)
  local notes = {}
  for _, id in ipairs(lists.sorted_keys(first.chain)) do
    local member = members[id]
    notes[#notes + 1] = member.obstacle and OBSTACLES[member.obstacle]:format(member.label)
    notes[#notes + 1] = member.shared_with
      and doubts.SHARED_CALLEE:format(member.label, member.shared_with .. " too")
  end
  return notes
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

---@class bs.Evidence  about one member
---@field member bs.SampledProgram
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
        seen[id], counts[id] = true, (counts[id] or 0) + sample.count
      end
    end
  end
  return counts
end

---@param found bs.Evidence
---@return boolean
local function is_blind(found)
  return not found.member.obstacle and doubts.is_blind(found.chain, found.expected)
end

-- Each is said once, with the programs that it applies to.
local NOTES = {
  {
    OBSTACLES.hidden,
    function(found)
      return found.member.obstacle == "hidden" and found.own == 0
    end,
  },
  {
    OBSTACLES.interpreted,
    function(found)
      return found.member.obstacle == "interpreted"
    end,
  },
  { doubts.BLIND, is_blind },
  {
    "no BTF was loaded with %s, so there are no source lines or names of subprograms; "
      .. "programs and helpers are still told apart",
    function(found)
      return found.own > 0 and not found.member.program.btf
    end,
  },
}

---@param found bs.Evidence
---@return string?
local function statistics_note(found)
  if found.runs > 0 and (found.chain == 0 or is_blind(found)) then
    return ("by the kernel's statistics, %s ran %s for %s in all"):format(
      found.member.label,
      text.plural(found.runs, "time"),
      text.time(found.nanoseconds)
    )
  end
end

---@param count number
---@param pace number  see bs.Recorder
---@return string?
local function count_note(count, pace)
  if count == 0 then
    local cause = pace > 0 and ("for too little time (about %s a sample)"):format(text.time(1e9 / pace))
    return "no sample fell in the selected programs: they did not run, or "
      .. (cause or "caused too few of these events")
  elseif count < ENOUGH_SAMPLES then
    return (
      "too few samples (%d): a share may be off by %.0f points; measure for longer or at a higher "
      .. "frequency"
    ):format(count, 100 * margin(count))
  end
end

---@param samples bs.Sample[]
---@param members bs.SampledProgram[]
---@param statistics fun(member: bs.SampledProgram): runs: number, nanoseconds: number
---@param pace number  see bs.Recorder
---@param is_exact? boolean  every event is a sample, so chance plays no part
---@return string[]
function doubts.notes(samples, members, statistics, pace, is_exact)
  local by_program, count = samples_by_program(samples), 0
  for _, sample in ipairs(samples) do
    count = count + sample.count
  end
  local evidence = lists.map(members, function(member)
    local found = { member = member, own = by_program[member.program.id] or 0, chain = 0 }
    for id in pairs(member.chain) do
      found.chain = found.chain + (by_program[id] or 0)
    end
    found.runs, found.nanoseconds = statistics(member)
    found.expected = found.nanoseconds / 1e9 * pace
    return found
  end)

  local notes = {}
  for _, note in ipairs(NOTES) do
    local names = lists.map(evidence, function(found)
      return note[2](found) and found.member.label or nil
    end)
    notes[#notes + 1] = names[1] and note[1]:format(some_of(names))
  end
  -- Where the cause is known, measuring for longer is no advice.
  notes[#notes + 1] = (count > 0 and not is_exact or count == 0 and not notes[1]) and count_note(count, pace)
    or nil
  table.sort(evidence, function(a, b)
    return a.nanoseconds > b.nanoseconds
      or a.nanoseconds == b.nanoseconds and a.member.program.id < b.member.program.id
  end)
  local timed = lists.map(evidence, statistics_note)
  lists.extend(notes, { unpack(timed, 1, math.min(#timed, MOST_NAMED)) })

  local shared = lists.filter(evidence, function(found)
    return found.own > 0 and found.member.shared_with
  end)
  notes[#notes + 1] = shared[1]
    and doubts.SHARED_CALLEE:format(
      some_of(lists.map(shared, function(found)
        return found.member.label
      end)),
      some_of(lists.map(shared, function(found)
        return found.member.shared_with
      end)) .. " too"
    )
  return notes
end

return doubts
