-- The subjects of one session: one for each program that has been selected, and for each callback that has run.

local core = require "bpfscript.core.programs"
local lists = require "bpfscript.util.lists"
local program_totals = require "bpfscript.measure.programs.program_totals"
local programs = require "bpfscript.bpf.programs"
local sums = require "bpfscript.util.sums"
local wait = require "bpfscript.system.wait"

local subject_list = {}

local MOST_ENDED = 100
-- A program is found as it is loaded, which is before it is attached. It is taken to be attached after this long.
local ATTACHING_SECONDS = 0.5
-- Finding attachments can take a walk of every cgroup or process.
local MOST_TIME_LOCATING = 0.005

---@class bs.SubjectList
---@field list bs.Subject[]
---@field package func? string
---@field package has_extensions? boolean  an freplace program has been selected
---@field package by_id table<integer, bs.Subject>  of programs, not of callbacks
---@field package to_locate table<bs.Subject, { since: number, located: boolean? }>
---@field package locate_due number
local SubjectList = {}
SubjectList.__index = SubjectList

---libxdp loads a new dispatcher for each change, and moves the freplace programs to it.
---@param self bs.SubjectList
local function locate_extensions_again(self)
  for _, subject in pairs(self.by_id) do
    if not subject.ended and (subject.program.type == "ext" or subject.program.extensions[1]) then
      self.to_locate[subject] = { since = wait.now() }
    end
  end
end

---@param change bs.SelectionChange
---@return bs.Subject[] added
---@return bs.Subject[] removed  which have ended
function SubjectList:apply(change)
  local added = lists.map(change.added, function(program)
    local subject = self.by_id[program.id]
    if not subject then
      subject = program_totals.new_subject(programs.unplaced(program))
      self.by_id[program.id] = subject
      table.insert(self.list, subject)
    end
    self.has_extensions = self.has_extensions or program.type == "ext"
    subject.func = self.func
    subject.ended = nil
    self.to_locate[subject] = { since = wait.now() }
    return subject
  end)
  local removed = {}
  if change.removed[1] then
    local gone = lists.set(change.removed)
    for _, subject in ipairs(self.list) do
      if gone[subject.program.id] and not subject.ended then
        subject.ended = true
        table.insert(removed, subject)
      end
    end
  end
  if change.loads then
    locate_extensions_again(self)
  end
  return added, removed
end

---@param parent bs.Subject
---@param name string
---@return bs.Subject  which follows its program's in the list
function SubjectList:of_callback(parent, name)
  local last = 0
  for index, subject in ipairs(self.list) do
    if subject.parent == parent and subject.func == name then
      subject.ended = nil
      return subject
    elseif subject == parent or subject.parent == parent then
      last = index
    end
  end
  local subject = program_totals.new_subject(parent.program)
  subject.parent, subject.func = parent, name
  parent.has_callbacks = true
  table.insert(self.list, last + 1, subject)
  return subject
end

---Results hold on to the descriptions that they were given, so a subject gets a new one.
---@param self bs.SubjectList
---@param wanted bs.Subject[]
local function locate(self, wanted)
  local started, now = os.clock(), wait.now()
  local ids, hosts = {}, {}
  for _, subject in ipairs(wanted) do
    if now - self.to_locate[subject].since < ATTACHING_SECONDS then
      self.to_locate[subject].located = true
    else
      self.to_locate[subject] = nil
    end
    if not subject.ended then
      table.insert(ids, subject.program.id)
    end
  end
  for _, program in ipairs(programs.locate(core.describe(ids), nil, true)) do
    self.by_id[program.id].program = program
    for _, id in ipairs(program.extends) do
      if self.by_id[id] and not lists.set(ids)[id] then
        table.insert(hosts, id)
      end
    end
  end
  for _, program in ipairs(programs.locate(core.describe(lists.unique(hosts)), nil, true)) do
    self.by_id[program.id].program = program
  end
  for _, subject in ipairs(self.list) do
    if subject.parent then
      subject.program = subject.parent.program
    end
  end
  self.locate_due = now + (os.clock() - started) / MOST_TIME_LOCATING
end

---For a result. Whatever it costs, no program is left without its attachments.
function SubjectList:locate_new()
  if not next(self.to_locate) then
    return
  end
  local affordable = wait.now() >= self.locate_due
  local wanted = lists.filter(self.list, function(subject)
    return self.to_locate[subject] and (affordable or not self.to_locate[subject].located)
  end)
  if wanted[1] then
    locate(self, wanted)
  end
end

function SubjectList:locate_when_due()
  if wait.now() >= self.locate_due then
    self:locate_new()
  end
end

---An freplace program's time is part of its holder's, and so is the cost of the probes on it.
function SubjectList:charge_holders()
  for _, subject in pairs(self.has_extensions and self.by_id or {}) do
    if subject.program.type == "ext" then
      local holder
      for _, id in ipairs(subject.program.extends) do
        if self.by_id[id] and not self.by_id[id].ended then
          holder = self.by_id[id]
        end
      end
      if holder and subject.probes_cost then
        holder:record { inner = subject.probes_cost }
      end
      subject.probes_cost = nil
      if holder then
        subject.nested = 1
      elseif not subject.ended then
        subject.nested = nil
      end
    end
  end
end

---@return bs.Subject[]  those that have not run since the last call
function SubjectList:take_idle()
  return lists.filter(self.list, function(subject)
    local idle = not subject.active and not subject.ended
    subject.active = false
    return idle
  end)
end

---@param self bs.SubjectList
---@param dropped table<bs.Subject, any>
local function drop(self, dropped)
  self.list = lists.filter(self.list, function(subject)
    return not dropped[subject]
  end)
  for subject in pairs(dropped) do
    self.to_locate[subject] = nil
    if not subject.parent then
      self.by_id[subject.program.id] = nil
    end
  end
end

---@param subject bs.Subject
---@return boolean?
local function has_ended(subject)
  return subject.ended
end

---Keeps memory flat under endless reloads: old subjects of one name become one.
function SubjectList:merge_ended()
  local ended = lists.filter(self.list, has_ended)
  local first_of, merged = {}, {}
  for index = 1, #ended - MOST_ENDED do
    local subject = ended[index]
    local key = table.concat({ subject.program.name, subject.program.attach, subject.func }, "\0")
    local first = first_of[key]
    if first then
      first.news = sums.add(first:take(), subject:take())
      subject.merged_into = first
      merged[subject] = true
    else
      first_of[key] = subject
    end
  end
  if next(merged) then
    drop(self, merged)
  end
end

function SubjectList:forget_ended()
  local ended = lists.set(lists.filter(self.list, has_ended))
  for subject in pairs(ended) do
    subject.forgotten = true
  end
  drop(self, ended)
end

---@alias bs.TotalsBySubject table<bs.Subject, bs.ProgramTotals>

---@return bs.TotalsBySubject  what was recorded since the last call
function SubjectList:take()
  local news = {}
  for _, subject in ipairs(self.list) do
    if subject.news then
      news[subject] = subject:take()
    end
  end
  return news
end

---@param subject bs.Subject
---@return bs.Subject  which is itself unless it was merged
local function last_merged_into(subject)
  return subject.merged_into and last_merged_into(subject.merged_into) or subject
end

---Does to a session's totals what `merge_ended` and `forget_ended` have done to the subjects.
---@param totals bs.TotalsBySubject
function subject_list.trim(totals)
  local moved = {}
  for subject, own in pairs(totals) do
    if subject.merged_into or subject.forgotten then
      totals[subject] = nil
      local last = last_merged_into(subject)
      if not last.forgotten then
        moved[last] = sums.add(moved[last] or {}, own)
      end
    end
  end
  sums.add(totals, moved)
end

---@param func? string  the function to measure in each program
---@param selected bs.Program[]  bare of attachments
---@return bs.SubjectList
function subject_list.new(func, selected)
  local self =
    setmetatable({ list = {}, func = func, by_id = {}, to_locate = {}, locate_due = 0 }, SubjectList)
  self:apply { added = selected, removed = {}, loads = false }
  programs.locate(selected)
  self.to_locate = {}
  return self
end

return subject_list
