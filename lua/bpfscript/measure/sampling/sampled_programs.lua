-- The programs whose samples a session keeps: those selected at any time, and all that they tail-call.

local code = require "bpfscript.core.code"
local core = require "bpfscript.core.programs"
local errors = require "bpfscript.util.errors"
local lists = require "bpfscript.util.lists"
local tail_calls = require "bpfscript.bpf.tail_calls"
local wait = require "bpfscript.system.wait"

local sampled_programs = {}

-- Nothing announces a change to a program array, so the arrays are read this often. Large ones are slow to
-- read, and may take only this share of the time.
local REFRESH_SECONDS, MOST_TIME_REFRESHING = 1, 0.005

---@class bs.SampledProgram
---@field program bs.Program  bare of attachments
---@field label string
---@field chain table<integer, boolean>  the ids that its runs can reach, its own included; none unless selected
---@field obstacle? "interpreted"|"hidden"  why no sample can be placed in it
---@field shared_with? string  a program that is not selected and can tail-call it too
---@field code? core.CodeFunction[]

---@class bs.SampledPrograms
---@field by_id table<integer, bs.SampledProgram>
---@field follower bs.Follower
---@field due number  when to refresh
---@field package descriptions table<integer, bs.Program>
---@field package names table<string, boolean>  of the programs that are selected by name alone
---@field package keep_code? boolean
local SampledPrograms = {}
SampledPrograms.__index = SampledPrograms

---@param program bs.Program
---@return string  what its frames call it
local function label(program)
  return program.name ~= "" and program.name or "prog_" .. program.id
end

---@param program bs.Program
---@param keep_code? boolean
---@return bs.SampledProgram
local function new_sampled(program, keep_code)
  local sampled = { program = program, label = label(program), chain = {} }
  local functions = errors.try(code.read, program.id, keep_code)
  if functions and not functions[1] then
    sampled.obstacle = "interpreted"
  elseif functions and not functions[1].address then
    sampled.obstacle = "hidden"
  end
  if keep_code then
    sampled.code = functions
  end
  return sampled
end

---@param self bs.SampledPrograms
---@param callees bs.Callees
local function find_other_callers(self, callees)
  for _, other in ipairs(core.describe(core.ids())) do
    if not self.by_id[other.id] then
      for _, id in ipairs(callees(other)) do
        local callee = self.by_id[id]
        if callee and not next(callee.chain) then
          callee.shared_with = callee.shared_with or label(other)
        end
      end
    end
  end
end

---@param self bs.SampledPrograms
---@param id integer  of a selected program
---@param callees bs.Callees
---@return bs.Program[]  what its chain has gained
local function new_in_chain(self, id, callees)
  local before = self.by_id[id] and self.by_id[id].chain or {}
  local gained = lists.filter(tail_calls.chain(id, callees, self.descriptions), function(program)
    return not before[program.id]
  end)
  -- A program's arrays can outlive it, and are then another's.
  if gained[1] and next(before) and not core.describe({ id })[1] then
    self.follower:forget(id)
    return {}
  end
  return gained
end

---Adds what the follower has selected by now, and the chains of those programs.
---@param started? number  when the caller began to work for this refresh
---@return bs.SampledProgram[] added
function SampledPrograms:refresh(started)
  started = started or wait.now()
  local callees = tail_calls.read()
  local added, has_new_callees = {}, false
  for _, id in ipairs(self.follower:ids()) do
    for _, program in ipairs(new_in_chain(self, id, callees)) do
      if not self.by_id[program.id] then
        self.by_id[program.id] = new_sampled(program, self.keep_code)
        table.insert(added, self.by_id[program.id])
        has_new_callees = has_new_callees or program.id ~= id
      end
      self.by_id[id].chain[program.id] = true
    end
  end
  if has_new_callees then
    find_other_callers(self, callees)
  end
  self.due = wait.now() + math.max(REFRESH_SECONDS, (wait.now() - started) / MOST_TIME_REFRESHING)
  return added
end

---@return bs.SampledProgram[]  by id
function SampledPrograms:list()
  return lists.map(lists.sorted_keys(self.by_id), function(id)
    return self.by_id[id]
  end)
end

---@return table<integer, core.CodeFunction[]>?  by id; nil if none was kept
function SampledPrograms:code()
  local kept = {}
  for id, sampled in pairs(self.by_id) do
    kept[id] = sampled.code
  end
  return next(kept) and kept
end

---A program that came and went between two refreshes is known by its name alone.
---@param self bs.SampledPrograms
---@param frame bs.Frame
---@return boolean
local function is_sampled(self, frame)
  return self.follower.selects_all or self.by_id[frame.program_id] ~= nil or self.names[frame.program] == true
end

---A program that a helper sets off is part of that helper's time, so its frames become kernel frames. One
---that a sampled program calls directly has replaced a function of that program, and is sampled too.
---@param stack bs.Frame[]
---@return bs.Frame[]? stack  nil if no sampled program is on it
function SampledPrograms:filter_stack(stack)
  local filtered, found, in_sampled = {}, false, false
  for depth, frame in ipairs(stack) do
    in_sampled = frame.kind == "bpf" and (in_sampled or is_sampled(self, frame))
    found = found or in_sampled
    if found and frame.kind == "bpf" and not in_sampled then
      filtered[depth] = { kind = "kernel", name = "bpf_prog_" .. frame.name, address = frame.address }
    else
      filtered[depth] = frame
    end
  end
  return found and filtered or nil
end

---It has no programs until its first refresh.
---@param follower bs.Follower  which its owner keeps up to date
---@param keep_code? boolean
---@return bs.SampledPrograms
function sampled_programs.new(follower, keep_code)
  local names = {}
  for _, term in ipairs(follower.terms) do
    if table.concat(lists.sorted_keys(term)) == "name" then
      names[term.name] = true
    end
  end
  return setmetatable(
    { follower = follower, by_id = {}, descriptions = {}, names = names, keep_code = keep_code, due = 0 },
    SampledPrograms
  )
end

return sampled_programs
