-- A BPF object file, loaded without being attached, and test runs of its programs.

local check = require "bpfscript.check"
local core = require "bpfscript.core.object"
local errors = require "bpfscript.errors"
local lists = require "bpfscript.lists"
local programs = require "bpfscript.programs"

local object = {}

-- An Ethernet frame of 64 bytes, with an empty UDP datagram from 192.0.2.1 to 192.0.2.2.
local DEFAULT_PACKET = "\2\0\0\0\0\2\2\0\0\0\0\1\8\0"
  .. "\69\0\0\50\0\0\0\0\64\17\246\183\192\0\2\1\192\0\2\2"
  .. "\48\57\0\9\0\30\0\0"
  .. ("\0"):rep(22)
local TAKES_NO_PACKET = lists.set { "raw_tracepoint", "syscall", "tracing" }

---@class bs.Object
---@field path string
---@field programs bs.Program[]  in the file's order
---@field package handle? core.Object
local Object = {}
Object.__index = Object

function Object:__tostring()
  return ("%s%s\n%s"):format(self.path, self.handle and "" or " (closed)", tostring(self.programs))
end

---@param name? string  may be left out where there is only one
---@return bs.Program
function Object:program(name)
  check.self(self, Object, "object")
  check.type(name, "string|nil", "program")
  local names = {}
  for _, program in ipairs(self.programs) do
    if program.name == name or (not name and #self.programs == 1) then
      return program
    end
    names[#names + 1] = program.name
  end
  local message = name and ("%s has no program named %s"):format(self.path, name)
    or ("%s has several programs"):format(self.path)
  return errors.raise(name and "not_found" or "ambiguous", message, "it has " .. table.concat(names, ", "))
end

---@class bs.TestRunOptions
---@field program? string
---@field runs? integer
---@field data? string  the packet

---@param options? bs.TestRunOptions
---@return { retval: integer, nanoseconds: number }  the last verdict, and the kernel's mean time for a run
function Object:run(options)
  options = check.options(options, { program = "string", runs = "integer", data = "bytes" }, "run")
  local program = self:program(options.program)
  local handle = self.handle or errors.misuse "the object is closed"
  local packet = options.data or not TAKES_NO_PACKET[program.type] and DEFAULT_PACKET or nil
  local retval, nanoseconds = handle:run(program.name, options.runs or 1, packet)
  return { retval = retval, nanoseconds = nanoseconds }
end

function Object:close()
  check.self(self, Object, "object")
  if self.handle then
    self.handle:close()
    self.handle = nil
  end
end

---@param path string
---@return bs.Object
function object.load(path)
  local handle = core.load(check.type(path, "string", "bs.object"))
  local loaded = programs.locate(require("bpfscript.core.programs").describe(handle:program_ids()))
  return setmetatable({ path = path, handle = handle, programs = loaded }, Object)
end

return object
