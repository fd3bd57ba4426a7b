-- Decides which fields a trace's events have at each point, and compiles them.

local check = require "bpfscript.util.check"
local core = require "bpfscript.core.point_probes"
local errors = require "bpfscript.util.errors"
local expressions = require "bpfscript.events.expressions"
local lists = require "bpfscript.util.lists"
local point_probes = require "bpfscript.measure.points.point_probes"

local trace_fields = {}

-- Every event has these, and a field that is the built-in of the same name adds nothing.
local BUILT_IN = lists.set { "comm", "pid", "tid", "cpu" }
local RESERVED = lists.set { "comm", "pid", "tid", "cpu", "time", "point", "stack", "unfinished" }
local MAX_ARGUMENTS, MAX_TEXTS = 12, 6

---@class bs.WantedField
---@field name string
---@field text string  its expression
---@field is_sum? boolean

---@class bs.TraceField
---@field name string
---@field type bs.StepType
---@field step integer

---@class bs.TraceFields
---@field steps bs.Steps
---@field by_point bs.TraceField[][]
---@field notes string[]

---@param item string  "EXPRESSION" or "NAME = EXPRESSION"
---@return bs.WantedField
local function named(item)
  local name, text = item:match "^([%a_][%w_]*)%s*=%s*([^=%s].*)$"
  return { name = name or item, text = text or item }
end

---@param fields string|table  a list, by name, or both
---@return bs.WantedField[]  those of the list first
function trace_fields.parse(fields)
  fields = type(fields) == "string" and { fields } or fields --[[@as table]]
  local wanted, length = {}, 0
  for position, items in ipairs(fields) do
    lists.extend(wanted, lists.map(expressions.split(check.type(items, "string", "fields")), named))
    length = position
  end
  local by_name = {}
  for name, text in pairs(fields) do
    if type(name) == "string" then
      by_name[name] = check.type(text, "string", "fields." .. name)
    elseif type(name) ~= "number" or name < 1 or name > length then
      errors.misuse("fields: expected names, or a list without holes, got the key %s", tostring(name))
    end
  end
  for _, name in ipairs(lists.sorted_keys(by_name)) do
    table.insert(wanted, { name = name, text = by_name[name] })
  end

  local seen = {}
  wanted = lists.filter(wanted, function(field)
    if BUILT_IN[field.name] and field.text == field.name then
      return false
    elseif RESERVED[field.name] or seen[field.name] then
      local hint = ("give this one another name, as in other=%s"):format(field.text)
      errors.raise("usage", ("fields: an event already has a field '%s'"):format(field.name), hint)
    end
    seen[field.name] = true
    return true
  end)
  if #wanted > core.max_fields then
    local message = "fields: there can be at most %d, and these are %d"
    errors.raise("limit", message:format(core.max_fields, #wanted))
  end
  return wanted
end

---@param options bs.TraceOptions
---@param points bs.ResolvedPoint[]
---@param wanted bs.WantedField[]
---@return bs.TraceFields
function trace_fields.compile(options, points, wanted)
  local outputs = lists.map(wanted, function(field)
    local what = field.name == field.text and "fields" or "fields." .. field.name
    return { what = field.is_sum and "sum" or what, text = field.text, numeric = field.is_sum }
  end)
  local steps, fields = point_probes.compile(options, points, outputs), {}
  for position, step in ipairs(steps.outputs) do
    fields[position] = { name = wanted[position].name, type = steps.steps[step].type, step = step }
  end
  local by_point = lists.map(points, function()
    return fields
  end)
  return { steps = steps, by_point = by_point, notes = {} }
end

---A parameter goes by its own name where it has one. Otherwise its position may be no parameter at all.
---@param point bs.ResolvedPoint
---@return string[]  the point's own arguments, in order
local function own_names(point)
  local arguments, positions = point.begins[1].arguments, {}
  for name, argument in pairs(arguments) do
    positions[argument] = positions[argument] or tonumber(name:match "^arg(%d+)$" or "")
  end
  local all = lists.sorted_keys(arguments)
  local names = lists.filter(all, function(name)
    return not name:find "^arg%d+$" and name ~= "__syscall_nr"
  end)
  if not names[1] and (point.kind == "usdt" or point.begins[1].lacks_names) then
    names = all
  end
  -- The elements of arrays have no position, and come last.
  local function rank(name)
    return positions[arguments[name]] or 2 ^ 16 + arguments[name].offset
  end
  table.sort(names, function(a, b)
    return rank(a) < rank(b) or rank(a) == rank(b) and a < b
  end)
  return names
end

---@param argument bs.Argument
---@return "number"|"string"|"text"
local function kind_of(argument)
  if argument.from == "inline_text" or argument.from == "dynamic_text" then
    return "text"
  end
  return argument.is_string and "string" or "number"
end

---@class bs.FieldSlot
---@field name string  of the argument that stands for it
---@field kind string
---@field rank integer  the earliest position of an argument in it

---The limits on expressions are for a whole session. So all points share a few slots, which each fills with its own
---arguments: its first number goes to the first slot for numbers, and so on.
---@param points bs.ResolvedPoint[]  whose sites get the slots as arguments
---@return bs.FieldSlot[]  the most wanted first
---@return { name: string, slot: bs.FieldSlot, argument: bs.Argument }[][]  by point
local function fill_slots(points)
  local slots, by_name = {}, {}
  local by_point = lists.map(points, function(point)
    local counts, own = {}, {}
    for position, name in ipairs(own_names(point)) do
      local argument = point.begins[1].arguments[name]
      local kind = kind_of(argument)
      counts[kind] = (counts[kind] or 0) + 1
      local slot_name = ("own_%s_%d"):format(kind, counts[kind])
      if not by_name[slot_name] then
        by_name[slot_name] = { name = slot_name, kind = kind, rank = position }
        table.insert(slots, by_name[slot_name])
      end
      by_name[slot_name].rank = math.min(by_name[slot_name].rank, position)
      for _, site in ipairs(point.begins) do
        local here = site.arguments[name]
        site.arguments[slot_name] = here and kind_of(here) == kind and here or nil
      end
      own[position] = { name = name, slot = by_name[slot_name], argument = argument }
    end
    return own
  end)
  table.sort(slots, function(a, b)
    return a.rank < b.rank or a.rank == b.rank and a.name < b.name
  end)
  return slots, by_point
end

---@param options bs.TraceOptions
---@param points bs.ResolvedPoint[]
---@param slots bs.FieldSlot[]
---@return bs.Steps
---@return table<bs.FieldSlot, integer>  the steps of those that fit beside `where`
local function compile_slots(options, points, slots)
  local texts = 0
  local kept = lists.filter(slots, function(slot)
    texts = texts + (slot.kind == "number" and 0 or 1)
    return slot.kind == "number" or texts <= MAX_TEXTS
  end)
  local outputs = lists.map({ unpack(kept, 1, math.min(#kept, MAX_ARGUMENTS)) }, function(slot)
    return { what = "fields", text = slot.kind == "string" and ("str(%s)"):format(slot.name) or slot.name }
  end)
  local steps = errors.catch("limit", point_probes.compile, options, points, outputs)
  while not steps do
    table.remove(outputs)
    steps = errors.catch("limit", point_probes.compile, options, points, outputs)
  end
  local step_of = {}
  for position, step in ipairs(steps.outputs) do
    step_of[kept[position]] = step
  end
  return steps, step_of
end

---@param argument bs.Argument
---@return bs.StepType
local function type_of(argument)
  if kind_of(argument) ~= "number" then
    return "text"
  end
  return argument.is_address and "address" or argument.signed and "signed" or "unsigned"
end

---Each point's own arguments, as far as the limits allow.
---@param options bs.TraceOptions
---@param points bs.ResolvedPoint[]
---@return bs.TraceFields
function trace_fields.own(options, points)
  -- A complaint about `where` must not offer the slots as names.
  point_probes.compile(options, points, {})
  local slots, own = fill_slots(points)
  local steps, step_of = compile_slots(options, points, slots)
  local by_point, left_out = {}, {}
  for number, arguments in ipairs(own) do
    by_point[number] = lists.map(arguments, function(field)
      local name = RESERVED[field.name] and "args." .. field.name or field.name
      left_out[#left_out + 1] = not step_of[field.slot] and name or nil
      return step_of[field.slot]
        and { name = name, type = type_of(field.argument), step = step_of[field.slot] }
    end)
  end
  local note = "there is no room for the fields %s; name the fields that you want"
  local notes = { left_out[1] and note:format(lists.some_of(lists.unique(left_out))) }
  return { steps = steps, by_point = by_point, notes = notes }
end

return trace_fields
