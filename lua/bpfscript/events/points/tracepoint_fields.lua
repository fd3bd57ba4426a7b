-- Reads the fields of a tracepoint's record from its format file in tracefs.

local lists = require "bpfscript.util.lists"

local tracepoint_fields = {}

local SIZES = lists.set { 1, 2, 4, 8 }
local MAX_ELEMENTS = 16
-- Beside those that end in "name" or "path". Other parameters of the type char * are buffers.
local STRINGS = lists.set { "special", "specialfile", "new_root", "put_old", "type", "_type", "_description" }

-- The format of a system call gives every parameter eight bytes without a sign, so its type's name decides.
local TYPES = {}
for size_and_sign, names in pairs {
  [-8] = "long,long long,loff_t,off_t,ssize_t,s64,__s64",
  [-4] = "int,pid_t,clockid_t,timer_t,mqd_t,key_t,key_serial_t,rwf_t,s32,__s32",
  [4] = "unsigned,unsigned int,uint,uid_t,gid_t,qid_t,u32,__u32,uint32_t",
  [2] = "umode_t",
} do
  for name in names:gmatch "[^,]+" do
    TYPES[name] = size_and_sign
  end
end

---@class bs.TracepointField
---@field name string
---@field type string
---@field offset integer
---@field size integer
---@field signed boolean
---@field is_array boolean
---@field count? integer  of an array's elements

---@param format string
---@return bs.TracepointField[]  without those that every record starts with, which BPF cannot read
function tracepoint_fields.parse(format)
  local fields = {}
  for declaration, offset, size, signed in
    format:gmatch "field:([^;\n]+);%s*offset:(%d+);%s*size:(%d+);%s*signed:(%d)"
  do
    local plain, count = declaration:match "^(.*[%w_])%[([^%]]*)%]$"
    local type_name, name = (plain or declaration):match "^(.-) *([%a_][%w_]*)$"
    if name and not name:find "^common_" then
      fields[#fields + 1] = {
        name = name,
        type = type_name:gsub("const ", ""),
        offset = tonumber(offset),
        size = tonumber(size),
        signed = signed == "1",
        is_array = plain ~= nil,
        count = tonumber(count or ""),
      }
    end
  end
  return fields
end

---@param argument table  with its place
---@param field bs.TracepointField  a system call's parameter
---@return bs.Argument argument
function tracepoint_fields.typed_as_parameter(argument, field)
  local size = TYPES[field.type] or field.type:find "^enum [%w_]+$" and 4 or 8
  argument.size, argument.signed = math.abs(size), size < 0
  argument.is_address = (field.type:find "%*" or field.type:find "^cap_user_") and true or nil
  local is_named_so = STRINGS[field.name] or field.name:find "name$" or field.name:find "path$"
  argument.is_string = is_named_so and field.type:find "^char %*$" and true or nil
  return argument
end

---@param field bs.TracepointField
---@param is_syscall boolean
---@return bs.Argument?
local function argument_of(field, is_syscall)
  local argument = { from = "field", offset = field.offset, size = field.size, signed = field.signed }
  local location, element = field.type:match "^__(%l+)_loc (.*)$"
  if location then
    argument.from, argument.signed, argument.relative = "dynamic_text", false, location == "rel" or nil
    return element:find "^char ?%[" and argument or nil
  elseif field.is_array and field.type == "char" and field.size > 0 then
    return { from = "inline_text", offset = field.offset, length = field.size, size = 1, signed = false }
  elseif is_syscall and field.size == 8 then
    return tracepoint_fields.typed_as_parameter(argument, field)
  end
  argument.is_address = not field.is_array and field.type:find "%*" and true or nil
  return SIZES[field.size] and argument or nil
end

---The elements of an array of numbers are NAME0, NAME1 and so on.
---@param fields bs.TracepointField[]
---@param is_syscall boolean
---@return table<string, bs.Argument>
function tracepoint_fields.arguments(fields, is_syscall)
  local arguments, position = {}, 0
  for _, field in ipairs(fields) do
    local argument = argument_of(field, is_syscall)
    arguments[field.name] = argument
    if field.name ~= "__syscall_nr" then
      arguments["arg" .. position], position = arguments["arg" .. position] or argument, position + 1
    end
    local size = field.count and field.type ~= "char" and field.size / field.count
    for index = 0, SIZES[size] and math.min(field.count, MAX_ELEMENTS) - 1 or -1 do
      local element =
        { from = "field", offset = field.offset + index * size, size = size, signed = field.signed }
      arguments[field.name .. index] = arguments[field.name .. index] or element
    end
  end
  return arguments
end

return tracepoint_fields
