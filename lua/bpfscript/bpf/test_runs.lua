-- object:run and program:run, and the way to a runner from an object or from a loaded program.

local check = require "bpfscript.util.check"
local errors = require "bpfscript.util.errors"
local packets = require "bpfscript.bpf.packets"
local test_context = require "bpfscript.bpf.test_context"
local test_run = require "bpfscript.core.test_run"
local test_runner = require "bpfscript.bpf.test_runner"
local wait = require "bpfscript.system.wait"

local test_runs = {}

local MOST_RESTARTS = 100

---A program that is open for test runs.
---@class bs.TestTarget
---@field name string
---@field type string
---@field id integer
---@field fd integer
---@field file? bs.ObjectFile  which owns the descriptor
---@field descriptor? core.Descriptor  or this does

---@class bs.TestRunOptions
---@field program? string  of an object
---@field live? boolean  for a loaded program: it may run on its live maps
---@field runs? integer
---@field data? string  the packet
---@field context? string|table  bytes, or fields by name

---@class bs.RunnerOptions
---@field program? string
---@field live? boolean
---@field data? string|string[]
---@field context? string|table

---@class bs.TestRun
---@field retval integer  of the last run
---@field nanoseconds number  the mean for a run, with the test's own cost
---@field data? string  the packet as the last run left it
---@field context? string|table  likewise, in the form in which it was given
---@field restarts integer  how often a signal made the runs start again

---The kernel gives up at any signal, and does not tell how far it had come. So the runs start again.
---@param target bs.TestTarget
---@param has_context boolean
---@return bs.TestRun
local function despite_signals(target, has_context, ...)
  for restarts = 0, MOST_RESTARTS do
    local run, failure = errors.try(test_run.repeated, target.fd, ...)
    if not failure then
      run.restarts = restarts
      return run
    elseif failure.kind ~= "interrupted" or wait.has_interrupt() then
      error(test_runner.explained(failure, target, has_context))
    end
  end
  local message = ("signals cut the runs of %s short %d times"):format(target.name, MOST_RESTARTS + 1)
  return errors.raise("limit", message, "ask for fewer runs at a time")
end

---@param target bs.TestTarget
---@param options bs.TestRunOptions
---@return bs.TestRun
local function run(target, options)
  local kind, packet, given = test_context.RUNNABLE[target.type] or {}, options.data, options.context
  if not packet and not kind.default and target.type ~= "tracing" then
    packet = packets.DEFAULT
  end
  local context = test_context.encode(target, given, packet)
  local context_return = given and (kind.is_in_place and "in_place" or "copied")
  local result = despite_signals(
    target,
    given ~= nil,
    options.runs or 1,
    packet,
    context,
    options.data ~= nil,
    context_return
  )
  if type(given) == "table" then
    local bytes = result.context --[[@as string]]
    result.context = test_context.codec(target).decode(bytes)
  end
  return result
end

---@param file bs.ObjectFile
---@param name? string
---@return bs.TestTarget
local function target_in_file(file, name)
  -- This raises if the object is closed, when its descriptors may be another's.
  file:handle()
  local program = file:program(name)
  return { name = program.name, type = program.type, id = program.id, fd = program.fd, file = file }
end

---@param program bs.Program
---@param is_live? boolean
---@return bs.TestTarget
local function loaded_target(program, is_live)
  if not is_live then
    errors.misuse "a test run of a loaded program changes its live maps; give live = true to allow that"
  end
  local fd, descriptor = require("bpfscript.core.maps").open_program(program.id)
  return { name = program:label(), type = program.type, id = program.id, fd = fd, descriptor = descriptor }
end

---@param file bs.ObjectFile  a loaded one
---@param options? bs.TestRunOptions
---@return bs.TestRun
function test_runs.run_in_file(file, options)
  local schema = { program = "string", runs = "integer", data = "bytes", context = "bytes|table" }
  options = check.options(options, schema, "run")
  return run(target_in_file(file, options.program), options)
end

---@param program bs.Program
---@param options? bs.TestRunOptions
---@return bs.TestRun
function test_runs.run_loaded(program, options)
  local schema = { live = "boolean", runs = "integer", data = "bytes", context = "bytes|table" }
  options = check.options(options, schema, "run")
  local target = loaded_target(program, options.live)
  return errors.finally(function()
    return run(target, options)
  end, function()
    target.descriptor:close()
  end)
end

---@param file bs.ObjectFile  a loaded one
---@param options? bs.RunnerOptions
---@return bs.TestRunner
function test_runs.runner_in_file(file, options)
  options =
    check.options(options, { program = "string", data = "bytes|table", context = "bytes|table" }, "runner")
  return test_runner.open(target_in_file(file, options.program), options)
end

---@param program bs.Program
---@param options? bs.RunnerOptions
---@return bs.TestRunner
function test_runs.runner_of_loaded(program, options)
  options =
    check.options(options, { live = "boolean", data = "bytes|table", context = "bytes|table" }, "runner")
  return test_runner.open(loaded_target(program, options.live), options)
end

return test_runs
