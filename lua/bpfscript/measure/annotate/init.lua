-- bs.annotate: a profile's samples for each source line and each machine instruction of its BPF programs.

local check = require "bpfscript.util.check"
local core = require "bpfscript.core.code"
local errors = require "bpfscript.util.errors"
local lists = require "bpfscript.util.lists"
local model = require "bpfscript.profile.model"

local annotate = {}

---@class bs.AnnotateOptions
---@field asm? boolean  with the machine code of each line

---@class bs.Charged
---@field total number
---@field share number  of the profile's total
---@field samples number

---@class bs.AnnotatedCall: bs.Charged
---@field name string  of a kernel function
---@field calls bs.AnnotatedCall[]  under a helper: the functions in which its samples fell, largest first

---@class bs.AnnotatedInstruction: bs.Charged
---@field offset integer  in its function
---@field text string
---@field callee? string

---@class bs.AnnotatedLine: bs.Charged
---@field file? string  absent for code that has no line
---@field line? integer
---@field source? string
---@field calls bs.AnnotatedCall[]  the helpers, largest first
---@field instructions bs.AnnotatedInstruction[]

---@class bs.AnnotatedFunction: bs.Charged
---@field name string
---@field program string
---@field program_id? integer
---@field lines bs.AnnotatedLine[]  by file, its own first, then by number
---@field package by_position table<string, bs.AnnotatedLine>
---@field package by_address table<string, bs.Charged>

---@class bs.Annotation
---@field [integer] bs.AnnotatedFunction  those that have samples, largest first
---@field notes string[]
---@field unit string
local Annotation = {}
Annotation.__index = Annotation

function Annotation:__tostring()
  return require("bpfscript.measure.annotate.source_listing").render(self)
end

---@param fields table
---@return any
local function uncharged(fields)
  fields.total, fields.share, fields.samples = 0, 0, 0
  return fields
end

---@param part bs.Charged
---@param more bs.Charged
local function charge(part, more)
  part.total, part.share = part.total + more.total, part.share + more.share
  part.samples = part.samples + more.samples
end

---@param list { total: number, name: string, program_id: integer? }[]
local function sort_largest_first(list)
  table.sort(list, function(a, b)
    if a.total ~= b.total then
      return a.total > b.total
    end
    return a.name < b.name or a.name == b.name and (a.program_id or 0) < (b.program_id or 0)
  end)
end

---@param func bs.AnnotatedFunction
---@param at bs.Frame|core.CodeLine|{}
---@return bs.AnnotatedLine
local function line_at(func, at)
  local key = at.file and at.line and at.line .. ":" .. at.file or ""
  if not func.by_position[key] then
    local line = uncharged { calls = {}, instructions = {} }
    if key ~= "" then
      line.file, line.line, line.source = at.file, at.line, at.source
    end
    func.by_position[key], func.lines[#func.lines + 1] = line, line
  end
  return func.by_position[key]
end

---@param caller bs.AnnotatedLine|bs.AnnotatedCall
---@param name string
---@return bs.AnnotatedCall
local function call_of(caller, name)
  for _, call in ipairs(caller.calls) do
    if call.name == name then
      return call
    end
  end
  table.insert(caller.calls, uncharged { name = name, calls = {} })
  return caller.calls[#caller.calls]
end

---@param profile bs.Profile
---@return bs.AnnotatedFunction[]
local function charge_samples(profile)
  local functions, known = {}, {}
  for sample in profile:samples() do
    local frame, depth = model.innermost_bpf(sample.stack)
    if frame then
      local program = frame.program or frame.name
      local key = ("%d %s\0%s"):format(frame.program_id or 0, program, frame.name)
      if not known[key] then
        known[key] = uncharged { name = frame.name, program = program, program_id = frame.program_id }
        known[key].lines, known[key].by_position, known[key].by_address = {}, {}, {}
        functions[#functions + 1] = known[key]
      end
      local func, address = known[key], frame.address or ""
      func.by_address[address] = func.by_address[address] or uncharged {}
      local line = line_at(func, frame)
      local helper = sample.stack[depth + 1] and call_of(line, sample.stack[depth + 1].name)
      local leaf = sample.stack[depth + 2] and call_of(helper, sample.stack[#sample.stack].name)
      local share = profile.total > 0 and sample.total / profile.total or 0
      for _, part in ipairs { func, func.by_address[address], line, helper, leaf } do
        charge(part, { total = sample.total, share = share, samples = sample.count })
      end
    end
  end
  return functions
end

---@param address string
---@param start string
---@return number  from their last 48 bits, which a number holds exactly
local function offset_of(address, start)
  local function low(hex)
    hex = ("0"):rep(12) .. hex:sub(3)
    return (tonumber(hex:sub(-12, -7), 16) or 0) * 2 ^ 24 + (tonumber(hex:sub(-6), 16) or 0)
  end
  return (low(address) - low(start)) % 2 ^ 48
end

---An id in a recording may be another program's by now, so the name and the addresses must agree too.
---@param func bs.AnnotatedFunction
---@param candidates core.CodeFunction[]
---@return core.CodeFunction?
local function code_of(func, candidates)
  local address = next(func.by_address) or ""
  return lists.filter(candidates, function(code)
    return code.name == func.name and code.address and offset_of(address, code.address) < code.size
  end)[1]
end

---@param func bs.AnnotatedFunction
---@param code core.CodeFunction
---@return bs.AnnotatedInstruction[]
local function add_instructions(func, code)
  local instructions, position = core.disassemble(code.bytes, code.address), 0
  local charged = {}
  for address, part in pairs(func.by_address) do
    charged[offset_of(address, code.address)] = part
  end
  for index, instruction in ipairs(instructions) do
    uncharged(instruction)
    local following = instructions[index + 1] and instructions[index + 1].offset or code.size
    for offset = instruction.offset, following - 1 do
      if charged[offset] then
        charge(instruction --[[@as bs.AnnotatedInstruction]], charged[offset])
      end
    end
    while code.lines[position + 1] and code.lines[position + 1].offset <= instruction.offset do
      position = position + 1
    end
    table.insert(line_at(func, code.lines[position] or {}).instructions, instruction)
  end
  return instructions
end

---@param instructions bs.AnnotatedInstruction[]
---@param subprograms table<string, string>  names by address
local function symbolize_callees(instructions, subprograms)
  local unknown = {}
  for _, instruction in ipairs(instructions) do
    if instruction.callee and not subprograms[instruction.callee] then
      table.insert(unknown, instruction.callee)
    end
  end
  local in_kernel = unknown[1] and core.symbolize_kernel(lists.unique(unknown)) or {}
  for _, instruction in ipairs(instructions) do
    local address = instruction.callee
    instruction.callee = subprograms[address] or in_kernel[address] or address
  end
end

---@param func bs.AnnotatedFunction
---@param own_file? string
local function put_in_order(func, own_file)
  table.sort(func.lines, function(a, b)
    if a.file == b.file then
      return (a.line or 0) < (b.line or 0)
    elseif own_file and (a.file == own_file or b.file == own_file) then
      return a.file == own_file
    end
    return (a.file or "") < (b.file or "")
  end)
  for _, line in ipairs(func.lines) do
    sort_largest_first(line.calls)
    for _, call in ipairs(line.calls) do
      sort_largest_first(call.calls)
    end
  end
  func.by_position, func.by_address = nil, nil
end

---@param profile bs.Profile
---@param options? bs.AnnotateOptions
---@return bs.Annotation
function annotate.of(profile, options)
  if type(profile) ~= "table" or not profile.tables then
    errors.misuse("bs.annotate: expected a profile, got %s", type(profile))
  end
  options = check.options(options, { asm = "boolean" }, "bs.annotate")
  local functions = charge_samples(profile)
  sort_largest_first(functions)
  local programs = model.memo(function(id)
    local code = profile.code and profile.code[id]
    if not code and id > 0 then
      code = errors.try(core.read, id, true)
    end
    return code or {}
  end)

  local notes, instructions, subprograms = {}, {}, {}
  for _, func in ipairs(functions) do
    local candidates = programs[func.program_id or 0]
    local code = code_of(func, candidates)
    local lines = code and code.lines or {}
    for _, at in ipairs(lines) do
      line_at(func, at)
    end
    if not code then
      notes[#notes + 1] = ("the code of %s can no longer be read, so only its lines with samples are shown"):format(
        func.program
      )
    elseif options.asm and code.bytes then
      lists.extend(instructions, add_instructions(func, code))
      for _, other in ipairs(candidates) do
        subprograms[other.address] = other.name
      end
    end
    put_in_order(func, lines[1] and lines[1].file)
  end
  symbolize_callees(instructions, subprograms)
  return setmetatable(
    lists.extend({ notes = lists.unique(notes), unit = profile.unit }, functions),
    Annotation
  )
end

return annotate
