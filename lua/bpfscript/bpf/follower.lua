-- Keeps up with what a selector selects, as programs are loaded, attached and replaced.

local core = require "bpfscript.core.programs"
local errors = require "bpfscript.util.errors"
local lists = require "bpfscript.util.lists"
local selector = require "bpfscript.bpf.selector"
local wait = require "bpfscript.system.wait"

local follower = {}

-- Asking whether anything was loaded takes one system call. Asking a device, a process or a pin takes more.
local LOOK_SECONDS, MOST_TIME_ON_PLACES = 0.2, 0.002
-- Ids start over after 2^31 loads, which only a look at all of them shows.
local CENSUS_SECONDS = 10
-- Loading and attaching are one step if they are no further apart than this.
local FRESH_SECONDS = 5

---What a measurement loads for itself.
local OURS = lists.set {
  "bpfscript_empty",
  "bpfscript_empty_timers",
  "bpfscript_empty_xdp",
  "bpfscript_entry",
  "bpfscript_exit",
  "bpfscript_link",
  "bpfscript_outer",
  "bpfscript_refs",
  "bpfscript_timer_entry",
  "bpfscript_timer_exit",
  "bpfscript_work_entry",
  "bpfscript_work_exit",
}

---@class bs.SelectionChange
---@field added bs.Program[]  bare of attachments
---@field removed integer[]  those that have left their device
---@field unmatched? bs.SelectorTerm  after the first look, a term that selects nothing
---@field placed? boolean  some were added for where they are, which they may soon leave
---@field loads boolean  some program was loaded, selected or not

---@class bs.Follower
---@field due number  when to look again
---@field failure? bs.Error  of the latest look at a pin, process or device
---@field package terms bs.SelectorTerm[]
---@field package by table<"program"|"device"|"holder", bs.SelectorTerm[]>  the terms, by what they ask
---@field package selected table<integer, "device"|"program"|"holder">  and what keeps each so
---@field package loaded table<integer, { after: number, before: number }>  every program, and when it came
---@field package newest integer
---@field package looked number
---@field package places_due number
---@field package places_cost number  of the latest look at them, in seconds
---@field package census_due number
local Follower = {}
Follower.__index = Follower

---@param self bs.Follower
---@param program bs.Program
---@return boolean  it is one of ours, and was not asked for by its id
local function is_hidden(self, program)
  return OURS[program.name]
    and not lists.filter(self.terms, function(term)
      return term.id == program.id
    end)[1]
end

---@param self bs.Follower
---@param now number
---@return integer[]
local function new_ids(self, now)
  local census, known = now >= self.census_due, self.loaded
  local ids = core.ids(not census and self.newest or nil)
  local fresh = lists.filter(ids, function(id)
    return not known[id]
  end)
  if census then
    self.loaded, self.census_due = {}, now + CENSUS_SECONDS
  end
  local meanwhile = { after = self.looked, before = now }
  for _, id in ipairs(ids) do
    self.loaded[id] = known[id] or meanwhile
  end
  for id in pairs(census and self.selected or {}) do
    self.selected[id] = self.loaded[id] and self.selected[id]
  end
  self.newest, self.looked = fresh[#fresh] or self.newest, now
  return fresh
end

---@param self bs.Follower
---@param kind "program"|"device"|"holder"
---@param change bs.SelectionChange
---@param among? integer[]
---@return table<integer, boolean> ids
local function resolve(self, kind, change, among)
  local ids, found, unmatched = {}, selector.resolve(self.by[kind], among)
  change.unmatched = change.unmatched or unmatched
  for _, program in ipairs(found) do
    local before = self.selected[program.id]
    if not is_hidden(self, program) then
      change.added[#change.added + 1] = not before and program or nil
      ids[program.id], self.selected[program.id] = true, before ~= "device" and before or kind
    end
  end
  return ids
end

---A program stays selected when its pin or its process goes, since it usually runs on. One that has left its
---device may run elsewhere, and those runs are not the device's.
---@param self bs.Follower
---@param change bs.SelectionChange
local function look_at_places(self, change)
  local started, before = os.clock(), #change.added
  resolve(self, "holder", change)
  local on_device = resolve(self, "device", change)
  change.placed = #change.added > before
  for _, id in ipairs(lists.sorted_keys(self.selected)) do
    if self.selected[id] == "device" and not on_device[id] then
      change.removed[#change.removed + 1], self.selected[id] = id, nil
    end
  end
  -- One dear look, as when the kernel's BTF is first read, does not put off the next.
  local cost = os.clock() - started
  self.places_due = wait.now() + math.min(cost, self.places_cost) / MOST_TIME_ON_PLACES
  self.places_cost = cost
end

---Each burst loads probes of its own, which are no news.
---@param ids integer[]
---@return boolean
local function any_is_foreign(ids)
  for _, id in ipairs(ids) do
    local program = core.describe({ id })[1]
    if program and not OURS[program.name] then
      return true
    end
  end
  return false
end

---@param thorough? boolean  asks the places too, whether or not that is due
---@return bs.SelectionChange
function Follower:look(thorough)
  local now, first = wait.now(), self.looked == -math.huge
  local fresh = new_ids(self, now)
  local change = { added = {}, removed = {}, loads = not first and any_is_foreign(fresh) }
  if change.loads or first then
    resolve(self, "program", change, not first and fresh or nil)
  end
  if (self.by.device[1] or self.by.holder[1]) and (thorough or now >= self.places_due) then
    -- What was found before is still worth measuring, whatever has become of its pin or device.
    local _, failure = errors.try(look_at_places, self, change)
    self.failure = failure and first and error(failure) or failure
  end
  table.sort(change.added, function(one, other)
    return one.id < other.id
  end)
  self.due = wait.next_tick(LOOK_SECONDS)
  return change
end

---@param id integer
---@return number?  a time before its load, if that was a moment ago
function Follower:loaded_since(id)
  local load = self.loaded[id] or { after = self.looked, before = self.looked }
  return self.looked - load.before < FRESH_SECONDS and load.after or nil
end

---The first look adds all that is selected.
---@param terms bs.SelectorTerm[]
---@return bs.Follower
function follower.new(terms)
  local by = { program = {}, device = {}, holder = {} }
  for _, term in ipairs(terms) do
    table.insert(by[term.dev and "device" or (term.pid or term.pinned) and "holder" or "program"], term)
  end
  local self = { terms = terms, by = by, selected = {}, loaded = {}, newest = 0, looked = -math.huge }
  self.due, self.places_due, self.places_cost, self.census_due = 0, 0, 0, 0
  return setmetatable(self, Follower)
end

return follower
