-- Finds the leader of an event's shared counter, or becomes it.

local core = require "bpfscript.core.shared"
local cpus = require "bpfscript.system.cpus"
local errors = require "bpfscript.util.errors"
local lists = require "bpfscript.util.lists"

local leaders = {}

---@class bs.Leader: core.Leader
---@field counted bs.Event  what its counters are opened with
---@field unlisted? boolean  the registry has no room for it

local can_read_times

---@return boolean  the kernel lets BPF read a counter's enabled and running times
function leaders.can_read_times()
  if can_read_times == nil then
    can_read_times = core.can_read_times()
  end
  return can_read_times
end

---@return integer
function leaders.slots()
  local possible = cpus.possible()
  return possible[#possible] + 1
end

---@param event bs.Event
---@return boolean  its modifiers say whether guests count
local function minds_guests(event)
  return event.modifiers:find "[GH]" ~= nil
end

---perf leaves guests out of `cycles` and not out of `cycles:b`. To have one counter for both, ours leave guests
---out unless told otherwise, and are listed under both keys. So a key that lets guests in says the truth only
---if its leader has no other.
---@param entries core.RegistryEntry[]
---@param key core.RegistryKey
---@param strict boolean
---@return core.RegistryEntry?
local function choose(entries, key, strict)
  local found = {}
  for _, entry in ipairs(entries) do
    if entry.meaning == key.meaning then
      found[entry.exclude_guest] = entry
    end
  end
  local exact, other = found[key.exclude_guest], found[not key.exclude_guest]
  if not strict then
    return exact or other
  end
  local is_second_key = exact and other and other.link == exact.link and not key.exclude_guest
  if not is_second_key then
    return exact
  end
end

---@param counted bs.Event
---@return core.Leader  with a counter on every CPU, so that it serves wider sessions than this one
local function lead(counted)
  local where = cpus.within(cpus.online(), counted.cpus)
  local leader = core.lead(leaders.slots(), leaders.can_read_times())
  for _, cpu in ipairs(where) do
    errors.closing_on_failure(leader.hold, leader.hold.install, leader.hold, counted, cpu)
  end
  return leader
end

---@param registry bs.Registry
---@param entries core.RegistryEntry[]
---@param key core.RegistryKey
---@param leader core.Leader
local function enter(registry, entries, key, leader)
  local entry = key --[[@as core.RegistryEntry]]
  entry.link, entry.difference = leader.link, leader.difference
  table.insert(entries, entry)
  registry.map:set(entry.bytes, entry)
end

---Needs the registry's lock. Raises "unsupported" if the event cannot be counted here.
---@param registry bs.Registry
---@param entries core.RegistryEntry[]  the live ones, which this keeps up to date
---@param event bs.Event
---@return bs.Leader
function leaders.join(registry, entries, event)
  local strict, counted = minds_guests(event), lists.copy(event)
  counted.exclude_guest = not strict or event.exclude_guest
  local key = registry.map:key(counted, counted.exclude_guest)
  local entry = choose(entries, key, strict)
  local adopted = entry and core.adopt(entry)
  local leader = (adopted or lead(counted)) --[[@as bs.Leader]]
  leader.counted = counted
  if entry and adopted then
    counted.exclude_guest = entry.exclude_guest
  elseif #entries >= registry.capacity then
    leader.unlisted = true
  else
    errors.closing_on_failure(leader.hold, function()
      enter(registry, entries, key, leader)
      -- A second key must not take the room that perf needs for its own.
      if not strict and #entries < registry.capacity / 2 then
        enter(registry, entries, registry.map:key(counted, false), leader)
      end
    end)
  end
  return leader
end

return leaders
