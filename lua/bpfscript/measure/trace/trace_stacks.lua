-- The stacks of a trace: those of its events, or their sums.

local builder = require "bpfscript.profile.builder"
local core = require "bpfscript.core.stack_reader"
local lists = require "bpfscript.util.lists"
local loss_causes = require "bpfscript.measure.sampling.loss_causes"
local profile = require "bpfscript.profile"
local recorder = require "bpfscript.measure.sampling.recorder"
local sums = require "bpfscript.util.sums"
local tables = require "bpfscript.profile.tables"
local text = require "bpfscript.util.text"

local trace_stacks = {}

local DEFAULT_MEMORY = 64 * 2 ^ 20
local IN_KERNEL = lists.set { "tracepoint", "kernel_entry" }
local LOST = { { name = "[lost]", kind = "marker" } }

---@class bs.TraceStacks
---@field reader core.StackReader
---@field package options bs.TraceOptions
---@field package targets bs.Targets
---@field package counts table  the core.StackReaderCounts of the last `collect`
---@field package past core.SampleTable[]  the sums of the intervals that have been taken
---@field package current core.SampleTable[]  those since then
local Stacks = {}
Stacks.__index = Stacks

function Stacks:start()
  self.reader:enable(true)
  for _, pid in ipairs(recorder.followed(self.targets)) do
    self.reader:follow(pid)
  end
end

function Stacks:stop()
  self.reader:enable(false)
end

function Stacks:close()
  self.reader:close()
end

---Events with equal stacks share one list, for as long as the script holds it.
---@return fun(id: integer): bs.Frame[]  for the ids of the latest batch
function Stacks:finder()
  local reader = self.reader
  local generation, stacks, frames
  return function(id)
    if reader:generation() ~= generation then
      generation, stacks, frames = reader:generation(), setmetatable({}, { __mode = "v" }), {}
    end
    local stack = stacks[id] or reader:stack(id, frames)
    stacks[id] = stack
    return stack
  end
end

---@return table<string, number>  what the counts have gained
function Stacks:collect()
  if self.options.sum then
    local taken = self.reader:take_sums()
    self.current = { self.current[1] and tables.copy({ self.current[1], taken }, {}) or taken }
  end
  local before = self.counts
  self.counts = self.reader:counts()
  return sums.increase(self.counts, before)
end

---@param counts table<string, number>
---@param record bs.Losses
function Stacks:report(counts, record)
  if counts.overflows > 0 then
    local sentence = "%s are under [lost], because the memory for stacks (--memory) ran out"
    record:warn(sentence:format(text.plural(counts.overflows, "stack")))
  end
  if counts.unweighed > 0 then
    local sentence = "for %s, `sum` was unknown or below zero, and added nothing"
    record:note(sentence:format(text.plural(counts.unweighed, "event")))
  end
  loss_causes.of_counts(counts, record)
  loss_causes.of_unwinding(self.counts.unwind_notes, record)
  if counts.failures > 0 then
    local sentence = "unwinding failed %s, so some stacks may be missing: %s"
    record:warn(sentence:format(text.plural(counts.failures, "time"), self.counts.failure))
  end
  record:note(
    self.counts.is_kernel_hidden and "the kernel hides its symbols, so its frames have no names" or nil
  )
end

---Without their paths, so that two builds of a program can be compared.
---@param at string|string[]
---@return string
local function title_of(at)
  local titles = lists.map(lists.of(at), function(point)
    return (point:gsub("(%f[%a]u%l+:)[^:]*/[^:]*:", "%1"))
  end)
  return table.concat(titles, ",")
end

---@param lost number  events
---@param record bs.Losses
---@param window bs.Window
---@param request bs.ResultRequest
---@return bs.Profile
function Stacks:profile(lost, record, window, request)
  local list = lists.extend(lists.copy(self.current), request.whole and self.past or {})
  if request.ends_interval then
    self.past = request.forgets and {} or { tables.copy(lists.extend(self.past, self.current), {}) }
    self.current = {}
  end
  local sum = self.options.sum
  record:count("events", lost)
  if lost > 0 and sum == true then
    local rest = builder.new()
    rest:add { stack = LOST, total = lost, count = lost }
    table.insert(list, rest.samples:finish())
  elseif lost > 0 then
    record.gap = true
  end
  local about =
    { method = "trace", event = title_of(self.options.at), host = builder.host(), window = window }
  about.unit = sum == true and "events" or sum ~= "duration" and sum or nil
  return profile.from_tables(record:write_to(about), list, {})
end

---@param options bs.TraceOptions
---@param targets bs.Targets
---@param points bs.ResolvedPoint[]
---@param ring integer
---@param python_programs integer  the descriptor of that map
---@return bs.TraceStacks
function trace_stacks.open(options, targets, points, ring, python_programs)
  require("bpfscript.system.namespaces").check_proc()
  local in_kernel = lists.filter(points, function(point)
    return IN_KERNEL[point.begins[1].hook] or point.ends[1] and IN_KERNEL[point.ends[1].hook]
  end)
  local reader = core.open {
    ring = ring,
    python_programs = python_programs,
    summing = options.sum == true and core.sums_counts or options.sum and core.sums_values or nil,
    has_kernel_stacks = in_kernel[1] ~= nil,
    memory = options.memory or DEFAULT_MEMORY,
    symfs = options.symfs,
  }
  local self = { reader = reader, options = options, targets = targets, counts = {}, past = {}, current = {} }
  return setmetatable(self, Stacks)
end

return trace_stacks
