-- Parses the command line of `bpftool prog profile`.

local bs = require "bpfscript"

local bpftool_words = {}

-- In the order in which an abbreviation is tried.
local HANDLES = { "id", "tag", "name", "pinned" }

---@class bs.BpftoolMetric
---@field name string
---@field event string
---@field over? string  the metric that its ratio is taken to
---@field factor? number
---@field unit? string

---bpftool prints its metrics in this order, whatever the order of the words.
---@type bs.BpftoolMetric[]
local METRICS = {
  { name = "cycles", event = "cycles", over = "run_cnt", factor = 1, unit = "cycles per run" },
  { name = "instructions", event = "instructions", over = "cycles", factor = 1, unit = "insns per cycle" },
  { name = "l1d_loads", event = "L1-dcache-loads" },
  { name = "llc_misses", event = "LLC-load-misses", unit = "LLC misses per million insns" },
  { name = "itlb_misses", event = "iTLB-load-misses", unit = "itlb misses per million insns" },
  { name = "dtlb_misses", event = "dTLB-load-misses", unit = "dtlb misses per million insns" },
}

---@param word string?
---@param whole string
---@return boolean
local function abbreviates(word, whole)
  return word ~= nil and word ~= "" and whole:sub(1, #word) == word
end

---@param handle string?
---@param value string?
---@return bs.SelectorTerm
local function program_of(handle, value)
  local key = bs.lists.filter(HANDLES, function(whole)
    return abbreviates(handle, whole)
  end)[1]
  if not key then
    bs.script.usage("expected id, name, tag or pinned, or else --prog; got '%s'", tostring(handle))
  elseif not value then
    bs.script.usage("'%s' needs a value", key)
  elseif key == "id" then
    if not (value:find "^%d+$" or value:find "^0x%x+$") then
      bs.script.usage("'%s' is not a program's id", value)
    end
    return { id = tonumber(value) }
  end
  return { [key] = value }
end

---@param names string[]
---@return bs.BpftoolMetric[]
local function metrics_of(names)
  local wanted, own, metrics = bs.lists.set(names), {}, {}
  for _, metric in ipairs(METRICS) do
    own[metric.name] = true
    if wanted[metric.name] then
      table.insert(metrics, metric)
    end
  end
  for _, name in ipairs(bs.lists.unique(names)) do
    if not own[name] then
      local hint = name:find "^%w+_%w+$" and bs.text.suggest(name, bs.lists.sorted_keys(own))
      if hint then
        bs.script.usage("no metric is named '%s'; %s", name, hint)
      end
      table.insert(metrics, { name = name, event = name })
    end
  end
  if not metrics[1] then
    bs.script.usage "name at least one metric, such as cycles or instructions"
  end
  return metrics
end

---@class bs.BpftoolRequest
---@field program bs.SelectorTerm
---@field duration? number
---@field metrics bs.BpftoolMetric[]

---@param given string[]
---@return bs.BpftoolRequest
function bpftool_words.parse(given)
  local request, first_metric = { program = program_of(given[1], given[2]) }, 3
  if abbreviates(given[3], "duration") then
    local seconds, complaint = bs.script.seconds(given[4] or "")
    if not seconds then
      bs.script.usage("duration: %s", complaint)
    end
    request.duration = seconds
    first_metric = 5
  end
  request.metrics = metrics_of { unpack(given, first_metric) }
  return request
end

return bpftool_words
