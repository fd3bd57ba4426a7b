-- Finds the maps and global variables of an object.

local btf_values = require "bpfscript.bpf.btf_values"
local check = require "bpfscript.util.check"
local core = require "bpfscript.core.maps"
local errors = require "bpfscript.util.errors"
local map_value = require "bpfscript.bpf.map_value"

local maps = {}

---@param file bs.ObjectFile
---@param fd integer  of one of its maps or programs
---@return bs.Opener
local function borrowing(file, fd)
  return function()
    -- This raises if the object is closed, when the descriptor may be another's.
    file:handle()
    return fd
  end
end

---@param file bs.ObjectFile  a loaded one
---@param defined core.ObjectMap
---@return bs.Map
local function value_of(file, defined)
  local about = core.describe_open(defined.fd)
  -- The file has the whole name, and also the types of maps for which the kernel takes none.
  about.name, about.key_type, about.value_type = defined.name, defined.key_type, defined.value_type
  return map_value.new(about, {
    open = borrowing(file, defined.fd),
    type_of = file.type_of,
    is_own = true,
    find_program = function(given)
      return borrowing(file, file:program(type(given) == "table" and given.name or given).fd)
    end,
    find_map = function(name)
      return maps.find(file, name)
    end,
  }, true)
end

---@param file bs.ObjectFile
---@param name string
---@return bs.Map
function maps.find(file, name)
  check.type(name, "string", "map")
  local names = {}
  for _, defined in ipairs(file:handle():maps()) do
    if defined.name == name then
      return value_of(file, defined)
    elseif not defined.is_global then
      names[#names + 1] = defined.name
    end
  end
  error(file:lacks("map", name, names))
end

---@param file bs.ObjectFile
---@param name string
---@return core.ObjectMap section
---@return core.DataType
---@return integer offset
local function find_variable(file, name)
  check.type(name, "string", "variable")
  local names = {}
  for _, about in ipairs(file:handle():maps()) do
    local has_variables = about.is_global and about.value_type > 0
    local members = has_variables and file.type_of(about.value_type).members
    for _, member in ipairs(members or {}) do
      if member.name == name then
        return about, file.type_of(member.type --[[@as integer]]), member.bit_offset / 8
      elseif not member.name:find ".%." then
        names[#names + 1] = member.name
      end
    end
  end
  local failure = file:lacks("global variable", name, names)
  if not names[1] then
    failure.hint = "it has none, or was compiled without -g"
  end
  error(failure)
end

---@param file bs.ObjectFile
---@param name string
---@return any
function maps.get_variable(file, name)
  return value_of(file, (find_variable(file, name))):get(name)
end

---@param file bs.ObjectFile
---@param name string
---@param value any
function maps.set_variable(file, name, value)
  local section, shape, offset = find_variable(file, name)
  if not file.is_loaded then
    local old, bytes =
      file:handle():initial(section.index), btf_values.codec(shape, file.type_of, name).encode(value)
    file:handle():set_initial(section.index, old:sub(1, offset) .. bytes .. old:sub(offset + #bytes + 1))
  elseif section.name:find "%.rodata" then
    local hint = "set it before the load: with --set, or the globals option of bs.object"
    errors.raise("bad_data", ("%s is a constant of %s"):format(name, file.path), hint)
  else
    value_of(file, section):set(name, value)
  end
end

return maps
