-- Keeps up with what a selector selects, as programs are loaded, attached and replaced.

local core = require "bpfscript.core.programs"
local errors = require "bpfscript.util.errors"
local lists = require "bpfscript.util.lists"
local selector = require "bpfscript.bpf.selector"
local text = require "bpfscript.util.text"
local wait = require "bpfscript.system.wait"

local follower = {}

-- Asking whether anything was loaded takes one system call. Asking a device, a process or a pin takes more.
local LOOK_SECONDS, MOST_TIME_ON_PLACES = 0.2, 0.002
-- Only a list of all ids shows which programs have gone, and that the ids have started over after 2^31 loads.
-- It is read this long after a load, and this often once the ids are high.
local FULL_LIST_SECONDS, HIGH_ID = 10, 2 ^ 30
-- Loading and attaching are one step if they are no further apart than this.
local FRESH_SECONDS = 5

---What a measurement loads for itself.
local OURS = lists.set {
  "bpfscript_empty",
  "bpfscript_empty_timers",
  "bpfscript_empty_xdp",
  "bpfscript_entry",
  "bpfscript_exit",
  "bpfscript_files",
  "bpfscript_inspect",
  "bpfscript_link",
  "bpfscript_maps",
  "bpfscript_maps_unsummed",
  "bpfscript_outer",
  "bpfscript_payer_exit",
  "bpfscript_refs",
  "bpfscript_runs",
  "bpfscript_timer_entry",
  "bpfscript_timer_exit",
  "bpfscript_work_entry",
  "bpfscript_work_exit",
}

---@class bs.SelectionChange
---@field added bs.Program[]  bare of attachments
---@field removed integer[]  those that have left their device or cgroup
---@field unmatched? bs.SelectorTerm  in the first look, a term that selects nothing
---@field placed? boolean  some were added for where they are, which they may soon leave
---@field loads boolean  some program was loaded, selected or not

---@class bs.Follower
---@field terms bs.SelectorTerm[]
---@field title string  the selector in words
---@field selects_all boolean
---@field due number  when to look again
---@field package failure? bs.Error  of the latest look at a pin, process or device
---@field package hidden table<string, boolean>  the names of programs that only their ids select
---@field package needs_loads boolean
---@field package by table<"program"|"device"|"holder", bs.SelectorTerm[]>  the terms, by what they ask;
---a cgroup counts as a device
---@field package selected table<integer, "device"|"program"|"holder">  and what keeps each so
---@field package loaded table<integer, { after: number, before: number }>  every program, and when it came
---@field package newest integer
---@field package looked number
---@field package places_due number
---@field package places_cost number  of the latest look at them, in seconds
---@field package full_list_due number
local Follower = {}
Follower.__index = Follower

---@param self bs.Follower
---@param program bs.Program
---@return boolean  it is one of ours, and was not asked for by its id
local function is_hidden(self, program)
  return self.hidden[program.name]
    and not lists.filter(self.terms, function(term)
      return term.id == program.id
    end)[1]
end

---@param self bs.Follower
---@param now number
---@return integer[]
local function new_ids(self, now)
  local known = self.loaded
  local is_full_list = now >= self.full_list_due
  local ids = core.ids(is_full_list and 0 or self.newest)
  local fresh = lists.filter(ids, function(id)
    return not known[id]
  end)
  if is_full_list then
    self.loaded = {}
  end
  local meanwhile = { after = self.looked, before = now }
  for _, id in ipairs(ids) do
    self.loaded[id] = known[id] or meanwhile
  end
  self.newest = fresh[#fresh] or self.newest
  if is_full_list then
    self.full_list_due = math.huge
    for id in pairs(self.selected) do
      if not self.loaded[id] then
        self.selected[id] = nil
      end
    end
  end
  if fresh[1] or self.newest > HIGH_ID then
    self.full_list_due = math.min(self.full_list_due, now + FULL_LIST_SECONDS)
  end
  return fresh
end

---@param self bs.Follower
---@param kind "program"|"device"|"holder"
---@param change bs.SelectionChange
---@param among? integer[]
---@return table<integer, boolean> ids
local function resolve(self, kind, change, among)
  local found, unmatched = selector.resolve(self.by[kind], among)
  change.unmatched = change.unmatched or unmatched
  local ids = {}
  for _, program in ipairs(found) do
    if not is_hidden(self, program) then
      local before = self.selected[program.id]
      if not before then
        table.insert(change.added, program)
      end
      if not before or before == "device" then
        self.selected[program.id] = kind
      end
      ids[program.id] = true
    end
  end
  return ids
end

---A program stays selected when its pin or its process goes, since it usually runs on. One that has left its
---device may run elsewhere, and those runs are not the device's.
---@param self bs.Follower
---@param change bs.SelectionChange
local function look_at_places(self, change)
  local started = os.clock()
  local before = #change.added
  resolve(self, "holder", change)
  local on_device = resolve(self, "device", change)
  change.placed = #change.added > before
  for _, id in ipairs(lists.sorted_keys(self.selected)) do
    if self.selected[id] == "device" and not on_device[id] then
      table.insert(change.removed, id)
      self.selected[id] = nil
    end
  end
  -- One slow look, as when the kernel's BTF is first read, does not put off the next.
  local cost = os.clock() - started
  self.places_due = wait.now() + math.min(cost, self.places_cost) / MOST_TIME_ON_PLACES
  self.places_cost = cost
end

---Each burst loads probes of its own, which do not count as loads.
---@param self bs.Follower
---@param ids integer[]
---@return boolean
local function any_is_visible(self, ids)
  for _, id in ipairs(ids) do
    local program = core.describe({ id })[1]
    if program and not self.hidden[program.name] then
      return true
    end
  end
  return false
end

---@param thorough? boolean  asks the places too, whether or not that is due
---@return bs.SelectionChange
function Follower:look(thorough)
  local now = wait.now()
  local first = self.looked == -math.huge
  local fresh = self.needs_loads and new_ids(self, now) or {}
  self.looked = now
  local change = { added = {}, removed = {}, loads = not first and any_is_visible(self, fresh) }
  if first or change.loads then
    resolve(self, "program", change, fresh)
  end
  if (self.by.device[1] or self.by.holder[1]) and (thorough or now >= self.places_due) then
    -- What was found before is still worth measuring, whatever has become of its pin or device.
    local _, failure = errors.try(look_at_places, self, change)
    if failure and first then
      error(failure)
    end
    self.failure = failure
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

---@return integer[]  of the selected programs, in order; some may have been unloaded
function Follower:ids()
  return lists.sorted_keys(self.selected)
end

---@param id integer  of a program that was found to be unloaded
function Follower:forget(id)
  if self.selected[id] ~= "device" then
    self.selected[id] = nil
  end
end

---@return string?
function Follower:warning()
  return self.failure and "the selector cannot be followed: " .. self.failure.message
end

---Raises unless every term selects something now.
---@param given bs.Selector
---@param for_counters? boolean  leaves out the programs that a measurement loads, and reports every other load
---@return bs.Follower
---@return bs.Program[] selected  bare of attachments
function follower.open(given, for_counters)
  local terms = selector.parse(given)
  local by = { program = {}, device = {}, holder = {} }
  local selects_all = false
  for _, term in ipairs(terms) do
    if term.dev or term.cgroup then
      table.insert(by.device, term)
    elseif term.pid or term.pinned then
      table.insert(by.holder, term)
    else
      table.insert(by.program, term)
    end
    selects_all = selects_all or next(term) == nil
  end
  local self = setmetatable({
    terms = terms,
    title = text.printable(table.concat(lists.map(terms, selector.describe), ", ")),
    selects_all = selects_all,
    hidden = for_counters and OURS or {},
    needs_loads = for_counters or by.program[1] ~= nil,
    by = by,
    selected = {},
    loaded = {},
    newest = 0,
    looked = -math.huge,
    places_due = 0,
    places_cost = 0,
    full_list_due = 0,
  }, Follower)
  local first = self:look()
  if first.unmatched then
    error(selector.no_match(first.unmatched))
  end
  return self, first.added
end

return follower
