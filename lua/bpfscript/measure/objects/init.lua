-- object:attach: a session that keeps an object's programs attached while it runs, and gives their events.

local attach_result = require "bpfscript.measure.objects.attach_result"
local buffers = require "bpfscript.measure.objects.buffers"
local check = require "bpfscript.util.check"
local errors = require "bpfscript.util.errors"
local hotplug = require "bpfscript.system.hotplug"
local lists = require "bpfscript.util.lists"
local link_plan = require "bpfscript.measure.objects.link_plan"
local session = require "bpfscript.session"
local sums = require "bpfscript.util.sums"
local targets = require "bpfscript.session.targets"
local text = require "bpfscript.util.text"

local objects = {}

---@class bs.AttachOptions
---@field programs? string|string[]  names or globs
---@field at? table<string, string|string[]>  places, by the name of a program
---@field pid? integer|integer[]
---@field child? bs.Child
---@field cgroup? string|string[]
---@field device? string|string[]
---@field direction? "ingress"|"egress"
---@field cpus? string|integer|integer[]
---@field event? string
---@field frequency? integer
---@field period? integer
---@field return_probes? boolean

local OPTIONS = {
  programs = "string|table",
  at = "table",
  pid = "integer|table",
  child = "table",
  cgroup = "string|table",
  device = "string|table",
  direction = { "ingress", "egress" },
  cpus = "string|integer|table",
  event = "string",
  frequency = "integer",
  period = "integer",
  return_probes = "boolean",
}

---@class bs.ObjectCollector: bs.Collector
---@field planned bs.PlannedLink[]
---@field notes string[]
---@field buffers bs.ObjectBuffer[]
---@field package file bs.ObjectFile
---@field package targets bs.Targets
---@field package links core.Link[]
---@field package before bs.Sums  the counters at the last `collect`
---@field package arrived_cpus? fun(): table<integer, boolean>  while programs are attached to each CPU
---@field package has_new_cpus? boolean
local Collector = {}
Collector.__index = Collector

---@param self bs.ObjectCollector
local function detach(self)
  while self.links[1] do
    table.remove(self.links):close()
  end
end

function Collector:start()
  local function keep(link)
    table.insert(self.links, link)
  end
  local undo = {
    close = function()
      detach(self)
    end,
  }
  errors.closing_on_failure(undo, function()
    for _, link in ipairs(self.planned) do
      if link.is_per_cpu then
        self.arrived_cpus = self.arrived_cpus or hotplug.watch()
      end
      link_plan.naming_failures(link.program, link.place, link.attach, keep)
    end
  end)
end

---@param self bs.ObjectCollector
local function look_for_new_cpus(self)
  if self.arrived_cpus and next(self.arrived_cpus()) then
    self.has_new_cpus = true
  end
end

function Collector:stop()
  detach(self)
  look_for_new_cpus(self)
  self.arrived_cpus = nil
end

function Collector:collect()
  local news, now = { buffers = {} }, { buffers = {}, misses = {} }
  for index, buffer in ipairs(self.buffers) do
    local counters, counts_all_losses = buffer:counters()
    now.buffers[index] = counters
    news.buffers[index] = sums.increase(counters, self.before.buffers[index] or {})
    news.buffers[index].counts_all_losses = counts_all_losses
  end
  local programs = self.file:handle():programs()
  for _, link in ipairs(self.planned) do
    now.misses[link.program.name] = programs[link.program.index].misses
  end
  news.misses = sums.increase(now.misses, self.before.misses)
  look_for_new_cpus(self)
  news.has_new_cpus, self.has_new_cpus, self.before = self.has_new_cpus, nil, now
  return news
end

Collector.result = attach_result.make

---@type bs.EventDecoder
local function record_bytes(bytes, offset, size)
  return bytes:sub(offset + 1, offset + size)
end

---@param name string  of a ring or perf buffer
---@param type_name? string
---@param options? any
function Collector:events(name, type_name, options)
  -- No type's name begins with a digit, as "5s" does.
  local is_type = type(type_name) == "string" and not type_name:find "^[%d.]"
  if not is_type and options == nil then
    type_name, options = nil, type_name
  end
  check.type(name, "string", "events: the name of a buffer")
  check.type(type_name, "string|nil", "events: the type")
  local names = {}
  for _, buffer in ipairs(self.buffers) do
    if buffer.name == name then
      local decode = type_name and require("bpfscript.bpf.record_decoder").new(self.file, type_name)
      return buffer.stream, decode or record_bytes, options
    end
    table.insert(names, buffer.name)
  end
  error(self.file:lacks("ring or perf buffer", name, names))
end

function Collector:poll()
  return self.targets:poll()
end

function Collector:finished()
  return self.targets:finished()
end

function Collector:close()
  detach(self)
  self.targets:close()
end

---@param given? bs.AttachOptions
---@return bs.AttachOptions  a copy, since each start reads it
local function checked(given)
  local options = lists.copy(check.options(given, OPTIONS, "attach"))
  for _, key in ipairs { "device", "cgroup" } do
    options[key] = options[key] and check.strings(options[key], "attach: " .. key)
  end
  for _, key in ipairs { "frequency", "period" } do
    if options[key] and options[key] < 1 then
      errors.misuse("attach: %s: expected a number above 0, got %d", key, options[key])
    end
  end
  if options.frequency and options.period then
    errors.misuse "attach: frequency cannot be combined with period"
  end
  options.cpus = options.cpus and require("bpfscript.system.cpus").select(options.cpus)
  return options
end

---@param file bs.ObjectFile
---@param options? bs.AttachOptions
---@return bs.Session
function objects.open(file, options)
  options = checked(options)
  file:handle()
  local opened = session.open(text.printable("the programs of " .. file.path), options, function()
    local self = setmetatable({ file = file, links = {}, before = { buffers = {}, misses = {} } }, Collector)
    self.targets = targets.open { pid = options.pid, child = options.child }
    return errors.closing_on_failure(self, function()
      self.planned, self.notes = link_plan.make(file, options, self.targets)
      -- What an earlier session of this object read or lost is not this one's.
      self.buffers = buffers.already_open(file)
      self:collect()
      self.buffers = buffers.of(file)
      return self
    end)
  end)
  file.dependents[opened] = true
  return opened
end

return objects
