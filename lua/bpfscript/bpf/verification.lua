-- bs.verify: what the verifier and the JIT compiler make of the programs of an object file, of any type.

local check = require "bpfscript.util.check"
local core = require "bpfscript.core.verifier"
local errors = require "bpfscript.util.errors"
local lists = require "bpfscript.util.lists"
local object_file = require "bpfscript.bpf.object_file"
local text = require "bpfscript.util.text"
local verified_lines = require "bpfscript.bpf.verified_lines"

local verification = {}

---@class bs.VerifyOptions
---@field programs? string|string[]  names or globs
---@field globals? table<string, any>
---@field lines? boolean

local OPTIONS = { programs = "string|table", globals = "table", lines = "boolean" }

---@class bs.VerifiedProgram
---@field name string
---@field type string
---@field failure? bs.Error  why it does not load
---@field xlated_bytes? integer
---@field jited_bytes? integer
---@field verified_insns? integer  since Linux 5.16
---@field verified_share? number  of the verifier's limit
---@field lines? bs.VerifiedLine[]  the most visited first

---@class bs.Verification
---@field [integer] bs.VerifiedProgram  in the file's order
---@field notes string[]
local Verification = {}

function Verification:__tostring()
  local rows = lists.map(self, function(program)
    return {
      program.name,
      program.type,
      program.verified_insns and text.number(program.verified_insns) or "-",
      program.verified_share and text.percent(program.verified_share) or "-",
      program.jited_bytes and text.number(program.jited_bytes) or "-",
      program.failure and program.failure.message or "",
    }
  end)
  local parts = { text.table({ "PROGRAM", "TYPE", ">VERIFIED", ">LIMIT", ">JITED", "" }, rows) }
  for _, program in ipairs(self) do
    if program.lines then
      table.insert(parts, ("%s\n%s"):format(text.printable(program.name), tostring(program.lines)))
    end
  end
  return table.concat(parts, "\n\n")
end

---@param path string
---@param options bs.ObjectOptions
---@param action fun(file: bs.ObjectFile): any  gets the file before its load
---@return any result
local function with_file(path, options, action)
  local file = object_file.open(path)
  return errors.finally(function()
    file:configure(options)
    return action(file)
  end, function()
    file:close()
  end)
end

---@alias bs.LoadedProgram { program: core.ObjectProgram, records: core.ObjectLine[] }

---@param path string
---@param options bs.ObjectOptions
---@param loaded table<string, bs.LoadedProgram>  gains the programs that were loaded
---@return bs.Error? failure
local function try_load(path, options, loaded)
  return with_file(path, options, function(file)
    local _, failure = errors.try(file.load, file)
    for _, program in ipairs(failure and {} or file.programs) do
      loaded[program.name] = { program = program, records = core.source_lines(file:handle(), program.index) }
    end
    return failure
  end)
end

---A full log makes the verifier many times slower, and one that overflows fails the load. So it has its own.
---@param path string
---@param options bs.ObjectOptions
---@param found bs.VerifiedProgram
---@param records core.ObjectLine[]
---@return string? note
local function add_lines(path, options, found, records)
  return with_file(path, options, function(file)
    local instructions, is_cut = core.visits(file:handle(), file:program(found.name).index)
    found.lines = instructions[1] and verified_lines.of(instructions, records)
    local note = "the verifier's log of %s is over 256 MiB, so its lines have only a part of their visits"
    return is_cut and note:format(found.name) or nil
  end)
end

---@param path string
---@param options? bs.VerifyOptions
---@return bs.Verification
function verification.of(path, options)
  options = check.options(options, OPTIONS, "bs.verify")
  local chosen = with_file(check.type(path, "string", "bs.verify"), {}, function(file)
    return options.programs and file:select(options.programs) or file.programs
  end)
  local types = lists.map(chosen, function(program)
    return program.type
  end)
  -- A program array can name the other programs of its type, which then have to be loaded too.
  local loaded = {}
  local failure = try_load(path, { types = types, globals = options.globals }, loaded)

  local result = { notes = {} }
  for index, program in ipairs(chosen) do
    local alone = { programs = program.name, globals = options.globals }
    local found = { name = program.name, type = program.type or "unspec" }
    if failure and failure.program == program.name then
      found.failure = failure
    elseif not loaded[program.name] then
      found.failure = try_load(path, alone, loaded)
    end
    local own = loaded[program.name] or { program = {}, records = {} }
    found.xlated_bytes, found.jited_bytes = own.program.xlated_bytes, own.program.jited_bytes
    found.verified_insns, found.verified_share = own.program.verified_insns, own.program.verified_share
    if options.lines and (not found.failure or found.failure.log) then
      result.notes[#result.notes + 1] = add_lines(path, alone, found, own.records)
    end
    result[index] = found
  end
  return setmetatable(result, Verification)
end

return verification
