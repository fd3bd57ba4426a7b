-- Makes events of a trace's records, whose layout is in bpf/point_records.h. The code is straight, so that LuaJIT
-- compiles it into the script's loop.

local core = require "bpfscript.core.point_probes"
local integers = require "bpfscript.util.integers"

local decoder = {}

local band, byte, find, sub = bit.band, string.byte, string.find, string.sub
local from_halves, read_16, read_32 = integers.from_halves, integers.read_16, integers.read_32

local TIME, PID, TID, COMM, POINT, CPU, UNKNOWN, UNFINISHED, STACK, VALUES =
  0, 8, 12, 16, 32, 36, 38, 42, 44, 48
local WORD = 8

---@param field bs.TraceField
---@param position integer  among the record's values
---@param probes bs.PointProbes
---@return bs.ValueReader  which is given the start of the record
local function field_reader(field, position, probes)
  local place, mask, is_signed = VALUES + (position - 1) * WORD, 2 ^ (position - 1), field.type == "signed"
  local function read(bytes, at)
    return from_halves(read_32(bytes, at + place + 4), read_32(bytes, at + place), is_signed)
  end
  if field.type == "cgroup" or probes.values:is_literal(field.step) then
    function read(bytes, at)
      return probes.values:of(field.step, sub(bytes, at + place + 1, at + place + WORD), {})
    end
  elseif field.type == "text" then
    function read(bytes, at)
      local start = at + read_16(bytes, at + place)
      return sub(bytes, start + 1, start + read_16(bytes, at + place + 4))
    end
  end
  return function(bytes, at)
    if band(read_16(bytes, at + UNKNOWN), mask) == 0 then
      return (read(bytes, at))
    end
  end
end

-- A constructor with constant keys is what LuaJIT makes a table from fastest. Names enter it only as quoted strings.
local MAKER = [[
local readers = ...
return function(bytes, at, time, point, comm, pid, tid, cpu)
  return { time = time, point = point, comm = comm, pid = pid, tid = tid, cpu = cpu, %s }
end]]

---@param fields bs.TraceField[]
---@param layout bs.RecordLayout
---@return function
local function event_maker(fields, layout)
  local readers, items = {}, {}
  for index, field in ipairs(fields) do
    readers[index] = field_reader(field, layout.positions[field.step], layout.probes)
    items[index] = ("[%q] = (readers[%d](bytes, at))"):format(field.name, index)
  end
  return assert(load(MAKER:format(table.concat(items, ", ")), "@bpfscript/event", "t", {}))(readers)
end

---@class bs.RecordLayout
---@field points bs.ResolvedPoint[]
---@field fields bs.TraceField[][]  by point
---@field positions table<integer, integer>  of each step's value in a record
---@field probes bs.PointProbes
---@field stack_of? fun(id: integer): bs.Frame[]

---@param layout bs.RecordLayout
---@return bs.EventDecoder
function decoder.new(layout)
  local names, makers, made, stack_of = {}, {}, {}, layout.stack_of
  for number, fields in ipairs(layout.fields) do
    made[fields] = made[fields] or event_maker(fields, layout)
    names[number], makers[number] = layout.points[number].name, made[fields]
  end
  local clock_offset, latest = core.clock_offset(), { time = 0 }

  return function(bytes, at)
    -- Two CPUs can read the clock in one order and enter the ring in the other. The later reading is then a
    -- moment inside both probes.
    local nanoseconds = read_32(bytes, at + TIME) + read_32(bytes, at + TIME + 4) * 2 ^ 32
    local time = math.max((nanoseconds + clock_offset) / 1e9, latest.time)
    latest.time = time
    local comm = sub(bytes, at + COMM + 1, find(bytes, "\0", at + COMM + 1, true) - 1)
    local number = read_32(bytes, at + POINT) + 1
    local pid, tid, cpu = read_32(bytes, at + PID), read_32(bytes, at + TID), read_16(bytes, at + CPU)
    local event = makers[number](bytes, at, time, names[number], comm, pid, tid, cpu)
    if byte(bytes, at + UNFINISHED + 1) ~= 0 then
      event.unfinished = true
    end
    if stack_of then
      event.stack = stack_of(read_32(bytes, at + STACK))
    end
    return event
  end
end

return decoder
