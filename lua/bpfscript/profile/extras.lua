-- The records that a profile carries beside its samples and long waits: processes, spans and the like.
--
-- `profile.extras` has a list of records for each kind. A record is a plain table, and nothing may change one.
-- Filtering and mapping keep the lists, merging and appending put them end to end, and a recording stores them.
--
-- To add a kind, write a module that returns a bs.ExtraKind, and name it in KINDS:
--
--   return { shape = { pid = "number", comm = "string?", arguments = { "string", optional = true } } }
--
-- Give records to a new profile in its `about`, and read them with `extras.of(profile, "process")`:
--
--   about.extras = { process = { { pid = 7, comm = "make" } } }
--
-- The profiles of a session's intervals, merged, must say what its whole profile does. So an interval has only what
-- is new in it, or else the kind has a `join` that drops repeats and adds up sums.
--
-- Three fields mean the same in every kind:
--
--   host   Merging profiles of several hosts sets it, as it does in samples. Leave it out of the shape.
--   span   The number of the kept span that the record describes, as in samples. One interval of a session has that
--          record. Merging gives new numbers to a profile's records and samples if another has used one of them.
--   bytes  Opaque data of at most MOST_BYTES, for events that are too many to be tables. It is a string, or a
--          bs.StoredBytes for data that is not in memory. Read it with `extras.bytes`. Its shape is "bytes".

local filter_records = require "bpfscript.profile.filter_records"
local lists = require "bpfscript.util.lists"

local extras = {}

---What a loaded record must look like; fields that it does not name are dropped. It is "number", "string", "boolean"
---or "bytes", with "?" after it if the value may be missing; `{ SHAPE }` for a list; or `{ NAME = SHAPE, ... }`. A
---table has `optional = true` if it may be missing. Numbers are finite, and a loaded string is valid UTF-8.
---@alias bs.ExtraShape string|table

---@class bs.ExtraKind
---@field shape table<string, bs.ExtraShape>
---@field holds_profile? boolean  a record's `profile` is a function that gives one, which is stored as its bytes
---@field join? fun(records: table[]): table[]  tidies lists that were put end to end, by merging or in a file
---@field filter? fun(records: table[], kept: bs.Profile, conditions: bs.Filter|function): table[]  all stay without it

---@class bs.StoredBytes
---@field size integer
---@field read fun(self: bs.StoredBytes): string

---@alias bs.Extras table<string, table[]>

---The module of each kind, by the name that a recording stores.
---@type table<string, string>
extras.KINDS = {
  process = "bpfscript.profile.process_records",
  span = "bpfscript.profile.spans",
  span_counts = "bpfscript.profile.span_counts",
  typical = "bpfscript.profile.typical",
  stuck = "bpfscript.profile.typical",
  timeline = "bpfscript.profile.thread_history",
  all_time = "bpfscript.profile.all_time",
  filter = "bpfscript.profile.filter_records",
}

extras.MOST_BYTES = 16 * 2 ^ 20

-- About what a sample takes in a recording.
local BYTES_OF_A_SAMPLE = 32

---@param name string
---@return bs.ExtraKind?  nil for a kind of a later release
function extras.kind(name)
  return extras.KINDS[name] and require(extras.KINDS[name])
end

---@param profile bs.ProfileAbout
---@param name string
---@return table[]  which the caller must not change
function extras.of(profile, name)
  return profile.extras and profile.extras[name] or {}
end

---@param record { bytes: string|bs.StoredBytes|nil }
---@return string?
function extras.bytes(record)
  local bytes = record.bytes
  return type(bytes) == "table" and bytes:read() or bytes --[[@as string?]]
end

---@param all bs.Extras?
---@param convert fun(records: table[], kind: bs.ExtraKind): table[]
---@return bs.Extras?  nil if no record is left
local function map_lists(all, convert)
  local converted = {}
  for name, records in pairs(all or {}) do
    local list = convert(records, assert(extras.kind(name), name))
    converted[name] = list[1] and list or nil
  end
  return next(converted) and converted or nil
end

---@param all bs.Extras?
---@param change fun(copy: table)
---@return bs.Extras?  with a changed copy of each record
function extras.changed(all, change)
  return map_lists(all, function(records)
    return lists.map(records, function(record)
      local copy = lists.copy(record)
      change(copy)
      return copy
    end)
  end)
end

---@param parts { extras: bs.Extras? }[]
---@return bs.Extras?
function extras.joined(parts)
  local all = {}
  for _, part in ipairs(parts) do
    for name, records in pairs(part.extras or {}) do
      all[name] = lists.extend(all[name] or {}, records)
    end
  end
  return map_lists(all, function(records, kind)
    return kind.join and kind.join(records) or records
  end)
end

---@param kept bs.Profile  has the samples that passed, and as yet all the records
---@param conditions bs.Filter|function
---@return bs.Extras?
function extras.filtered(kept, conditions)
  local passed = map_lists(kept.extras, function(records, kind)
    return kind.filter and kind.filter(records, kept, conditions) or records
  end) or {}
  local filters = filter_records.added(passed.filter or {}, conditions)
  if filters[1] then
    passed.filter = filters
  end
  return next(passed) and passed or nil
end

---@param all bs.Extras?
---@return integer  how many samples take as long to save
function extras.size(all)
  local size = 0
  for _, records in pairs(all or {}) do
    for _, record in ipairs(records) do
      local bytes = record.bytes or ""
      size = size + 1 + math.floor((type(bytes) == "table" and bytes.size or #bytes) / BYTES_OF_A_SAMPLE)
    end
  end
  return size
end

return extras
