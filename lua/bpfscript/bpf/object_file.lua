-- Opens and loads a BPF object file, and explains the verifier's refusals.

local check = require "bpfscript.util.check"
local core = require "bpfscript.core.object"
local errors = require "bpfscript.util.errors"
local lists = require "bpfscript.util.lists"

local object_file = {}

local LOG_LINES = 20

---@class bs.ObjectFile
---@field path string
---@field programs core.ObjectProgram[]  after the load, only those that were loaded
---@field is_loaded? boolean
---@field is_closed? boolean
---@field type_of bs.TypeOf
---@field perf_bytes table<string, integer>  for each CPU, of the perf buffers that were given a size
---@field dependents table<{ close: function }, boolean>  are closed with it, and held weakly
---@field package opened core.Object
local File = {}
File.__index = File

---@return core.Object
function File:handle()
  if self.is_closed then
    errors.misuse "the object is closed"
  end
  return self.opened
end

---@param what string
---@param name string
---@param names string[]
---@return bs.Error
function File:lacks(what, name, names)
  table.sort(names)
  local hint = "it has " .. (names[1] and table.concat(names, ", ") or "none")
  return errors.new("not_found", ("%s has no %s named %s"):format(self.path, what, name), hint)
end

---@param name? string  may be left out where there is only one
---@return core.ObjectProgram
function File:program(name)
  local names = {}
  for _, program in ipairs(self.programs) do
    if program.name == name or (not name and #self.programs == 1) then
      return program
    end
    names[#names + 1] = program.name
  end
  if name then
    error(self:lacks("program", tostring(name), names))
  elseif names[1] then
    errors.raise("ambiguous", self.path .. " has several programs", "it has " .. table.concat(names, ", "))
  end
  error(errors.new("not_found", self.path .. " has no programs"))
end

---@param patterns string|string[]  names or globs, each of which has to match
---@return core.ObjectProgram[]  in the file's order
function File:select(patterns)
  local matches_glob, chosen = require("bpfscript.core.text").matches_glob, {}
  for _, pattern in ipairs(check.strings(patterns, "programs")) do
    local found = lists.filter(self.programs, function(program)
      return matches_glob(program.name, pattern)
    end)
    for _, program in ipairs(found[1] and found or { self:program(pattern) }) do
      chosen[program] = true
    end
  end
  return lists.filter(self.programs, function(program)
    return chosen[program]
  end)
end

---@param self bs.ObjectFile
---@param sizes table<string, integer>
local function resize_maps(self, sizes)
  local maps = {}
  for _, map in ipairs(self.opened:maps()) do
    maps[map.name] = not map.is_global and map or nil
  end
  for name, size in pairs(sizes) do
    local map = maps[name] or error(self:lacks("map", tostring(name), lists.sorted_keys(maps)))
    if check.type(size, "integer", "sizes: " .. name) < 1 or size > 2 ^ 30 then
      errors.misuse("sizes: %s: expected a number from 1 to 2^30, got %d", name, size)
    elseif map.type == "perf_event_array" then
      self.perf_bytes[name] = 2 ^ select(2, math.frexp(size - 1))
    else
      self.opened:resize(map.index, size)
    end
  end
end

---The verifier's EACCES and EINVAL say nothing; the end of its log does.
---@param path string
---@param failure bs.Error
---@return bs.Error
local function explained(path, failure)
  local detail = failure.detail or ""
  local log, after = detail:match "^(.*)\n%-%- END PROG LOAD LOG %-%-(.*)"
  local name = (after or detail):match "prog '([^'\n]*)': failed to load"
  if failure.kind == "permission" then
    return failure
  elseif not log then
    failure.hint = detail:match "libbpf: (prog '[^\n]*)" or detail:match "libbpf: ([^\n]*)"
    return failure
  end
  local lines, reason = {}, nil
  -- Linux 7.3 follows the reason with a page of explanation.
  local verdict, explanation = log:match "^(.*)\n(Verification failed: .*)"
  log = verdict or log
  -- Without its opening, the log's first line is only the end of one.
  for line in (log:match "BEGIN PROG LOAD LOG %-%-(.*)" or log:match "\n.*" or ""):gmatch "[^\n]+" do
    lines[#lines + 1] = line
    if not line:find "^processed %d+ insns" then
      reason = line
    end
  end
  if reason then
    failure.kind, failure.path, failure.program = "bad_data", path, name
    failure.log = table.concat(lines, "\n", math.max(1, #lines - LOG_LINES + 1))
    if explanation then
      failure.log = failure.log .. "\n\n" .. explanation
    end
    failure.message = ("the verifier rejected %s in %s: %s"):format(name or "a program", path, reason)
  end
  return failure
end

---Comes before the load.
---@param options bs.ObjectOptions
function File:configure(options)
  local types, globals = options.types and lists.set(lists.of(options.types)), options.globals
  local named = options.programs and lists.set(self:select(options.programs))
  for _, program in ipairs(self.programs) do
    if types and not types[program.type] then
      self.opened:choose(program.index, false)
    elseif named then
      self.opened:choose(program.index, named[program])
    end
  end
  resize_maps(self, options.sizes or {})
  for _, name in ipairs(lists.sorted_keys(globals or {})) do
    errors.misuse_as_bad_data(require("bpfscript.bpf.maps").set_variable, self, name, (globals or {})[name])
  end
end

function File:load()
  local _, failure = errors.try(self.opened.load, self.opened, self.path)
  if failure then
    error(explained(self.path, failure))
  end
  self.is_loaded = true
  self.programs = lists.filter(self.opened:programs(), function(program)
    return program.fd
  end)
end

function File:close()
  for dependent in pairs(self.dependents) do
    dependent:close()
  end
  self.is_closed = true
  self.opened:close()
end

---@param path string
---@return bs.ObjectFile
function object_file.open(path)
  local opened, failure = errors.try(core.open, path)
  if failure then
    failure.hint = nil
    if failure.kind == "bad_data" and failure.detail then
      failure.hint = failure.detail:match "libbpf: ([^\n]*)"
    end
    error(failure)
  end
  local self = setmetatable({ path = path, opened = opened, programs = opened:programs() }, File)
  self.perf_bytes, self.dependents = {}, setmetatable({}, { __mode = "k" })
  local types = {}
  function self.type_of(id)
    types[id] = types[id] or self:handle():type(id)
    return types[id]
  end
  return self
end

return object_file
