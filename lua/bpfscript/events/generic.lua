-- perf's generic events: the hardware, software and cache events that have one name on every processor.

local generic = { HARDWARE = 0, SOFTWARE = 1, TRACEPOINT = 2, CACHE = 3, RAW = 4 }

-- In the order of their configs. The first name is the usual one.
local NAMES = {
  [generic.HARDWARE] = {
    "cycles cpu-cycles",
    "instructions",
    "cache-references",
    "cache-misses",
    "branches branch-instructions",
    "branch-misses",
    "bus-cycles",
    "stalled-cycles-frontend idle-cycles-frontend",
    "stalled-cycles-backend idle-cycles-backend",
    "ref-cycles",
  },
  [generic.SOFTWARE] = {
    "cpu-clock",
    "task-clock",
    "page-faults faults",
    "context-switches cs",
    "cpu-migrations migrations",
    "minor-faults",
    "major-faults",
    "alignment-faults",
    "emulation-faults",
    "dummy",
    "bpf-output",
    "cgroup-switches",
  },
}

local CACHES = {
  "L1-dcache l1-d l1d L1-data",
  "L1-icache l1-i l1i L1-instruction",
  "LLC L2",
  "dTLB d-tlb Data-TLB",
  "iTLB i-tlb Instruction-TLB",
  "branch bpu btb bpc",
  "node",
}
local OPERATIONS =
  { "load loads read", "store stores write", "prefetch prefetches speculative-read speculative-load" }
local RESULTS = { "refs reference ops access", "misses miss" }
-- Instructions are never stored, and neither the ITLB nor the branch predictor prefetches.
local IMPOSSIBLE = { ["2 2"] = true, ["5 2"] = true, ["5 3"] = true, ["6 2"] = true, ["6 3"] = true }

---@param kind integer
---@param config integer
---@param name string
---@return bs.Event
local function new(kind, config, name)
  local is_clock = name:find "%-clock$"
  return {
    type = kind,
    config = ("0x%x"):format(config),
    generic = name,
    name = name,
    unit = is_clock and "msec" or "",
    scale = is_clock and 1e-6 or 1,
  }
end

---@param cache integer
---@param operation integer
---@param result integer
---@return bs.Event?
local function cache_event(cache, operation, result)
  if IMPOSSIBLE[cache .. " " .. operation] then
    return nil
  end
  local one, many = OPERATIONS[operation]:match "(%S+) (%S+)"
  local name = CACHES[cache]:match "%S+" .. "-" .. (result == 1 and many or one .. "-misses")
  local config = (cache - 1) + (operation - 1) * 2 ^ 8 + (result - 1) * 2 ^ 16
  return new(generic.CACHE, config, name)
end

---@param text string  in lower case, with a "-" after each word
---@param choices string[]
---@return integer? choice  with which the text starts
---@return string rest
local function take(text, choices)
  for index, spellings in ipairs(choices) do
    for word in spellings:lower():gmatch "%S+" do
      if text:sub(1, #word + 1) == word .. "-" then
        return index, text:sub(#word + 2)
      end
    end
  end
  return nil, text
end

---@param name string
---@return bs.Event?
function generic.find(name)
  for kind, names in pairs(NAMES) do
    for index, spellings in ipairs(names) do
      if not name:find " " and (" " .. spellings .. " "):find(" " .. name .. " ", 1, true) then
        return new(kind, index - 1, spellings:match "%S+")
      end
    end
  end
  local cache, rest = take(name:lower() .. "-", CACHES)
  local operation, result
  operation, rest = take(rest, OPERATIONS)
  result, rest = take(rest, RESULTS)
  if cache and rest == "" then
    return cache_event(cache, operation or 1, result or 1)
  end
end

---@param all? boolean  with the other names of hardware and software events
---@return string[] names  the usual one of each event
function generic.names(all)
  local names = {}
  for kind = generic.HARDWARE, generic.SOFTWARE do
    for _, spellings in ipairs(NAMES[kind]) do
      for name in (all and spellings or spellings:match "%S+"):gmatch "%S+" do
        names[#names + 1] = name
      end
    end
  end
  for cache = 1, #CACHES do
    for operation = 1, #OPERATIONS do
      for result = 1, #RESULTS do
        local event = cache_event(cache, operation, result)
        if event then
          names[#names + 1] = event.name
        end
      end
    end
  end
  return names
end

---@param event bs.Event
---@return boolean  it may have to take turns with others; what the kernel counts itself never does
function generic.is_multiplexed(event)
  return event.type ~= generic.SOFTWARE and event.type ~= generic.TRACEPOINT
end

return generic
