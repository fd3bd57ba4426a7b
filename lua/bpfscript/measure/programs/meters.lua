-- The meters of one session: one for each program that has been selected, and for each callback that has run.

local core = require "bpfscript.core.programs"
local lists = require "bpfscript.util.lists"
local programs = require "bpfscript.bpf.programs"
local tally = require "bpfscript.measure.programs.program_totals"
local wait = require "bpfscript.system.wait"

local meters = {}

local MOST_ENDED = 100
-- A program is found as it is loaded, which is before it is attached. Its place is final after this long.
local SETTLING_SECONDS = 0.5
-- Finding places can take a walk of every cgroup or process.
local MOST_TIME_LOCATING = 0.005

---@class bs.Meters
---@field list bs.Meter[]
---@field package func? string
---@field package by_id table<integer, bs.Meter>  of programs, not of callbacks
---@field package unsettled table<bs.Meter, { since: number, located: boolean? }>
---@field package locate_due number
local Meters = {}
Meters.__index = Meters

---libxdp loads a new dispatcher for each change, and moves the freplace programs to it.
---@param self bs.Meters
local function unsettle_extensions(self)
  for _, meter in pairs(self.by_id) do
    if not meter.ended and (meter.program.type == "ext" or meter.program.extensions[1]) then
      self.unsettled[meter] = { since = wait.now() }
    end
  end
end

---@param change bs.SelectionChange
---@return bs.Meter[] added
---@return bs.Meter[] removed  which have ended
function Meters:apply(change)
  local added = lists.map(change.added, function(program)
    local meter = self.by_id[program.id]
    if not meter then
      meter = tally.meter(programs.unplaced(program))
      self.by_id[program.id], self.list[#self.list + 1] = meter, meter
    end
    meter.func, meter.ended, self.unsettled[meter] = self.func, nil, { since = wait.now() }
    return meter
  end)
  local gone = lists.set(change.removed)
  local removed = lists.filter(change.removed[1] and self.list or {}, function(meter)
    return gone[meter.program.id] and not meter.ended
  end)
  for _, meter in ipairs(removed) do
    meter.ended = true
  end
  if change.loads then
    unsettle_extensions(self)
  end
  return added, removed
end

---@param parent bs.Meter
---@param name string
---@return bs.Meter  which follows its program's in the list
function Meters:of_callback(parent, name)
  local last = 0
  for index, meter in ipairs(self.list) do
    if meter.parent == parent and meter.func == name then
      meter.ended = nil
      return meter
    end
    last = (meter == parent or meter.parent == parent) and index or last
  end
  local meter = tally.meter(parent.program)
  meter.parent, meter.func, parent.has_callbacks = parent, name, true
  for _, which in ipairs { "total", "pending" } do
    meter[which].seconds, meter[which].watched = parent[which].seconds, parent[which].watched
  end
  table.insert(self.list, last + 1, meter)
  return meter
end

---Results hold on to the descriptions that they were given, so a meter gets a new one.
---@param self bs.Meters
---@param wanted bs.Meter[]
local function locate(self, wanted)
  local started, now, hosts = os.clock(), wait.now(), {}
  local ids = lists.map(wanted, function(meter)
    self.unsettled[meter] = now - self.unsettled[meter].since < SETTLING_SECONDS
        and { since = self.unsettled[meter].since, located = true }
      or nil
    return not meter.ended and meter.program.id or nil
  end)
  for _, program in ipairs(programs.locate(core.describe(ids))) do
    self.by_id[program.id].program = program
    for _, id in ipairs(program.extends) do
      hosts[#hosts + 1] = self.by_id[id] and not lists.set(ids)[id] and id or nil
    end
  end
  for _, program in ipairs(programs.locate(core.describe(lists.unique(hosts)))) do
    self.by_id[program.id].program = program
  end
  for _, meter in ipairs(self.list) do
    meter.program = meter.parent and meter.parent.program or meter.program
  end
  self.locate_due = now + (os.clock() - started) / MOST_TIME_LOCATING
end

---For a result. Whatever it costs, no program is left without a place.
function Meters:locate_new()
  local affordable = wait.now() >= self.locate_due
  local wanted = lists.filter(next(self.unsettled) and self.list or {}, function(meter)
    return self.unsettled[meter] and (affordable or not self.unsettled[meter].located)
  end)
  if wanted[1] then
    locate(self, wanted)
  end
end

function Meters:locate_when_due()
  if wait.now() >= self.locate_due then
    self:locate_new()
  end
end

---An freplace program's time is part of its holder's, and so is the cost of the probes on it.
function Meters:charge_holders()
  for _, meter in pairs(self.by_id) do
    if meter.program.type == "ext" then
      local holder
      for _, id in ipairs(meter.program.extends) do
        holder = self.by_id[id] and not self.by_id[id].ended and self.by_id[id] or holder
      end
      if holder and meter.probes_cost then
        tally.record(holder, { inner = meter.probes_cost })
      end
      meter.nested, meter.probes_cost = holder and 1 or meter.ended and meter.nested or nil, nil
    end
  end
end

---@return bs.Meter[]  those that have not run since the last call
function Meters:take_idle()
  return lists.filter(self.list, function(meter)
    local idle = not meter.active and not meter.ended
    meter.active = false
    return idle
  end)
end

---@param self bs.Meters
---@param dropped table<bs.Meter, any>
local function drop(self, dropped)
  self.list = lists.filter(self.list, function(meter)
    return not dropped[meter]
  end)
  for meter in pairs(dropped) do
    self.unsettled[meter] = nil
    if not meter.parent then
      self.by_id[meter.program.id] = nil
    end
  end
end

---@param meter bs.Meter
---@return boolean?
local function has_ended(meter)
  return meter.ended
end

---Keeps memory flat under endless reloads: old meters of one name are added together.
function Meters:fold_ended()
  local ended, first_of, folded = lists.filter(self.list, has_ended), {}, {}
  for index = 1, #ended - MOST_ENDED do
    local meter = ended[index]
    local key = table.concat({ meter.program.name, meter.program.attach, meter.func }, "\0")
    local first = first_of[key] or meter
    first_of[key] = first
    if first ~= meter then
      tally.add(first.total, meter.total)
      folded[meter] = tally.add(first.pending, meter.pending)
    end
  end
  if next(folded) then
    drop(self, folded)
  end
end

---@return bs.Meter[]
function Meters:in_interval()
  return lists.filter(self.list, function(meter)
    return not meter.ended or meter.pending.seconds > 0 or meter.pending.gap
  end)
end

---@param forget? boolean  the meters that have ended
function Meters:begin_interval(forget)
  for _, meter in ipairs(self.list) do
    meter.pending = tally.new()
  end
  if forget then
    drop(self, lists.set(lists.filter(self.list, has_ended)))
  end
  self:fold_ended()
end

---@param func? string  the function to measure in each program
---@param selected bs.Program[]  bare of attachments
---@return bs.Meters
function meters.new(func, selected)
  local self = setmetatable({ list = {}, func = func, by_id = {}, unsettled = {}, locate_due = 0 }, Meters)
  self:apply { added = selected, removed = {}, loads = false }
  programs.locate(selected)
  self.unsettled = {}
  return self
end

return meters
