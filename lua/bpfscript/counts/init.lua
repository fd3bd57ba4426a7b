-- The Counts value, which a counter session returns, and its rows.

local check = require "bpfscript.util.check"
local errors = require "bpfscript.util.errors"
local lists = require "bpfscript.util.lists"
local losses = require "bpfscript.util.losses"
local text = require "bpfscript.util.text"

local counts = {}

---One event, about one thing. A row that was not counted has no value, so that it is never taken for 0.
---@class bs.CountRow
---@field event string  its label
---@field generic? string  see bs.Event
---@field modifiers? string
---@field pmu? string  where the row is about one
---@field status "counted"|"not counted"|"not supported"
---@field reason? string  why it was not
---@field value? number  the count, made up for the time that it did not run; clocks are in nanoseconds
---@field unit string  of `value * scale`, which is what perf prints
---@field scale number
---@field enabled number  nanoseconds
---@field running number  nanoseconds; less than `enabled` when the counter was multiplexed
---@field method string
---@field cgroup? string
---@field cgroup_id? integer  the inode of its folder
---@field cpu? integer
---@field socket? integer
---@field die? integer
---@field core? integer
---@field cluster? integer
---@field cache? integer  the first CPU that shares it
---@field cache_level? integer
---@field node? integer
---@field cpu_count? integer  how many CPUs a row by core, cluster, cache, die, socket or node covers
---@field pid? integer
---@field tid? integer
---@field comm? string
---@field variance? number  of a mean: its standard error as a share of it
---@field program? table
---@field func? string
---@field retval? string
---@field point? string  the name of a probe point
---@field key? string  its `keys` as text, or who pays for a program's runs
---@field keys? any[]  the values of `by`; false where one is unknown
---@field share? number  of a payer: its part of the values of all the program's payers
---@field is_value? boolean  it sums the expression `value`, whose text is its `event`
---@field runs? number
---@field per_run? number
---@field raw_per_run? number
---@field hook_per_run? number  what the hook that runs a program adds to each run
---@field hook_per_run_max? number  where its hooks differ in cost: that of the dearest, the other being the least
---@field hook_shared? integer  how many programs that cost is divided among, if several
---@field hook_reason? string  why the cost of its hook is not known
---@field lost? number
---@field gap? boolean  runs may have been missed, and not counted as lost
---@field estimate? boolean  scaled up from bursts or samples
---@field nested? number  the part of `value` that is in another row's too
---@field warning? string  why `value` lacks an amount that is not known
---@field parts? integer  in a sum, how many results counted it
---@field squares? number  not public; in a sum, the squared distances of those parts from their mean
local Row = {}
Row.__index = Row

---@class bs.CountsFields
---@field rows bs.CountRow[]
---@field seconds number  how long the session ran
---@field method string
---@field lost? number
---@field notes? string[]  what a reader should know, such as a cgroup that was removed
---@field warnings? string[]  the notes that say that counts are incomplete
---@field runs? number  of BPF programs or probe points
---@field idle? bs.Program[]  those that have no rows because they did not run
---@field removed? string[]  the cgroups that no longer exist
---@field repeats? integer  how many results this is the mean of
---@field variance? number  of `seconds`, in a mean
---@field parts? integer  how many results this is the sum of
---@field squares? number  not public; as in a row, of `seconds`

---@class bs.Counts: bs.CountsFields
---@field counts table<string, number>  by event, summed over rows with nested parts once; absent if no row was counted
---@field lost number
---@field notes string[]
---@field warnings string[]
---@field complete boolean
---@operator add(bs.Counts): bs.Counts
local Counts = {}
Counts.__index = Counts

---@return string?  its thread, CPU or group of CPUs, as perf writes it
function Row:place()
  check.self(self, Row, "row")
  if self.tid then
    return ("%s-%d"):format(self.comm, self.tid)
  elseif self.cpu then
    return "CPU" .. self.cpu
  elseif not self.socket then
    return self.node and "N" .. self.node
  end
  local place = "S" .. self.socket
  if self.die then
    place = place .. "-D" .. self.die
  end
  if self.core then
    return place .. "-C" .. self.core
  elseif self.cluster then
    return place .. "-CLS" .. self.cluster
  elseif self.cache then
    return ("%s-L%d-ID%d"):format(place, self.cache_level, self.cache)
  end
  return place
end

---@param row bs.CountRow  about a point
---@return string  which tells apart the keys that print alike, such as "a, b" with "c" and "a" with "b, c"
local function keys_of(row)
  local words = { row.key }
  for _, key in ipairs(row.keys or {}) do
    table.insert(words, type(key) == "string" and #key or type(key))
  end
  return table.concat(words, "\0")
end

---@return string  a key that is the same for all rows about the same thing
function Row:subject()
  check.self(self, Row, "row")
  local place = self.tid or self:place()
  if self.point then
    return ("%s\0%s\0%s\0%s"):format(self.point, self.cgroup or "", place or "", keys_of(self))
  end
  local program = self.program and self.program.id or ""
  -- A thread can take the name that an interrupt has.
  local payer = self.key and ((self.comm or self.pid) and "thread " or " ") .. self.key
  return ("%s\0%s\0%s\0%s\0%s"):format(
    place or "",
    self.cgroup or "",
    program,
    self.func or "",
    self.retval or payer or ""
  )
end

---@return string  the value in its unit, for people
function Row:amount()
  check.self(self, Row, "row")
  if not self.value then
    return ("<%s>"):format(self.status)
  end
  local scale = self.scale or 1
  return text.number(self.value * scale, scale % 1 == 0 and 0 or 2)
end

---@param ... bs.Counts
---@return bs.Counts  the sum
function Counts:merge(...)
  local all = { self, ... }
  for index = 1, select("#", ...) + 1 do
    if getmetatable(all[index]) ~= Counts then
      errors.misuse("merge: expected counts, got %s", type(all[index]))
    end
  end
  return require("bpfscript.counts.arithmetic").sum(all)
end

Counts.__add = Counts.merge

---@return bs.Counts  the mean of the results that this is the sum of
function Counts:mean()
  check.self(self, Counts, "result of bs.counters")
  if not self.parts then
    return self
  end
  return require("bpfscript.counts.arithmetic").mean(self)
end

---@return bs.Counts  the same figures, which a later sum takes for one part
function Counts:as_one()
  check.self(self, Counts, "result of bs.counters")
  if not self.parts then
    return self
  end
  return require("bpfscript.counts.arithmetic").as_one(self)
end

---@return bs.Counts  with the rows of all programs added up
function Counts:sum_programs()
  check.self(self, Counts, "result of bs.counters")
  return require("bpfscript.counts.arithmetic").sum_programs(self)
end

---@param row bs.CountRow
---@return boolean
local function is_of_payer(row)
  return row.key ~= nil and not row.point
end

---@return bs.Counts  with the largest points, keys and payers first
function Counts:ranked()
  check.self(self, Counts, "result of bs.counters")
  if not (self.rows[1] and self.rows[1].point or lists.filter(self.rows, is_of_payer)[1]) then
    return self
  end
  local copy = lists.copy(self)
  copy.rows = require("bpfscript.counts.ranking").of(self.rows)
  return setmetatable(copy, Counts)
end

---@return table<bs.CountRow, bs.Ratio>
function Counts:ratios()
  check.self(self, Counts, "result of bs.counters")
  return require("bpfscript.counts.ratios").of(self)
end

function Counts:__tostring()
  return require("bpfscript.counts.text_table").of(self)
end

---@param rows bs.CountRow[]  of payers
local function add_shares(rows)
  local function whole_of(row)
    return ("%s\0%s\0%s"):format(row.program and row.program.id, row.func, row.event)
  end
  local wholes = {}
  for _, row in ipairs(rows) do
    wholes[whole_of(row)] = (wholes[whole_of(row)] or 0) + (row.value or 0)
  end
  for _, row in ipairs(rows) do
    local whole = wholes[whole_of(row)]
    row.share = row.value and whole > 0 and row.value / whole or nil
  end
end

---@param fields bs.CountsFields  becomes the result
---@return bs.Counts
function counts.new(fields)
  local self = setmetatable(fields, Counts) --[[@as bs.Counts]]
  self.lost = self.lost or 0
  self.notes = self.notes or {}
  self.warnings = self.warnings or {}
  self.complete = losses.is_complete(self)
  self.counts = {}
  for _, row in ipairs(self.rows) do
    setmetatable(row, Row)
    if row.value then
      self.counts[row.event] = (self.counts[row.event] or 0) + row.value - (row.nested or 0)
    end
  end
  add_shares(lists.filter(self.rows, is_of_payer))
  return self
end

return counts
