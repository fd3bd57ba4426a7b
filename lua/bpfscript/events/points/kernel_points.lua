-- The points kernel:FUNCTION and kernel:MODULE:FUNCTION.

local calling_convention = require "bpfscript.events.points.calling_convention"
local core = require "bpfscript.core.kernel_functions"
local errors = require "bpfscript.util.errors"
local lists = require "bpfscript.util.lists"
local matches_glob = require("bpfscript.core.text").matches_glob
local pt_regs = require "bpfscript.events.points.pt_regs"
local spelling = require "bpfscript.events.points.spelling"
local sysfs = require "bpfscript.system.sysfs"
local tracepoint_points = require "bpfscript.events.points.tracepoint_points"

local kernel_points = {}

local KERNEL = "vmlinux"
local REGISTERS = #pt_regs.C_ARGUMENTS

-- A probe itself runs these, or they hold locks that it takes, or they change stacks under it.
local UNSAFE = {
  "^_raw_spin_",
  "^do_raw_spin_",
  "queued_spin_lock_slowpath",
  "queued_spin_unlock",
  "^_*rcu_read_lock",
  "^_*rcu_read_unlock",
  "^migrate_disable$",
  "^migrate_enable$",
  "^preempt_count_",
  "^__bpf_prog_enter",
  "^__bpf_prog_exit",
  "^__bpf_tramp_",
  "^_*bpf_spin_",
  "^__switch_to",
}

-- These end the thread or the machine, and fexit is refused on them.
local NEVER_RETURN = lists.set {
  "do_exit",
  "do_group_exit",
  "do_task_dead",
  "make_task_dead",
  "kthread_exit",
  "kthread_complete_and_exit",
  "__module_put_and_kthread_exit",
  "panic",
}

---@param name string
---@return boolean
local function is_unsafe(name)
  for _, pattern in ipairs(UNSAFE) do
    if name:find(pattern) then
      return true
    end
  end
  return false
end

---@param search bs.PointSearch
---@param module string
---@return core.KernelFunctions?  nil without BTF
local function btf_of(search, module)
  local key = "btf " .. module
  search.kept[key] = search.kept[key]
    or errors.catch("not_found", core.open, module ~= KERNEL and module or nil)
  return search.kept[key] --[[@as core.KernelFunctions?]]
end

---@param search bs.PointSearch
---@param module string
---@param glob string
---@return table<string, integer>  the ids of the functions that match
local function ids_in(search, module, glob)
  local btf = btf_of(search, module)
  return btf and btf:matching(glob) or {}
end

---ftrace's list has what can be traced. Without it, the kernel's symbols are the nearest thing.
---@param search bs.PointSearch
---@param wants_all boolean
---@return fun(): string?, string?  each name, and its module or ""
local function listed_functions(search, wants_all)
  local tracefs = not wants_all and errors.try(tracepoint_points.tracefs, search)
  local list = tracefs and sysfs.read(tracefs .. "/available_filter_functions")
  if list then
    return list:gmatch "([^%s]+) ?%[?([%w_]*)%]?"
  end
  return (sysfs.read "/proc/kallsyms" or ""):gmatch " [tTwW] (%S+)\t?%[?([%w_]*)"
end

---@param name string
---@param module string
---@return boolean  false for padding, for parts of functions, and for code that was made at run time
local function is_function(name, module)
  local is_generated = module == "bpf" or module:find "^__builtin"
  return not (
    is_generated
    or name:find "^__pfx_"
    or name:find "^__cfi_"
    or name:find "^__ftrace_invalid"
    or name:find "%.cold"
  )
end

---@param search bs.PointSearch
---@param modules string  a glob
---@param pattern string
---@return table<string, string>  the module of each function
local function modules_by_function(search, modules, pattern)
  local is_glob = spelling.is_glob(pattern)
  if not is_glob and matches_glob(KERNEL, modules) and ids_in(search, KERNEL, pattern)[pattern] then
    return { [pattern] = KERNEL }
  end
  local found, start = {}, pattern:match "^[%w_]*"
  for name, module in listed_functions(search, not is_glob) do
    if name:sub(1, #start) == start and not found[name] then
      module = module == "" and KERNEL or module
      local is_match = matches_glob(name, pattern)
        or name:match "^(.-)%.%l" == pattern and not name:find "%.part%."
      local is_wanted = is_match and matches_glob(module, modules) and is_function(name, module)
      found[name] = is_wanted and not (is_glob and is_unsafe(name)) and module or nil
    end
  end
  return found
end

---@param signature? core.Signature
---@return table<string, bs.Argument>
---@return integer? count  if fentry can take them all
local function arguments_of(signature)
  local arguments, position = {}, 0
  local is_plain = signature and not signature.has_more and signature.result.class ~= "other"
  -- A large result takes the first register on x86.
  local is_shifted = signature and pt_regs.IS_X86 and signature.result.size > 16
  for _, parameter in ipairs(signature and not is_shifted and signature.parameters or {}) do
    if parameter.size > 8 or position == REGISTERS then
      is_plain = false
      break
    end
    local argument = calling_convention.typed({ from = "parameter", position = position }, parameter)
    arguments["arg" .. position], position = argument, position + 1
    calling_convention.add_name(arguments, parameter.name, argument)
  end
  for untyped = position, is_plain and -1 or REGISTERS - 1 do
    arguments["arg" .. untyped] = calling_convention.typed { from = "parameter", position = untyped }
  end
  return arguments, is_plain and position or nil
end

---@param name string
---@param btf? core.KernelFunctions
---@param id? integer
---@param is_in_kernel boolean  rather than in a module, whose ids mean nothing without its BTF
---@param wants_ends boolean
---@return bs.ResolvedPoint
local function build(name, btf, id, is_in_kernel, wants_ends)
  if is_unsafe(name) then
    errors.raise("unsupported", ("a probe on the kernel's %s can hang or crash the machine"):format(name))
  end
  local signature = btf and id and btf:signature(id)
  local arguments, count = arguments_of(signature)
  local function site(hook, values)
    local btf_id = count and is_in_kernel and id or nil
    return { hook = hook, func = name, btf_id = btf_id, argument_count = count, arguments = values }
  end
  local point = { begins = { site("kernel_entry", arguments) }, ends = {} }
  if wants_ends and not NEVER_RETURN[name] then
    local result = signature and signature.result
    local retval = not (result and result.class == "void")
      and calling_convention.typed({ from = "result" }, result)
    point.ends[1] = site("kernel_exit", { retval = retval or nil })
  end
  return point
end

---@param written bs.WrittenPoint
---@param search bs.PointSearch
---@return bs.PointMatch[]
function kernel_points.find(written, search)
  local pattern = written.fields[#written.fields]
  local modules = modules_by_function(search, written.fields[2] and written.fields[1] or "*", pattern)
  if not next(modules) then
    local hint = require("bpfscript.util.suggest").hint(
      pattern,
      lists.sorted_keys(ids_in(search, KERNEL, "*"))
    ) or "it may have been inlined, or be in a module that is not loaded"
    errors.raise("not_found", ("no kernel function '%s' can be traced"):format(pattern), hint)
  end
  local ids = {}
  return lists.map(lists.sorted_keys(modules), function(name)
    local module = modules[name]
    return {
      name = "kernel:" .. name,
      build = function(wants_ends)
        -- Each module's BTF comes with a copy of the kernel's, so a listing does without them.
        local is_skipped = module ~= KERNEL and (search.options.untyped or search.options.for_listing)
        ids[module] = ids[module] or is_skipped and {} or ids_in(search, module, pattern)
        local id = ids[module][name]
        return build(name, id and btf_of(search, module), id, module == KERNEL, wants_ends)
      end,
    }
  end)
end

return kernel_points
