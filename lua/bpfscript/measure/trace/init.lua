-- bs.trace: gives each hit of some probe points as an event, or sums the stacks of the hits into a profile.

local check = require "bpfscript.util.check"
local errors = require "bpfscript.util.errors"
local lists = require "bpfscript.util.lists"
local losses = require "bpfscript.util.losses"
local point_probes = require "bpfscript.measure.points.point_probes"
local session = require "bpfscript.session"
local sums = require "bpfscript.util.sums"
local targets = require "bpfscript.session.targets"
local text = require "bpfscript.util.text"
local trace_points = require "bpfscript.measure.trace.trace_points"

local trace = {}

---@class bs.TraceOptions: bs.PointOptions
---@field fields? string|table
---@field stack? boolean
---@field sum? boolean|string
---@field buffer? integer
---@field memory? integer
---@field symfs? string

local OPTIONS = point_probes.schema {
  fields = "string|table",
  stack = "boolean",
  sum = "boolean|string",
  buffer = "integer",
  memory = "integer",
  symfs = "string",
}

local DEFAULT_BUFFER, DEFAULT_BUFFER_WITH_STACKS = 8 * 2 ^ 20, 32 * 2 ^ 20
local SMALLEST_BUFFER, LARGEST_BUFFER = 2 ^ 16, 2 ^ 30

---@class bs.TraceEvent
---@field time number  in seconds, on the clock of `bs.now`
---@field point string
---@field comm string
---@field pid integer
---@field tid integer
---@field cpu integer
---@field unfinished? boolean
---@field stack? bs.Frame[]  root first
---@field [string] any

---@class bs.TraceSession: bs.Session
---@field fields table<string, { name: string, type: bs.StepType }[]>  by the name of the point

---@class bs.TraceResult
---@field method "trace"
---@field window bs.Window
---@field received integer
---@field lost integer
---@field unread integer
---@field complete boolean
---@field notes string[]
---@field warnings string[]
local Result = {}

function Result:__tostring()
  local unread = self.unread > 0 and (", %s unread"):format(text.number(self.unread)) or ""
  return ("%s received, %s lost%s"):format(
    text.plural(self.received, "event"),
    text.number(self.lost),
    unread
  )
end

---@class bs.TraceCollector: bs.Collector
---@field options bs.TraceOptions
---@field targets bs.Targets
---@field points bs.ResolvedPoint[]
---@field fields bs.TraceFields
---@field probes bs.PointProbes
---@field stacks? bs.TraceStacks
---@field stream? bs.EventStream  unless it sums
---@field decode? bs.EventDecoder
---@field package counted table<string, number>  as of the last `collect`
local Collector = { stays_in_parent = true }
Collector.__index = Collector

function Collector:start()
  local ok, failure = pcall(function()
    if self.stacks then
      self.stacks:start()
    end
    self.probes:start()
  end)
  if not ok and self.stacks then
    errors.try(self.stacks.stop, self.stacks)
  end
  if not ok then
    error(failure, 0)
  end
end

function Collector:stop()
  self.probes:deactivate()
  errors.finally(function()
    self.probes:detach()
  end, function()
    if self.stacks then
      self.stacks:stop()
    end
  end)
end

function Collector:poll()
  local descriptors, due = self.targets:poll()
  return descriptors, math.min(due, self.probes:poll())
end

function Collector:finished()
  return self.targets:finished()
end

function Collector:events(options)
  if not self.stream then
    errors.misuse "events: a trace with `sum` has none; `run` and `read` give its profile"
  end
  return self.stream, self.decode, options
end

---@return bs.Sums
function Collector:collect()
  local stacks = self.stacks and self.stacks:collect()
  local before = self.counted
  self.counted = self.probes.handle:sending()
  self.counted.received = self.stream and self.stream:received() or 0
  return { events = sums.increase(self.counted, before), losses = self.probes:take_losses(), stacks = stacks }
end

---@param self bs.TraceCollector
---@param totals bs.Sums
---@return bs.Losses
local function report(self, totals)
  local record, events = losses.new(), totals.events
  if events.lost > 0 then
    local sentence = "%s found the buffer full; narrow the trace with `where`, or enlarge it (--buffer)"
    record:warn(sentence:format(text.plural(events.lost, "event")))
  end
  if events.cut_short > 0 then
    local sentence = "%s had not ended when the trace stopped, and `where` needed the end"
    record:note(sentence:format(text.plural(events.cut_short, "call")))
  end
  record.gap = self.probes:report(totals.losses, record) or nil
  for _, note in ipairs(self.fields.notes) do
    record:note(note)
  end
  if self.stacks then
    self.stacks:report(totals.stacks, record)
  end
  return record
end

---@param totals bs.Sums
---@param window bs.Window
---@param request bs.ResultRequest
---@return bs.TraceResult|bs.Profile
function Collector:result(totals, window, request)
  local record, lost = report(self, totals), totals.events.lost + totals.losses.skipped
  if self.options.sum then
    return self.stacks:profile(lost, record, window, request)
  end
  local result = { method = "trace", window = window, received = totals.events.received, lost = lost }
  -- A record is counted just after it is sent, so it can have been read by then.
  result.unread = math.max(self.counted.sent - self.counted.received, 0)
  record:write_to(result).complete = losses.is_complete(result)
  return setmetatable(result, Result)
end

function Collector:close()
  for _, part in ipairs { "probes", "stream", "stacks", "targets" } do
    local resource = self[part] --[[@as { close: function }?]]
    if resource then
      resource:close()
    end
  end
end

---@param options bs.TraceOptions
---@return integer  the power of two that the kernel needs
local function ring_bytes(options)
  local wanted = options.buffer
    or (options.stack or options.sum) and DEFAULT_BUFFER_WITH_STACKS
    or DEFAULT_BUFFER
  local bytes = SMALLEST_BUFFER
  while bytes < wanted do
    bytes = 2 * bytes
  end
  return bytes
end

---@param self bs.TraceCollector
local function open_parts(self)
  local options = self.options
  self.points, self.fields = trace_points.resolve(options, self.targets)
  local steps = self.fields.steps
  local sent, positions = lists.unique(steps.outputs), {}
  for position, step in ipairs(sent) do
    positions[step] = position
  end
  local has_stacks = options.stack or options.sum and true
  self.probes = point_probes.open {
    options = options,
    targets = self.targets,
    points = self.points,
    steps = steps,
    events = {},
    is_untimed = not trace_points.uses(steps, { "duration" }),
    settings = { ring_bytes = ring_bytes(options), fields = sent, has_stacks = has_stacks },
  }
  local ring, python_programs = self.probes.handle:ring()
  if has_stacks then
    self.stacks = require("bpfscript.measure.trace.trace_stacks").open(
      options,
      self.targets,
      self.points,
      ring,
      python_programs
    )
  end
  if options.sum then
    return
  end
  local buffer = self.stacks and self.stacks.reader or require("bpfscript.core.event_buffer").open(ring)
  self.stream = require("bpfscript.session.event_stream").new(buffer)
  self.decode = require("bpfscript.measure.trace.decoder").new {
    points = self.points,
    fields = self.fields.by_point,
    positions = positions,
    probes = self.probes,
    stack_of = self.stacks and self.stacks:finder(),
  }
end

---@param options bs.TraceOptions
local function check_options(options)
  if not options.at then
    errors.misuse "bs.trace: at is missing"
  elseif options.sum and options.fields then
    errors.misuse "bs.trace: sum gives a profile, which has no fields"
  elseif options.buffer and (options.buffer < 1 or options.buffer > LARGEST_BUFFER) then
    errors.misuse("bs.trace: buffer: expected from 1 to %d bytes", LARGEST_BUFFER)
  end
  require("bpfscript.measure.sampling.recorder").check(options --[[@as table]], "bs.trace")
end

---@param options bs.TraceOptions
---@return bs.TraceSession
function trace.open(options)
  options = lists.copy(check.options(options, OPTIONS, "bs.trace"))
  check_options(options)
  local measured = targets.open(options)
  local self = setmetatable({ options = options, targets = measured, counted = {} }, Collector)
  local names = lists.map(lists.of(options.at), tostring)
  local title = text.printable(("trace of %s on %s"):format(lists.some_of(names), measured.title))
  local opened = session.open(title, options, function()
    errors.closing_on_failure(self, open_parts, self)
    return self
  end) --[[@as bs.TraceSession]]
  opened.fields = {}
  for number, point in ipairs(self.points) do
    opened.fields[point.name] = lists.map(self.fields.by_point[number], function(field)
      return { name = field.name, type = field.type }
    end)
  end
  return opened
end

return trace
