-- bs.object: a BPF object file that is loaded, and test runs of its programs.

local check = require "bpfscript.util.check"
local errors = require "bpfscript.util.errors"
local lists = require "bpfscript.util.lists"
local maps = require "bpfscript.bpf.maps"
local object_file = require "bpfscript.bpf.object_file"
local programs = require "bpfscript.bpf.programs"
local test_context = require "bpfscript.bpf.test_context"

local object = {}

---@class bs.Object
---@field path string
---@field programs bs.Program[]  in the file's order
---@field file bs.ObjectFile
---@field attach fun(self: bs.Object, options: bs.AttachOptions?): bs.Session  from init.lua
---@field package refusal? bs.Error  why `programs` cannot be read
local Object = require("bpfscript.util.classes").Object

-- An empty list would pass for the truth.
function Object:__index(key)
  if key == "programs" then
    error(self.refusal)
  end
  return Object[key]
end

function Object:__tostring()
  local listed = tostring(self.refusal or self.programs)
  return ("%s%s\n%s"):format(self.path, self.file.is_closed and " (closed)" or "", listed)
end

---@param self bs.Object
---@return bs.ObjectFile
local function file_of(self)
  check.self(self, Object, "object")
  return self.file
end

---@param name? string  may be left out where there is only one
---@return bs.Program
function Object:program(name)
  local id = file_of(self):program(check.type(name, "string|nil", "program")).id
  return lists.filter(self.programs, function(program)
    return program.id == id
  end)[1]
end

---@param name string
---@return bs.Map
function Object:map(name)
  return maps.find(file_of(self), name)
end

---@param name string  of a global variable
---@return any
function Object:get(name)
  return maps.get_variable(file_of(self), name)
end

---@param name string  of a global variable
---@param value any
function Object:set(name, value)
  maps.set_variable(file_of(self), name, value)
end

---@param name string  of a type, such as "struct event"
---@return fun(bytes: string): any
function Object:decoder(name)
  local decode =
    require("bpfscript.bpf.record_decoder").new(file_of(self), check.type(name, "string", "decoder"))
  return function(bytes)
    if type(bytes) ~= "string" then
      check.type(bytes, "bytes", "a decoder")
    end
    return decode(bytes, 0, #bytes)
  end
end

---@param options? bs.TestRunOptions
---@return bs.TestRun
function Object:run(options)
  return require("bpfscript.bpf.test_runs").run_in_file(file_of(self), options)
end

---@param options? bs.RunnerOptions
---@return bs.TestRunner
function Object:runner(options)
  return require("bpfscript.bpf.test_runs").runner_in_file(file_of(self), options)
end

function Object:close()
  file_of(self):close()
end

---@param file bs.ObjectFile  a loaded one
---@return bs.Object
local function object_of(file)
  local ids = lists.map(file.programs, function(program)
    return program.id
  end)
  -- Opening a program by its id takes CAP_SYS_ADMIN, which loading and running it do not.
  local described, failure = errors.catch("permission", require("bpfscript.core.programs").describe, ids)
  -- No process has put them anywhere yet, so none is looked at.
  local loaded = described and programs.locate(described, {})
  return setmetatable({ path = file.path, file = file, programs = loaded, refusal = failure }, Object)
end

---@class bs.ObjectOptions
---@field types? string|string[]  only the programs of these types are loaded
---@field programs? string|string[]  only those with these names or globs are loaded
---@field sizes? table<string, integer>  of maps: entries, or the bytes of a ring or of each CPU's perf buffer
---@field globals? table<string, any>  set before the load, so that constants can be

local OPTIONS = { types = "string|table", programs = "string|table", sizes = "table", globals = "table" }

---@param path string
---@param options? bs.ObjectOptions
---@return bs.Object
function object.load(path, options)
  options = check.options(options, OPTIONS, "bs.object")
  local file = object_file.open(check.type(path, "string", "bs.object"))
  return errors.closing_on_failure(file, function()
    file:configure(options)
    file:load()
    return object_of(file)
  end)
end

---@alias bs.FileProgram { name: string, type: string, runnable: boolean }

local FilePrograms = {}

---@param found bs.FileProgram[]
function FilePrograms.__tostring(found)
  local rows = lists.map(found, function(program)
    return { program.name, program.type }
  end)
  return require("bpfscript.util.text").table({ "NAME", "TYPE" }, rows)
end

---@param path string
---@return bs.FileProgram[]
function object.programs_in(path)
  local file = object_file.open(check.type(path, "string", "bs.programs_in"))
  file:close()
  local found = lists.map(file.programs, function(program)
    local type = program.type or "unspec"
    return { name = program.name, type = type, runnable = test_context.RUNNABLE[type] ~= nil }
  end)
  return setmetatable(found, FilePrograms)
end

---@class bs.EmptyProgram
---@field id integer
---@field package handle core.EmptyProgram
local Empty = {}
Empty.__index = Empty

function Empty:__tostring()
  return ("empty program %d"):format(self.id)
end

function Empty:close()
  check.self(self, Empty, "program")
  self.handle:close()
end

---@return bs.EmptyProgram
function object.empty_program()
  local handle, id = require("bpfscript.core.statistics").load_empty()
  return setmetatable({ handle = handle, id = id }, Empty)
end

return object
