-- bs.programs and bs.program: describes the loaded BPF programs.

local attachments = require "bpfscript.bpf.attachments"
local check = require "bpfscript.util.check"
local core = require "bpfscript.core.programs"
local errors = require "bpfscript.util.errors"
local lists = require "bpfscript.util.lists"
local selector = require "bpfscript.bpf.selector"
local tail_calls = require "bpfscript.bpf.tail_calls"
local text = require "bpfscript.util.text"

local programs = {}

-- A program can be in every container, and a table makes all rows as wide as its widest.
local WIDEST_CELL = 200

---A description, which does not keep the program loaded.
---@class bs.Program
---@field id integer
---@field name string  in full, where the program has BTF
---@field type string
---@field tag string
---@field xlated_bytes integer
---@field jited_bytes integer
---@field verified_insns? integer  that the verifier went through; the kernel tells since Linux 5.16
---@field verified_share? number  of the verifier's limit
---@field uid integer  who loaded it
---@field btf boolean
---@field maps integer[]
---@field attachments bs.Attachment[]
---@field attach string  the attachments in words; empty if there are none
---@field tail_calls integer[]  the programs in the program arrays that it uses
---@field extensions integer[]  the freplace programs that have replaced its functions
---@field extends integer[]  of an freplace program: those whose functions it has replaced
---@field extends_type? string  and their type
---@field holders? bs.Holder[]  absent in a measurement's rows
---@field pins? string[]  likewise
---@field owner? string  likewise; its first holder, or else the top folder of its first pin, or else empty
local Program = {}
Program.__index = Program

function Program:__tostring()
  local place = self.attach ~= "" and " on " .. self.attach or ""
  return text.printable(("%s (id %d, %s%s)"):format(self:label(), self.id, self.type, place))
end

---@return string  its name, or one made from its tag where it has none
function Program:label()
  return self.name ~= "" and self.name or "prog_" .. self.tag
end

---@return string[] names  the entry function first; none without BTF
function Program:functions()
  check.self(self, Program, "program")
  return lists.map(core.functions(self.id), function(entry)
    return entry.name
  end)
end

---@param name string  or a glob
---@param options? { writable: boolean }
---@return bs.Map
function Program:map(name, options)
  check.self(self, Program, "program")
  local term = { program = self.id, name = check.type(name, "string", "map") }
  return require("bpfscript.bpf.running_maps").one(term, options)
end

---@param holder bs.Holder
---@return string
local function holder_in_words(holder)
  return ("%s(%d)"):format(holder.comm, holder.pid)
end

---@param options bs.TestRunOptions
---@return bs.TestRun
function Program:run(options)
  check.self(self, Program, "program")
  return require("bpfscript.bpf.test_runs").run_loaded(self, options)
end

---@param options bs.RunnerOptions
---@return bs.TestRunner
function Program:runner(options)
  check.self(self, Program, "program")
  return require("bpfscript.bpf.test_runs").runner_of_loaded(self, options)
end

---@param program bs.Program
---@return string
local function holders_in_words(program)
  local words = lists.map(program.holders or {}, holder_in_words)
  return table.concat(lists.extend(words, program.pins or {}), ",")
end

---@param words string
---@return string
local function cell_of(words)
  return words ~= "" and text.cut(text.printable(words), WIDEST_CELL) or "-"
end

local List = {}

---@param list bs.Program[]
function List.__tostring(list)
  local headings =
    { ">ID", "NAME", "TYPE", "TAG", ">XLATED", ">JITED", ">VERIFIED", ">LIMIT", "ATTACHED", "HELD BY" }
  local rows = lists.map(list, function(program)
    local holders = holders_in_words(program)
    return {
      program.id,
      program:label(),
      program.type,
      program.tag,
      program.xlated_bytes,
      program.jited_bytes,
      program.verified_insns or "-",
      program.verified_share and text.percent(program.verified_share) or "-",
      cell_of(program.attach),
      cell_of(holders),
    }
  end)
  return rows[1] and text.table(headings, rows) or "no BPF programs"
end

---Makes values of bare descriptions, with their attachments.
---@param found bs.Program[]
---@param of_processes? core.Attachment[]
---@param may_be_old? boolean  for a caller that asks again and again
---@return bs.Program[]
function programs.locate(found, of_processes, may_be_old)
  if found[1] then
    attachments.fill(found, of_processes, may_be_old)
  end
  for _, program in ipairs(found) do
    setmetatable(program, Program)
  end
  return setmetatable(found, List)
end

---Makes a value of a bare description at no cost, as if it were attached nowhere.
---@param program bs.Program
---@return bs.Program
function programs.unplaced(program)
  attachments.clear(program)
  return setmetatable(program, Program)
end

---As `locate`, and with holders, which takes a look at every process.
---@param found bs.Program[]
---@return bs.Program[]
function programs.complete(found)
  if not found[1] then
    return programs.locate(found)
  end
  local holders = require "bpfscript.bpf.holders"
  local processes, of_processes = holders.of_all_processes()
  local far = require("bpfscript.bpf.attach_points").far(found)
  holders.add_those_of(processes, far)
  local pins, tops = holders.pins()
  for _, program in ipairs(found) do
    program.holders, program.pins = processes[program.id] or {}, pins[program.id] or {}
    program.owner = program.holders[1] and holder_in_words(program.holders[1]) or tops[program.id] or ""
  end
  return programs.locate(found, lists.extend(of_processes, far))
end

---@return bs.Program[] programs  itself first, then all that it can reach by tail calls now
function Program:chain()
  check.self(self, Program, "program")
  return programs.locate(tail_calls.chain(self.id, tail_calls.read()))
end

---@param given? bs.Selector
---@param options? { required: boolean }  raise `not_found` for a term that selects nothing
---@return bs.Program[]
function programs.list(given, options)
  options = check.options(options, { required = "boolean" }, "bs.programs")
  local found, unmatched = selector.resolve(selector.parse(given))
  if unmatched and options.required then
    error(selector.no_match(unmatched))
  end
  return programs.complete(found)
end

---@param given bs.Selector
---@return bs.Program
function programs.one(given)
  local found = programs.list(check.type(given, "integer|string|table", "bs.program"), { required = true })
  if not found[1] then
    errors.raise("not_found", "no BPF program is loaded")
  elseif found[2] then
    local names = table.concat(lists.map(found, tostring), ", ")
    errors.raise("ambiguous", ("%d BPF programs match: %s"):format(#found, names), "choose one by its id")
  end
  return found[1]
end

return programs
