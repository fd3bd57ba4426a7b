-- What a counter session returns: a plain value that outlives it.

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
---@field runs? number
---@field per_run? number
---@field raw_per_run? number
---@field lost? number
---@field nested? number  the part of `value` that is in another row's too

---@class bs.CountsFields
---@field rows bs.CountRow[]
---@field seconds number  how long the session ran
---@field method string
---@field lost? number
---@field notes? string[]  what a reader should know, such as a cgroup that was removed
---@field warnings? string[]  the notes that say that counts are incomplete
---@field runs? number  of BPF programs
---@field removed? string[]  the cgroups that no longer exist
---@field repeats? integer  how many results this is the mean of
---@field variance? number  of `seconds`, in a mean

---@class bs.Counts: bs.CountsFields
---@field counts table<string, number>  by event, summed over rows with nested parts once; absent if no row was counted
---@field lost number
---@field notes string[]
local Counts = {}
Counts.__index = Counts

---@param row bs.CountRow
---@return string?  its thread, CPU or group of CPUs, as perf writes it
function counts.place(row)
  if row.tid then
    return ("%s-%d"):format(row.comm, row.tid)
  elseif row.socket then
    local part = row.core and "-C" .. row.core
      or row.cluster and "-CLS" .. row.cluster
      or row.cache and ("-L%d-ID%d"):format(row.cache_level, row.cache)
    return "S" .. row.socket .. (row.die and "-D" .. row.die or "") .. (part or "")
  end
  return row.cpu and "CPU" .. row.cpu or row.node and "N" .. row.node
end

---@param row bs.CountRow
---@return string  a key that is the same for all rows about the same thing
function counts.subject(row)
  local program = row.program and row.program.id or ""
  return ("%s\0%s\0%s\0%s\0%s"):format(
    row.tid or counts.place(row) or "",
    row.cgroup or "",
    program,
    row.func or "",
    row.retval or ""
  )
end

---@param row bs.CountRow
---@return string  the value for people
function counts.shown(row)
  local scale = row.scale or 1
  return row.value and text.number(row.value * scale, scale % 1 == 0 and 0 or 2)
    or ("<%s>"):format(row.status)
end

---@param cgroup string
---@return string
function counts.removal_note(cgroup)
  return ("cgroup %s was removed; its counts end there"):format(cgroup)
end

---@param row bs.CountRow
---@param ratio bs.Ratio?
---@return string[]
local function cells(row, ratio)
  local about = { row.program and row.program.name or row.cgroup }
  about[#about + 1] = row.func
  about[#about + 1] = row.retval or counts.place(row)
  local remarks = { row.reason or row.per_run and text.number(row.per_run, 1) .. " per run" }
  if ratio and not row.reason then
    local value = text.number(ratio.value, ratio.decimals)
    remarks[#remarks + 1] = ("%s%s %s"):format(value, ratio.percent and "%" or "", ratio.unit)
  end
  if not row.runs and row.value and (row.running or 0) < (row.enabled or 0) then
    remarks[#remarks + 1] = "ran " .. text.percent(row.running / row.enabled)
  end
  local remark = remarks[1] and "# " .. table.concat(remarks, ", ")
  return { counts.shown(row), row.unit or "", row.event, table.concat(about, " "), remark }
end

function Counts:__tostring()
  local facts = { text.time(self.seconds * 1e9), "method " .. self.method }
  facts[#facts + 1] = self.runs and text.plural(self.runs, "run")
  facts[#facts + 1] = self.lost > 0 and text.number(self.lost) .. " lost" or nil
  local ratios = require("bpfscript.counts.ratios").of(self)
  local rows = require("bpfscript.util.lists").map(self.rows, function(row)
    return cells(row, ratios[row])
  end)
  local lines = { rows[1] and text.table({ ">", "", "", "", "" }, rows) }
  lines[#lines + 1] = table.concat(facts, ", ")
  for _, note in ipairs(self.notes) do
    lines[#lines + 1] = "note: " .. text.printable(note)
  end
  return table.concat(lines, "\n")
end

---@param fields bs.CountsFields  becomes the result
---@return bs.Counts
function counts.new(fields)
  local self = setmetatable(fields, Counts) --[[@as bs.Counts]]
  self.counts, self.lost, self.notes = {}, self.lost or 0, self.notes or {}
  for _, row in ipairs(self.rows) do
    if row.value then
      self.counts[row.event] = (self.counts[row.event] or 0) + row.value - (row.nested or 0)
    end
  end
  return self
end

return counts
