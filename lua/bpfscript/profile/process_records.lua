-- A profile's processes, and the keys `executable` and `command` that they give to its samples.

local extras = require "bpfscript.profile.extras"
local lists = require "bpfscript.util.lists"

local process_records = {}

---One program that a process has run.
---@class bs.Process
---@field pid integer
---@field parent? integer
---@field started? number  when it was forked, in seconds since 1970; only if that was during the recording
---@field comm? string
---@field executable? string
---@field command? string
---@field host? string

process_records.shape = {
  pid = "number",
  parent = "number?",
  started = "number?",
  comm = "string?",
  executable = "string?",
  command = "string?",
}

local TEXTS = { "comm", "executable", "command" }
-- Each result converts times anew, so those of one fork differ slightly. No pid comes round again this soon.
local SAME_START_SECONDS = 0.1

---@param item { pid: integer?, host: string? }
---@return string
local function id_of(item)
  return ("%s\0%s"):format(item.pid, item.host)
end

---@param a bs.Process
---@param b bs.Process  with the same id
---@return boolean
local function is_same_process(a, b)
  if a.started and b.started then
    return math.abs(a.started - b.started) < SAME_START_SECONDS
  end
  return a.started == b.started
end

---@param fuller bs.Process
---@param other bs.Process  with the same id
---@return boolean  `fuller` says all that `other` does
local function covers(fuller, other)
  for _, field in ipairs(TEXTS) do
    if other[field] and other[field] ~= fuller[field] then
      return false
    end
  end
  return is_same_process(fuller, other)
end

---Each interval lists the processes that live in it, and one that ends during an exec knows only part of that.
---@param records bs.Process[]
---@return bs.Process[]
function process_records.join(records)
  local joined, places = {}, {}
  for _, record in ipairs(records) do
    local own = places[id_of(record)] or {}
    places[id_of(record)] = own
    local place = lists.filter(own, function(index)
      return covers(record, joined[index]) or covers(joined[index], record)
    end)[1]
    if not place then
      table.insert(joined, record)
      table.insert(own, #joined)
    elseif not covers(joined[place], record) then
      joined[place] = record
    end
  end
  return joined
end

---@param profile bs.Profile
---@return bs.Process[]
function process_records.of(profile)
  return extras.of(profile, "process")
end

---A sample has no time, so its name tells which of a process's programs it belongs to.
---@param candidates bs.Process[]  with the sample's id, earliest first
---@param comm string?
---@param field string
---@return string?  nil also if the pid was used twice, and the processes differ in this field
local function value_among(candidates, comm, field)
  local named = lists.filter(candidates, function(process)
    return process.comm == comm
  end)
  candidates = named[1] and named or candidates
  local last = candidates[#candidates]
  for _, process in ipairs(candidates) do
    if process[field] ~= last[field] and not is_same_process(process, last) then
      return nil
    end
  end
  return last and last[field]
end

---@param profile bs.Profile
---@param field "executable"|"command"
---@return fun(sample: bs.Sample): string?
function process_records.reader(profile, field)
  local by_id = {}
  for _, process in ipairs(process_records.of(profile)) do
    by_id[id_of(process)] = by_id[id_of(process)] or {}
    table.insert(by_id[id_of(process)], process)
  end
  return function(sample)
    return value_among(by_id[id_of(sample)] or {}, sample.comm, field)
  end
end

return process_records
