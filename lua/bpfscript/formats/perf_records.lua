-- Encodes the records and the header of a perf.data file, little-endian, as perf_event_open(2) and perf lay them out.

local buffer = require "string.buffer"
local text = require "bpfscript.util.text"

local perf_records = {}

local COMM, SAMPLE, MMAP2, KSYMBOL, CGROUP = 3, 9, 10, 17, 19
local HAS_BUILD_ID, BUILD_ID_BYTES = 0x4000, 20
perf_records.KERNEL, perf_records.USER = 1, 2

-- IP, TID, TIME, CALLCHAIN, PERIOD and IDENTIFIER.
local SAMPLE_FIELDS, SAMPLE_CGROUP = 0x10127, 0x200000
local SOFTWARE, ATTRIBUTE_BYTES, HEADER_BYTES, SECTION_BYTES = 1, 128, 104, 16
local HOST_FEATURE, EVENTS_FEATURE = 3, 12
local BPF_SYMBOL, READ_AND_EXECUTE, PRIVATE = 1, 5, 2

-- perf copies names into arrays of these sizes.
local SYMBOL_BYTES, PATH_BYTES = 255, 4000

---@param value number
---@return string
local function u32(value)
  local band, shift = bit.band, bit.rshift
  return string.char(
    band(value, 255),
    band(shift(value, 8), 255),
    band(shift(value, 16), 255),
    shift(value, 24)
  )
end

---@param value integer
---@return string
local function u16(value)
  return u32(value):sub(1, 2)
end

---@param value number|string  whole and not negative, or hexadecimal
---@return string
function perf_records.u64(value)
  if type(value) == "string" then
    local digits = ("0"):rep(16) .. value:sub(3)
    return u32(tonumber(digits:sub(-8), 16)) .. u32(tonumber(digits:sub(-16, -9), 16))
  end
  return u32(value % 2 ^ 32) .. u32(math.floor(value / 2 ^ 32))
end
local u64 = perf_records.u64

---What goes before a run of kernel or user addresses in a call chain.
perf_records.CONTEXTS =
  { [perf_records.KERNEL] = u64 "0xffffffffffffff80", [perf_records.USER] = u64 "0xfffffffffffffe00" }

---perf prints names as they are, so they are made harmless here.
---@param name string
---@param most integer
---@return string  with its NUL, in whole words
local function padded(name, most)
  name = text.printable(name)
  if #name > most then
    name = name:sub(1, most):gsub("[\192-\255][\128-\191]*$", "")
  end
  return name .. ("\0"):rep(8 - #name % 8)
end

---@param kind integer
---@param flags integer
---@param body string
---@return string
local function record(kind, flags, body)
  return u32(kind) .. u16(flags) .. u16(8 + #body) .. body
end

---@class bs.PerfThread
---@field pid integer
---@field tid integer

---@param thread bs.PerfThread
---@param name string
---@return string
function perf_records.comm(thread, name)
  return record(COMM, 0, u32(thread.pid) .. u32(thread.tid) .. padded(name, SYMBOL_BYTES))
end

---@param thread bs.PerfThread
---@param mode integer
---@param mapping bs.Mapping
---@param length number
---@return string
function perf_records.mapping(thread, mode, mapping, length)
  local id = mapping.build_id or ""
  if #id > 2 * BUILD_ID_BYTES or #id % 2 == 1 or id:find "%X" then
    id = ""
  end
  id = id:gsub("..", function(pair)
    return string.char(tonumber(pair, 16))
  end)
  local body = {
    u32(thread.pid) .. u32(thread.tid),
    u64(mapping.start or 0) .. u64(length) .. u64(mapping.offset or 0),
    u32(#id) .. id .. ("\0"):rep(BUILD_ID_BYTES - #id),
    u32(READ_AND_EXECUTE) .. u32(PRIVATE) .. padded(mapping.path, PATH_BYTES),
  }
  return record(MMAP2, mode + (id ~= "" and HAS_BUILD_ID or 0), table.concat(body))
end

---@param address string
---@param length integer
---@param name string
---@return string
function perf_records.symbol(address, length, name)
  return record(
    KSYMBOL,
    0,
    u64(address) .. u32(length) .. u16(BPF_SYMBOL) .. u16(0) .. padded(name, SYMBOL_BYTES)
  )
end

---@param id integer
---@param path string
---@return string
function perf_records.cgroup(id, path)
  return record(CGROUP, 0, u64(id) .. padded(path, PATH_BYTES))
end

---@class bs.PerfSample
---@field event integer  its place among the file's events
---@field thread bs.PerfThread
---@field time number|string
---@field period number
---@field mode integer  of the leaf
---@field chain string  contexts and addresses, the leaf first
---@field cgroup? integer

---@param sample bs.PerfSample
---@return string
function perf_records.sample(sample)
  local chain, thread = sample.chain, sample.thread
  local body = u64(sample.event)
    .. chain:sub(9, 16)
    .. u32(thread.pid)
    .. u32(thread.tid)
    .. u64(sample.time)
    .. u64(sample.period)
    .. u64(#chain / 8)
    .. chain
    .. (sample.cgroup and u64(sample.cgroup) or "")
  return record(SAMPLE, sample.mode, body)
end

---@class bs.PerfEvent
---@field name string
---@field config integer  of a software event

---@param name string
---@return string
local function counted(name)
  local bytes = padded(name, SYMBOL_BYTES)
  return u32(#bytes) .. bytes
end

---Without sample_id_all, perf takes the records in the order of the file, whatever their times.
---@param data string  the records
---@param about { events: bs.PerfEvent[], host: string?, has_cgroups: boolean }
---@return string
function perf_records.file(data, about)
  local ids, attributes = "", ""
  local descriptions = u32(#about.events) .. u32(ATTRIBUTE_BYTES)
  for index, event in ipairs(about.events) do
    local fields = SAMPLE_FIELDS + (about.has_cgroups and SAMPLE_CGROUP or 0)
    local attribute = u32(SOFTWARE) .. u32(ATTRIBUTE_BYTES) .. u64(event.config) .. u64(1) .. u64(fields)
    attribute = attribute .. ("\0"):rep(ATTRIBUTE_BYTES - #attribute)
    attributes = attributes .. attribute .. u64(HEADER_BYTES + #ids) .. u64(8)
    descriptions = descriptions .. attribute .. u32(1) .. counted(event.name) .. u64(index)
    ids = ids .. u64(index)
  end
  local attributes_at = HEADER_BYTES + #ids
  local data_at = attributes_at + #attributes
  local host = counted(about.host or "")
  local host_at = data_at + #data + 2 * SECTION_BYTES
  local file = buffer.new(host_at + #host + #descriptions)
  file:put("PERFILE2", u64(HEADER_BYTES), u64(ATTRIBUTE_BYTES + SECTION_BYTES))
  file:put(u64(attributes_at), u64(#attributes), u64(data_at), u64(#data), u64(0), u64(0))
  file:put(u64(2 ^ HOST_FEATURE + 2 ^ EVENTS_FEATURE), u64(0):rep(3), ids, attributes, data)
  file:put(u64(host_at), u64(#host), u64(host_at + #host), u64(#descriptions), host, descriptions)
  return file:tostring()
end

return perf_records
