-- What the rows of a counter session on probe points are about: a point, with keys, a place or a cgroup.

local core = require "bpfscript.core.point_probes"
local integers = require "bpfscript.util.integers"
local lists = require "bpfscript.util.lists"

local point_subjects = {}

local WORD = 8

---Its fields but the first become those of its rows.
---@class bs.PointSubject
---@field number integer  of its point
---@field key? string
---@field keys? any[]
---@field cgroup? string
---@field cgroup_id? integer
---@field cpu? integer
---@field tid? integer
---@field pid? integer
---@field comm? string

---@class bs.PointSubjectOptions
---@field point_count integer
---@field keys integer[]  the steps of `by`. With cgroups, a cell has one more key
---@field place? "cpu"|"thread"  which those keys stand for
---@field cgroups bs.Cgroup[]
---@field values bs.PointValues

---@class bs.PointSubjects: bs.PointSubjectOptions
---@field package known table<string, bs.PointSubject>  as long as some totals have them
---@field package held table
---@field package around table<integer, bs.Cgroup[]>  by the id of a target: itself, and the targets that it lies in
local Subjects = {}
Subjects.__index = Subjects

---@param cell core.PointKey
---@param position integer
---@return string
local function key_bytes(cell, position)
  return cell.id:sub(position * WORD + 1, (position + 1) * WORD)
end

---@param self bs.PointSubjects
---@param subject bs.PointSubject
---@param cell core.PointCell
local function describe(self, subject, cell)
  if cell.unknown == core.other then
    subject.key, subject.keys = "[other]", {}
    return
  end
  local keys, words = {}, {}
  for position, step in ipairs(self.keys) do
    local is_known = bit.band(cell.unknown, 2 ^ (position - 1)) == 0
    keys[position] = is_known and self.values:of(step, key_bytes(cell, position), cell.texts)
    words[position] = self.values:text(step, keys[position])
  end
  if self.place == "cpu" then
    subject.cpu = keys[1]
  elseif self.place == "thread" then
    subject.tid, subject.pid, subject.comm = unpack(keys)
  else
    subject.keys, subject.key = keys, table.concat(words, ", ")
  end
end

---@param self bs.PointSubjects
---@param cell core.PointKey|core.PointCell
---@param cgroup? bs.Cgroup
---@return bs.PointSubject?
local function subject_of(self, cell, cgroup)
  -- A thread keeps its row when it is renamed.
  local key_count = self.place == "thread" and 1 or #self.keys
  local keys = key_count > 0 and cell.unknown .. cell.id:sub(WORD + 1, (key_count + 1) * WORD) or ""
  local id = ("%d %s %s"):format(cell.point, cgroup and cgroup.name or "", keys)
  local subject = self.known[id]
  if cell.texts and (not subject or self.place == "thread") then
    subject = subject
      or { number = cell.point, cgroup = cgroup and cgroup.name, cgroup_id = cgroup and cgroup.id }
    self.known[id] = subject
    if key_count > 0 then
      describe(self, subject, cell --[[@as core.PointCell]])
    end
  end
  return subject
end

---@param cell core.PointKey|core.PointCell  a cell or a bucket
---@return bs.PointSubject[]  those whose totals it adds to
function Subjects:of(cell)
  if cell.point > self.point_count then
    return {}
  elseif not self.cgroups[1] or cell.unknown == core.other then
    return { subject_of(self, cell) }
  end
  local id = integers.from_bytes(key_bytes(cell, #self.keys + 1))
  return lists.map(self.around[id] or {}, function(cgroup)
    return subject_of(self, cell, cgroup)
  end)
end

---A call's bucket can come one read after its cell, so the subjects of the latest read are kept.
---@param by_subject table<bs.PointSubject, any>
function Subjects:hold(by_subject)
  self.held = lists.copy(by_subject)
end

---@param options bs.PointSubjectOptions
---@return bs.PointSubjects
function point_subjects.new(options)
  local self = setmetatable(options, Subjects) --[[@as bs.PointSubjects]]
  self.known, self.around = setmetatable({}, { __mode = "v" }), {}
  for _, inner in ipairs(self.cgroups) do
    self.around[inner.id] = lists.filter(self.cgroups, function(outer)
      return (inner.path .. "/"):sub(1, #outer.path + 1) == outer.path .. "/"
    end)
  end
  return self
end

return point_subjects
