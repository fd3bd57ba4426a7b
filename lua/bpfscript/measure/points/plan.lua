-- Turns resolved points and compiled expressions into the tables that steer the programs in bpf/points.bpf.c.

local core = require "bpfscript.core.point_probes"
local errors = require "bpfscript.util.errors"
local integers = require "bpfscript.util.integers"
local lists = require "bpfscript.util.lists"
local pmus = require "bpfscript.events.pmus"

local plan = {}

---@param words string
---@return table<string, integer>  each word's position, from 0
local function enumerate(words)
  local numbers, count = {}, 0
  for word in words:gmatch "%S+" do
    numbers[word], count = count, count + 1
  end
  return numbers
end

local OPS = enumerate [[
  constant argument pid tid uid cpu cgroup target_cgroup comm cmdline duration str file load
  to_signed to_unsigned add sub mul div mod sdiv smod band bor bxor shl shr sar eq ne lt le slt sle and or max]]
local SOURCES =
  enumerate "nowhere constant context memory inline_text dynamic_text relative_text executed_path"
local PAIRINGS = enumerate "nothing thread stack goroutine"
plan.HOOKS = enumerate [[
  uprobe uretprobe kprobe kretprobe fentry fexit tracepoint syscall_enter syscall_exit
  switch resume exit exit_twin fork exec]]

local WORD = 8

-- Words of struct pt_regs. `popped` is what a return takes off the stack.
local REGISTERS = ({
  x64 = { syscall = { 14, 13, 12, 7, 9, 8 }, call = { 14, 13, 12, 11, 9, 8 }, result = 10, popped = WORD },
  arm64 = { syscall = { 34, 1, 2, 3, 4, 5 }, call = { 0, 1, 2, 3, 4, 5, 6, 7 }, result = 0, popped = 0 },
})[jit.arch]

---@param steps bs.Step[]
---@return core.PointStep[]
---@return integer text_count
function plan.steps(steps)
  local list, text_count = {}, 0
  for index, step in ipairs(steps) do
    local planned = { op = OPS[step.op], a = step.a, b = step.b, at_end = step.at_end }
    local uses_memory = (list[step.a] or {}).can_retry or (list[step.b] or {}).can_retry
    -- A descriptor may be another file's by the end.
    planned.can_retry = step.op == "str" or step.op == "load" or (uses_memory and step.op ~= "file") or false
    if step.op == "literal" then
      planned.op, planned.literal = OPS.constant, step.constant
    elseif step.op == "argument" then
      planned.low = step.constant - 1
    elseif step.constant then
      planned.high, planned.low = integers.to_halves(step.constant)
    end
    if step.type == "text" and step.op ~= "literal" then
      text_count = text_count + 1
      planned.text = text_count
    end
    list[index] = planned
  end
  return list, text_count
end

---@param site bs.Site
---@param method string  for the kernel's functions: "fentry" where it can, or "kprobe"
---@return string
function plan.hook_of(site, method)
  local has_fentry = method == "fentry" and site.btf_id
  if site.hook == "kernel_entry" then
    return has_fentry and "fentry" or "kprobe"
  elseif site.hook == "kernel_exit" then
    return has_fentry and "fexit" or "kretprobe"
  end
  return site.hook
end

---@param argument bs.Argument  a parameter or the result
---@param site bs.Site
---@param hook string
---@return integer? word  of the program's context; nil where that does not have it
local function word_of(argument, site, hook)
  local is_result = argument.from == "result"
  if hook == "fentry" or hook == "fexit" then
    return is_result and site.argument_count or argument.position
  elseif is_result then
    return REGISTERS.result
  end
  return (hook == "syscall_enter" and REGISTERS.syscall or REGISTERS.call)[argument.position + 1]
end

---@param argument bs.Argument?
---@param site bs.Site
---@param hook string
---@return core.PointArgument
local function plan_argument(argument, site, hook)
  if not argument then
    return { from = SOURCES.nowhere }
  end
  local from = argument.from
  local planned = { from = SOURCES.context, offset = argument.offset, signed = argument.signed }
  planned.size = math.min(argument.size or WORD, WORD)
  if from == "parameter" or from == "result" then
    local word = word_of(argument, site, hook)
    planned.from, planned.offset = word and SOURCES.context or SOURCES.nowhere, word and word * WORD
  elseif from == "memory" then
    planned.from, planned.index = SOURCES.memory, argument.index
    planned.scale = argument.index and (argument.scale or 1)
    planned.high, planned.low = integers.to_halves(argument.displacement or 0)
  elseif from == "constant" then
    planned.from = SOURCES.constant
    planned.high, planned.low = integers.to_halves(argument.value)
  elseif from == "inline_text" then
    planned.from, planned.low = SOURCES.inline_text, argument.length
  elseif from == "dynamic_text" then
    planned.from = argument.relative and SOURCES.relative_text or SOURCES.dynamic_text
  end
  return planned
end

---@param point bs.ResolvedPoint
---@param name string  of an argument
---@return boolean
local function is_executed_path(point, name)
  local argument = point.name == "syscall:execve" and point.begins[1].arguments[name]
  return argument and argument.position == 0 or false
end

---@param point bs.ResolvedPoint
---@param site bs.Site
---@param is_paired boolean
---@return integer
local function pairing_of(point, site, is_paired)
  if not is_paired then
    return PAIRINGS.nothing
  elseif point.kind == "uprobe" or point.kind == "kernel" then
    return site.goroutine and PAIRINGS.goroutine or PAIRINGS.stack
  end
  return PAIRINGS.thread
end

---@class bs.PlannedSite: core.PointSite
---@field is_uprobe boolean
---@field is_library? boolean

---@class bs.SitePlan
---@field list bs.PlannedSite[]
---@field method string  as for `hook_of`
---@field arguments { name: string, at_end: boolean }[]  those that the expressions use
---@field package pmus table<string, integer>
---@field package syscall_ids? table<string, integer>
---@field package syscalls table<string, string>  the point that has each side of a system call
local Sites = {}
Sites.__index = Sites

---@param self bs.SitePlan
---@param point bs.ResolvedPoint
---@param site bs.Site
local function claim_syscall(self, point, site)
  local side = site.hook .. site.number
  if site.number > core.max_syscall then
    errors.raise("limit", ("%s: the highest system call is %d"):format(point.name, core.max_syscall))
  elseif self.syscalls[side] then
    local message = "%s and %s use the same system call, which a session can do only once"
    errors.raise("limit", message:format(self.syscalls[side], point.name))
  end
  self.syscalls[side] = point.name
end

---@param self bs.SitePlan
---@param point bs.ResolvedPoint
---@param site bs.Site
---@param is_end boolean
---@return bs.PlannedSite  which lacks its position, point, class and pairing
local function plan_site(self, point, site, is_end)
  local hook = plan.hook_of(site, self.method)
  local kind = hook:match "^[uk].*probe$" and hook:sub(1, 1) .. "probe"
  if kind then
    self.pmus[kind] = self.pmus[kind] or pmus.probe_type(kind)
  end
  local id = kind and self.pmus[kind] or site.id or site.btf_id
  if hook == "syscall_enter" or hook == "syscall_exit" then
    self.syscall_ids = self.syscall_ids or require("bpfscript.measure.points.syscall_route").perf_ids()
    id = self.syscall_ids[hook]
  end
  return {
    hook = plan.HOOKS[hook],
    title = point.name,
    name = site.path or site.func or "",
    id = id,
    offset = site.offset,
    semaphore = site.semaphore,
    number = site.number,
    is_end = is_end,
    is_uprobe = kind == "uprobe",
    is_library = site.is_library,
    is_eager = site.is_eager,
    is_about_others = site.is_about_others,
    renews_stack = site.renews_stack,
    repeats = point.kind == "uprobe" and site.repeats,
    stack_offset = hook == "kretprobe" and -REGISTERS.popped or site.stack_offset,
    arguments = lists.map(self.arguments, function(wanted)
      if is_end and not wanted.at_end and is_executed_path(point, wanted.name) then
        return { from = SOURCES.executed_path }
      end
      return plan_argument(wanted.at_end == is_end and site.arguments[wanted.name] or nil, site, hook)
    end),
  }
end

---@param site bs.Site
---@return string
local function location_of(site)
  return ("%s %s %s"):format(site.hook, site.path or site.func, site.offset or site.id or site.number)
end

---Two probes in one place would run in no certain order, so the begin site takes the end's part too.
---@param point bs.ResolvedPoint
---@param begin bs.PlannedSite
---@param ending bs.PlannedSite
local function join(point, begin, ending)
  if point.kind == "span" then
    errors.raise("usage", ("%s begins and ends in the same place"):format(point.name))
  end
  begin.is_whole, begin.class = true, 0
  for position, argument in ipairs(ending.arguments) do
    if argument.from ~= SOURCES.nowhere then
      begin.arguments[position] = argument
    end
  end
end

---@param point bs.ResolvedPoint  without ends, each hit is complete in itself
---@param number integer  which its cells have
---@param class_of fun(site: bs.Site): integer
---@param is_trial? boolean
---@return bs.PlannedSite[]  those that it added
function Sites:add(point, number, class_of, is_trial)
  local added, begins = {}, {}
  for position, site in ipairs(lists.extend(lists.extend({}, point.begins), point.ends)) do
    local is_end, location = position > #point.begins, location_of(site)
    local planned = plan_site(self, point, site, is_end)
    planned.point, planned.class = number, is_end and 0 or class_of(site)
    planned.pairing = pairing_of(point, site, point.ends[1] ~= nil)
    if is_end and begins[location] then
      join(point, begins[location], planned)
    else
      if site.number and not is_trial then
        claim_syscall(self, point, site)
      end
      begins[location] = not is_end and planned or nil
      table.insert(added, planned)
      table.insert(self.list, planned)
      planned.site = #self.list
    end
  end
  return added
end

---@param method string
---@param arguments { name: string, at_end: boolean }[]
---@return bs.SitePlan
function plan.sites(method, arguments)
  return setmetatable({ list = {}, method = method, arguments = arguments, pmus = {}, syscalls = {} }, Sites)
end

return plan
