-- The points syscall:NAME.

local calling_convention = require "bpfscript.events.points.calling_convention"
local core = require "bpfscript.core.kernel_functions"
local errors = require "bpfscript.util.errors"
local lists = require "bpfscript.util.lists"
local matches_glob = require("bpfscript.core.text").matches_glob
local tracepoint_fields = require "bpfscript.events.points.tracepoint_fields"
local tracepoint_points = require "bpfscript.events.points.tracepoint_points"

local syscall_points = {}

local PARAMETERS = 6
local MAX_NUMBER = 1023

-- Where the kernel's own name for a call differs.
local TRACEPOINT_NAMES = {
  stat = "newstat",
  lstat = "newlstat",
  fstat = "newfstat",
  uname = "newuname",
  sendfile = "sendfile64",
  umount2 = "umount",
  fadvise64 = jit.arch ~= "x64" and "fadvise64_64" or nil,
}

-- rt_sigreturn does come back, but as no system call.
local NEVER_RETURN = lists.set { "exit", "exit_group", "rt_sigreturn" }

---@param search bs.PointSearch
---@param name string
---@return bs.TracepointField[]?  nil if tracefs does not say
local function parameters_of(search, name)
  local tracepoint = "syscalls:sys_enter_" .. (TRACEPOINT_NAMES[name] or name)
  local fields = not search.options.untyped and errors.try(tracepoint_points.fields, search, tracepoint)
  return fields and lists.filter(fields, function(field)
    return field.size == 8
  end) or nil
end

---@param search bs.PointSearch
---@param name string
---@param number integer
---@param wants_ends boolean
---@return bs.ResolvedPoint
local function build(search, name, number, wants_ends)
  local arguments, parameters = {}, parameters_of(search, name)
  for position = 0, PARAMETERS - 1 do
    local argument, field =
      { from = "parameter", position = position, size = 8, signed = true },
      parameters and parameters[position + 1]
    arguments["arg" .. position] = argument
    if field then
      calling_convention.add_name(
        arguments,
        field.name,
        tracepoint_fields.typed_as_parameter(argument, field)
      )
    end
  end
  local point = { begins = { { hook = "syscall_enter", number = number, arguments = arguments } }, ends = {} }
  point.begins[1].lacks_names = not parameters or nil
  if wants_ends and not NEVER_RETURN[name] then
    local retval = { from = "result", size = 8, signed = true }
    point.ends[1] = { hook = "syscall_exit", number = number, arguments = { retval = retval } }
  end
  return point
end

---@param written bs.WrittenPoint
---@param search bs.PointSearch
---@return bs.PointMatch[]
function syscall_points.find(written, search)
  local pattern, numbers = written.fields[1], core.syscall_numbers()
  local number = tonumber(pattern:match "^%d+$" or "")
  local all = lists.sorted_keys(numbers)
  local names = lists.filter(all, function(name)
    return numbers[name] == number or matches_glob(name, pattern) or TRACEPOINT_NAMES[name] == pattern
  end)
  if not names[1] and number and number <= MAX_NUMBER then
    names[1] = tostring(number)
  elseif not names[1] then
    local hint = require("bpfscript.util.suggest").hint(pattern, all)
      or ("for a newer one, give its number, of at most %d"):format(MAX_NUMBER)
    errors.raise("not_found", ("no system call '%s'"):format(pattern), hint)
  end
  return lists.map(names, function(name)
    return {
      name = "syscall:" .. name,
      build = function(wants_ends)
        return build(search, name, numbers[name] or number, wants_ends)
      end,
    }
  end)
end

return syscall_points
