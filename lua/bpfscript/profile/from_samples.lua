-- bs.profile: a profile from a script's own samples. The builder and the formats trust what they are given, so
-- every field is checked here.

local builder = require "bpfscript.profile.builder"
local check = require "bpfscript.util.check"
local errors = require "bpfscript.util.errors"
local lists = require "bpfscript.util.lists"
local losses = require "bpfscript.util.losses"
local model = require "bpfscript.profile.model"
local profile = require "bpfscript.profile"

local from_samples = {}

local MAPPING = { path = "bytes", build_id = "bytes", start = "string", limit = "string", offset = "string" }
local FRAME = {
  name = "bytes",
  kind = model.KINDS,
  address = "string",
  mapping = "table",
  file = "bytes",
  line = "integer",
  inlined = "boolean",
  source = "bytes",
  program = "bytes",
  program_id = "integer",
}
local WAKER = { stack = "table", comm = "bytes", pid = "integer", tid = "integer" }
local HOLDER = { pid = "integer", tid = "integer" }
local SAMPLE = {
  stack = "table",
  total = "number",
  count = "number",
  estimated = "boolean",
  longest = "number",
  comm = "bytes",
  root = "bytes|table",
  pid = "integer",
  tid = "integer",
  cgroup = "bytes",
  host = "bytes",
  state = model.STATES,
  waker = "table",
  cause = "bytes",
  holder = "table",
  span = "integer",
}
local WINDOW = { start = "number", length = "number" }
local ABOUT = {
  unit = "string",
  event = "string",
  method = "string",
  host = "string",
  window = "table",
  notes = "table",
  warnings = "table",
  lost = "table",
}

-- The formats store ids in 32 bits, and amounts and times in nanoseconds in 63.
local ID_LIMIT, AMOUNT_LIMIT = 2 ^ 32, 2 ^ 63
local LIMITS = {
  pid = ID_LIMIT,
  tid = ID_LIMIT,
  span = ID_LIMIT,
  line = ID_LIMIT,
  program_id = ID_LIMIT,
  start = AMOUNT_LIMIT / 1e9,
}
local ADDRESSES = lists.set { "address", "start", "limit", "offset" }

---@param value any
---@param limit number
---@param name string
local function check_range(value, limit, name)
  if check.type(value, "number", name) < 0 or value >= limit then
    errors.misuse("%s: expected a number from 0 to below %.0f, got %s", name, limit, value)
  end
end

---@param record any
---@param schema table  as check.options takes it
---@param required string[]
---@param name string
---@return table copy
local function checked_copy(record, schema, required, name)
  check.options(check.type(record, "table", name), schema, name, "field")
  for _, field in ipairs(required) do
    if record[field] == nil then
      errors.misuse("%s: %s is missing", name, field)
    end
  end
  for field, value in pairs(record) do
    if type(value) == "number" then
      check_range(value, LIMITS[field] or AMOUNT_LIMIT, name .. ": " .. field)
    elseif ADDRESSES[field] and not (#value <= 18 and value:find "^0x%x+$") then
      errors.misuse('%s: %s: expected an address such as "0x7f12a000"', name, field)
    end
  end
  return lists.copy(record)
end

---ipairs would silently stop at a nil, and pass over other keys.
---@param list table
---@param name string
local function check_list(list, name)
  local count = 0
  for _ in pairs(list) do
    count = count + 1
    if list[count] == nil then
      errors.misuse("%s: expected a list, but item %d is nil", name, count)
    end
  end
end

---@param given any
---@param name string
---@return bs.Frame
local function checked_frame(given, name)
  if type(given) == "string" then
    return { name = given, kind = "user" }
  elseif type(given) ~= "table" then
    errors.misuse("%s: expected a name or a table, got %s", name, type(given))
  end
  local frame = checked_copy(given, FRAME, { "name" }, name)
  frame.kind = frame.kind or "user"
  frame.mapping = frame.mapping and checked_copy(frame.mapping, MAPPING, { "path" }, name .. ": mapping")
  return frame
end

---@param given table
---@param known table<any, bs.Frame>  the frames that have been checked
---@param name string  of the sample
---@return bs.Frame[]
local function checked_stack(given, known, name)
  check_list(given, name .. ": stack")
  local stack = {}
  for depth, frame in ipairs(given) do
    known[frame] = known[frame] or checked_frame(frame, ("%s: frame %d"):format(name, depth))
    stack[depth] = known[frame]
  end
  return stack
end

---@param given any
---@param known table<any, bs.Frame>
---@param name string
---@return bs.Sample
local function checked_sample(given, known, name)
  local sample = checked_copy(given, SAMPLE, { "stack", "total" }, name)
  sample.stack = checked_stack(sample.stack, known, name)
  sample.root = sample.root and checked_frame(sample.root, name .. ": root")
  sample.holder = sample.holder and checked_copy(sample.holder, HOLDER, {}, name .. ": holder")
  if sample.waker then
    sample.waker = checked_copy(sample.waker, WAKER, { "stack" }, name .. ": waker")
    sample.waker.stack = checked_stack(sample.waker.stack, known, name .. ": waker")
  end
  return sample
end

---@param given any
---@return bs.ProfileAbout copy
local function checked_about(given)
  if profile.is(given) then
    return lists.copy(given)
  end
  local about = checked_copy(given, ABOUT, {}, "bs.profile: about")
  if about.unit == "" then
    errors.misuse "bs.profile: about: unit is empty"
  end
  if about.window then
    checked_copy(about.window, WINDOW, { "length" }, "bs.profile: about: window")
  end
  local record = losses.new()
  for _, key in ipairs { "note", "warning" } do
    local sentences = about[key .. "s"] or {}
    check_list(sentences, ("bs.profile: about: %ss"):format(key))
    for index, sentence in ipairs(sentences) do
      check.type(sentence, "bytes", ("bs.profile: about: %s %d"):format(key, index))
      record:note(sentence)
      if key == "warning" then
        record:warn_of_gap(sentence)
      end
    end
  end
  for cause, count in pairs(about.lost or {}) do
    check.type(cause, "string", "bs.profile: about: a key of lost")
    check_range(count, AMOUNT_LIMIT, "bs.profile: about: lost: " .. cause)
  end
  return record:write_to(about)
end

---@param samples table[]
---@param about? bs.ProfileAbout
---@return bs.Profile
function from_samples.build(samples, about)
  check_list(check.type(samples, "table", "bs.profile: samples"), "bs.profile: samples")
  about = checked_about(check.type(about, "table|nil", "bs.profile: about") or {})
  -- All time is kept in nanoseconds, so that any two profiles of time can be merged and compared.
  local scale = model.NANOSECONDS_IN[about.unit] or model.NANOSECONDS_IN_NAMED[about.unit]
  if scale then
    about.unit = model.NANOSECONDS
  end
  local sums, known = builder.new(), {}
  for index, given in ipairs(samples) do
    local sample = checked_sample(given, known, "bs.profile: sample " .. index)
    sample.total = sample.total * (scale or 1)
    sums:add(sample)
  end
  local result = sums:finish(about)
  check_range(result.total, AMOUNT_LIMIT, "bs.profile: the sum of the totals")
  return result
end

return from_samples
