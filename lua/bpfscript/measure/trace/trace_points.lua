-- Resolves the points of a trace, and gives them only the ends that it needs.

local lists = require "bpfscript.util.lists"
local point_probes = require "bpfscript.measure.points.point_probes"
local trace_fields = require "bpfscript.measure.trace.trace_fields"

local trace_points = {}

---The search for a function's ends takes time and can fail, so the words decide before they are compiled.
---@param texts string[]
---@return boolean
local function may_use_end(texts)
  local all = table.concat(texts, " ")
  return all:find("retval", 1, true) ~= nil or all:find("duration", 1, true) ~= nil
end

---@param steps bs.Steps
---@param ops string[]
---@return boolean
function trace_points.uses(steps, ops)
  local wanted = lists.set(ops)
  return lists.filter(steps.steps, function(step)
    return wanted[step.op]
  end)[1] ~= nil
end

---@param point bs.ResolvedPoint
---@param steps bs.Steps
local function choose_ends(point, steps)
  if point.kind == "syscall" and not steps.uses_end and trace_points.uses(steps, { "str", "load" }) then
    -- The call itself brings in the pages that a probe cannot, so one whose memory was unreadable waits.
    point.begins[1].is_eager = true
    point.ends = { { hook = "syscall_exit", number = point.begins[1].number, arguments = {} } }
  elseif point.kind ~= "span" and not steps.uses_end then
    point.ends = {}
  elseif not point.ends[1] and point.why_unfinished then
    local note = ("%s has no result or duration: %s"):format(point.name, point.why_unfinished)
    point.notes = lists.extend(point.notes or {}, { note })
  end
  for _, site in ipairs(point.ends) do
    site.renews_stack = point.kind == "span" or site.goroutine
  end
end

---@param options bs.TraceOptions
---@param targets bs.Targets
---@return bs.ResolvedPoint[]
---@return bs.TraceFields
function trace_points.resolve(options, targets)
  local wanted = options.fields and trace_fields.parse(options.fields)
  if options.sum then
    wanted = { options.sum ~= true and { name = "sum", text = options.sum, is_sum = true } or nil }
  end
  local texts = { options.where }
  for _, field in ipairs(wanted or {}) do
    table.insert(texts, field.text)
  end
  local needs = { entries_only = not may_use_end(texts), untyped = wanted and not texts[1] }
  local points = point_probes.resolve(options, targets, needs)
  local fields = wanted and trace_fields.compile(options, points, wanted) or trace_fields.own(options, points)
  for _, point in ipairs(points) do
    choose_ends(point, fields.steps)
  end
  return points, fields
end

return trace_points
