-- How full maps are, and the memory that they take: by the kernel's own count, or else by a walk.

local check = require "bpfscript.util.check"
local core = require "bpfscript.core.maps"
local errors = require "bpfscript.util.errors"
local lists = require "bpfscript.util.lists"
local map_batches = require "bpfscript.bpf.map_batches"
local map_memory = require "bpfscript.bpf.map_memory"
local map_value = require "bpfscript.bpf.map_value"
local text = require "bpfscript.util.text"
local wait = require "bpfscript.system.wait"

local map_usage = {}

-- The kinds of map that can fill up. The others have a slot for each index, or no limit.
local WALKED = lists.set { "stack_trace", "sockhash", "devmap_hash" }
local COUNTED_OR_WALKED =
  lists.set { "hash", "percpu_hash", "lru_hash", "lru_percpu_hash", "hash_of_maps", "lpm_trie" }
local ONLY_COUNTED = lists.set { "queue", "stack", "ringbuf", "user_ringbuf" }

local RING_OVERWRITES = 2 ^ 19

---@class bs.MapUsage
---@field id integer
---@field name string
---@field type string
---@field max_entries integer
---@field entries? integer
---@field share? number  of `max_entries`
---@field evicts? boolean  when it is full, old entries make room for new ones
---@field method? "kernel"|"walk"
---@field age? number  the seconds since the count began
---@field reason? string  why a map that can fill up has no `entries`
---@field memory? integer
---@field memory_estimate? boolean
---@field programs? integer[]  that use it
local Usage = {}

function Usage:__tostring()
  local parts = { self.reason }
  if self.entries then
    local unit = self.type:find "ringbuf$" and "bytes" or "entries"
    local amounts = text.number(self.entries) .. " of " .. text.number(self.max_entries)
    parts[1] = ("%s %s (%s)"):format(amounts, unit, text.fullness(self.share))
  end
  parts[#parts + 1] = self.memory and text.bytes(self.memory)
  return text.printable(
    ("map %s (id %d, %s): %s"):format(self.name, self.id, self.type, table.concat(parts, ", "))
  )
end

---What is known of one map so far.
---@class bs.MapGauge
---@field map bs.Map
---@field package entries? integer
---@field package method? "kernel"|"walk"
---@field package counted_at? number
---@field package reason? string
---@field package memory? integer
---@field package is_estimate? boolean
---@field package walk? { step: (fun(): integer?)?, began: number }
---@field package by_kernel? boolean  the kernel's latest counts had it
local Gauge = {}
Gauge.__index = Gauge

---@param self bs.MapGauge
---@param entries integer
---@param method "kernel"|"walk"
---@param time number
local function set_count(self, entries, method, time)
  -- A count that is taken while the map changes can exceed what it ever held.
  self.entries = math.min(entries, self.map.max_entries)
  self.method, self.counted_at, self.reason = method, time, nil
end

---@param self bs.MapGauge
local function walk_on(self)
  local walk = self.walk or { began = wait.now() }
  self.walk = nil
  local entries, failure = errors.try(function()
    walk.step = walk.step or map_batches.counter(map_value.reading(self.map))
    return walk.step()
  end)
  if errors.is(failure, "not_found") then
    error(failure)
  elseif failure then
    self.entries, self.method, self.counted_at, self.reason = nil, nil, nil, failure.message
  elseif entries then
    set_count(self, entries, "walk", walk.began)
  else
    self.walk = walk
  end
end

---Does a batch of a walk if the map needs one, and reads its memory. Raises `not_found` once it is gone.
---@return boolean done  false while the walk goes on
function Gauge:step()
  local kind, was_walking = self.map.type, self.walk ~= nil
  if not self.by_kernel and (WALKED[kind] or COUNTED_OR_WALKED[kind]) then
    walk_on(self)
  end
  if not (was_walking and self.walk) then
    local call = map_value.reading(self.map).call
    call(function(fd)
      self.memory, self.is_estimate = map_memory.of(fd, map_value.description(self.map), self.entries)
    end)
  end
  return not self.walk
end

---@return bs.MapUsage
function Gauge:usage()
  local map = self.map
  local can_fill = WALKED[map.type] or COUNTED_OR_WALKED[map.type] or ONLY_COUNTED[map.type]
  local overwrites = map.type == "ringbuf"
    and bit.band(map_value.description(map).flags, RING_OVERWRITES) ~= 0
  return setmetatable({
    id = map.id,
    name = map.name,
    type = map.type,
    max_entries = map.max_entries,
    entries = self.entries,
    share = self.entries and self.entries / map.max_entries,
    evicts = (map.type:find "^lru_" ~= nil or overwrites) or nil,
    method = self.method,
    age = self.counted_at and wait.now() - self.counted_at,
    reason = can_fill and not self.entries and (self.reason or "it has not been counted yet") or nil,
    memory = self.memory,
    memory_estimate = self.is_estimate or nil,
  }, Usage)
end

---@param map bs.Map
---@return bs.MapGauge
function map_usage.gauge(map)
  return setmetatable({ map = map }, Gauge)
end

---The kernel's counts. Their program is loaded when a map first needs it.
---@class bs.KernelCounts
---@field package counter? core.MapCounter
---@field package refusal? bs.Error
local KernelCounts = {}
KernelCounts.__index = KernelCounts

---@param gauge bs.MapGauge
---@return boolean?
local function may_be_counted(gauge)
  return COUNTED_OR_WALKED[gauge.map.type] or ONLY_COUNTED[gauge.map.type]
end

---@param gauges bs.MapGauge[]
function KernelCounts:load_for(gauges)
  if not (self.counter or self.refusal) and lists.filter(gauges, may_be_counted)[1] then
    self.counter, self.refusal = errors.try(core.open_counter)
  end
end

---@param gauges bs.MapGauge[]
function KernelCounts:update(gauges)
  self:load_for(gauges)
  gauges = lists.filter(gauges, may_be_counted)
  local now, counts = wait.now(), gauges[1] and self.counter and self.counter:read() or {}
  for _, gauge in ipairs(gauges) do
    gauge.by_kernel = counts[gauge.map.id] ~= nil
    if gauge.by_kernel then
      set_count(gauge, counts[gauge.map.id], "kernel", now)
    elseif self.refusal and ONLY_COUNTED[gauge.map.type] then
      gauge.reason = self.refusal.message
    end
  end
end

function KernelCounts:close()
  if self.counter then
    self.counter:close()
  end
  self.counter, self.refusal = nil, nil
end

---@return bs.KernelCounts
function map_usage.kernel_counts()
  return setmetatable({}, KernelCounts)
end

---@class bs.MapUsages: bs.MapUsage[]
---@field method string
---@field warnings string[]
---@field complete boolean
local Usages = {}

---@param usage bs.MapUsage
---@return string
local function fullness(usage)
  if not usage.share then
    return usage.reason and "?" or "-"
  end
  return text.fullness(usage.share) .. (usage.evicts and " evicts" or "")
end

---@param usage bs.MapUsage
---@return string
local function how_counted(usage)
  if usage.method == "walk" or (usage.age or 0) >= 1 then
    return ("%s, %s ago"):format(usage.method, text.time(usage.age * 1e9))
  end
  return usage.method or "-"
end

function Usages:__tostring()
  local running_maps = require "bpfscript.bpf.running_maps"
  local users = self[1] and running_maps.users()
  local rows = lists.map(self, function(usage)
    return {
      usage.id,
      usage.name ~= "" and usage.name or "-",
      usage.type,
      usage.entries and text.number(usage.entries) or "-",
      text.number(usage.max_entries),
      fullness(usage),
      usage.memory and (usage.memory_estimate and "~" or "") .. text.bytes(usage.memory) or "-",
      how_counted(usage),
      running_maps.names_of(users[usage.id]),
    }
  end)
  local headings =
    { ">ID", "NAME", "TYPE", ">ENTRIES", ">LIMIT", ">FULL", ">MEMORY", "COUNTED BY", "USED BY" }
  return rows[1] and text.table(headings, rows) or "no BPF maps"
end

---@param gauges bs.MapGauge[]
---@return bs.MapUsages
function map_usage.result(gauges)
  local list, methods, warnings = {}, {}, {}
  for index, gauge in ipairs(gauges) do
    list[index] = gauge:usage()
    methods[gauge.method or ""] = true
    warnings[#warnings + 1] = gauge.reason and text.printable(gauge.reason)
  end
  methods[""] = nil
  list.method = next(methods) and table.concat(lists.sorted_keys(methods), "+") or "none"
  list.warnings = lists.unique(warnings)
  list.complete = not lists.filter(list, function(usage)
    return usage.reason
  end)[1]
  return setmetatable(list, Usages)
end

---Counts at once, however long that takes.
---@param maps bs.Map[]
---@return bs.MapUsages  without the maps that are gone
function map_usage.now(maps)
  local gauges, counts = lists.map(maps, map_usage.gauge), map_usage.kernel_counts()
  errors.finally(function()
    counts:update(gauges)
  end, function()
    counts:close()
  end)
  return map_usage.result(lists.filter(gauges, function(gauge)
    return errors.catch("not_found", function()
      repeat
      until gauge:step()
      return true
    end)
  end))
end

---@param given? bs.MapSelector
---@param options? { required: boolean }
---@return bs.MapUsages
function map_usage.list(given, options)
  options = check.options(options, { required = "boolean" }, "bs.map_usage")
  local running_maps = require "bpfscript.bpf.running_maps"
  local list = map_usage.now(running_maps.list(given, options))
  local users = list[1] and running_maps.users()
  for _, usage in ipairs(list) do
    usage.programs = lists.map(users[usage.id] or {}, function(program)
      return program.id
    end)
  end
  return list
end

return map_usage
