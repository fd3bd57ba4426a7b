-- Which function of a program a probe goes on, and the cases in which none may.

local core = require "bpfscript.core.programs"
local errors = require "bpfscript.util.errors"
local lists = require "bpfscript.util.lists"
local sysfs = require "bpfscript.system.sysfs"

local probe_target = {}

---On x86 before 6.7, a probe overwrites the register that counts a subprogram's tail calls, and the chain
---can then loop for ever. That cannot be tried safely, so here alone the version decides.
---@return boolean
local function probes_break_tail_calls()
  return jit.arch == "x64" and sysfs.kernel_version() < 6007
end

---@param program bs.Program
---@param name? string  of a subprogram; the entry function if nil
---@return integer type_id  of the function, in the program's BTF
function probe_target.find(program, name)
  if not program.btf then
    errors.raise("unsupported", "it has no BTF")
  elseif program.jited_bytes == 0 then
    errors.raise("unsupported", "it is not compiled by the JIT")
  end
  local functions = core.functions(program.id)
  for position, entry in ipairs(functions) do
    if not name or entry.name == name then
      if position > 1 and probes_break_tail_calls() and core.may_tail_call(program.id, position) then
        local message = "%s may make a tail call, and a probe on it can hang x86 kernels before 6.7"
        errors.raise(
          "unsupported",
          message:format(name),
          "measure the whole program, or use profile.lua --by func"
        )
      end
      return entry.type_id
    end
  end
  local names = lists.map(functions, function(entry)
    return entry.name
  end)
  local hint = ("it has %s; a function that was inlined cannot be probed"):format(table.concat(names, ", "))
  return errors.raise("bad_data", ("it has no function named %s"):format(name), hint)
end

return probe_target
