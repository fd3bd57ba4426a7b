-- The programs whose samples a session keeps: those selected at any time, and all that they tail-call.

local code = require "bpfscript.core.code"
local core = require "bpfscript.core.programs"
local errors = require "bpfscript.util.errors"
local lists = require "bpfscript.util.lists"
local selector = require "bpfscript.bpf.selector"
local wait = require "bpfscript.system.wait"

local selection = {}

local REFRESH_SECONDS = 1
-- Large program arrays are slow to list, and are listed so much less often.
local MOST_TIME_REFRESHING = 0.005

---@class bs.Member
---@field program bs.Program  bare of attachments
---@field label string
---@field chain table<integer, boolean>  the ids that its runs can reach, its own included
---@field obstacle? "interpreted"|"hidden"  why no sample can be placed in it
---@field shared_with? string  a program that is not selected and can tail-call it too
---@field code? core.CodeFunction[]

---@class bs.Selection
---@field members table<integer, bs.Member>  by id
---@field due number  when to refresh
---@field package terms bs.SelectorTerm[]
---@field package names table<string, boolean>  of the programs that were selected by name alone
---@field package everything boolean
---@field package keep_code? boolean
local Selection = {}
Selection.__index = Selection

---@param program bs.Program
---@return string
local function label(program)
  return program.name ~= "" and program.name or "prog_" .. program.id
end

---@return fun(program: bs.Program): integer[]  the programs in its program arrays
local function tail_calls()
  local in_array = {}
  for _, slot in ipairs(core.attachments "arrays") do
    in_array[slot.other] = lists.extend(in_array[slot.other] or {}, { slot.program })
  end
  return function(program)
    local callees = {}
    for _, map in ipairs(program.maps) do
      lists.extend(callees, in_array[map] or {})
    end
    return callees
  end
end

---@param program bs.Program
---@param keep_code? boolean
---@return bs.Member
local function new_member(program, keep_code)
  local functions = errors.try(code.read, program.id, keep_code)
  local hidden = functions and functions[1] and not functions[1].address
  return {
    program = program,
    label = label(program),
    chain = {},
    obstacle = hidden and "hidden" or functions and not functions[1] and "interpreted" or nil,
    code = keep_code and functions or nil,
  }
end

---@param first bs.Program
---@param callees fun(program: bs.Program): integer[]
---@param known table<integer, bs.Program>  a cache
---@return bs.Program[]
local function chain_of(first, callees, known)
  local chain, seen = { first }, { [first.id] = true }
  for _, program in ipairs(chain) do
    for _, id in ipairs(callees(program)) do
      known[id] = known[id] or core.describe({ id })[1]
      chain[#chain + 1], seen[id] = not seen[id] and known[id] or nil, true
    end
  end
  return chain
end

---@param self bs.Selection
---@param callees fun(program: bs.Program): integer[]
local function find_other_callers(self, callees)
  for _, other in ipairs(core.describe(core.ids())) do
    for _, id in ipairs(self.members[other.id] and {} or callees(other)) do
      local member = self.members[id]
      if member and not next(member.chain) then
        member.shared_with = member.shared_with or label(other)
      end
    end
  end
end

---@return bs.Member[] added
function Selection:refresh()
  local started, callees = wait.now(), tail_calls()
  local added, known, follows_calls = {}, {}, false
  for _, selected in ipairs((selector.resolve(self.terms))) do
    for _, program in ipairs(chain_of(selected, callees, known)) do
      if not self.members[program.id] then
        self.members[program.id] = new_member(program, self.keep_code)
        added[#added + 1], follows_calls = self.members[program.id], follows_calls or program ~= selected
      end
      self.members[selected.id].chain[program.id] = true
    end
  end
  if follows_calls then
    find_other_callers(self, callees)
  end
  self.due = wait.now() + math.max(REFRESH_SECONDS, (wait.now() - started) / MOST_TIME_REFRESHING)
  return added
end

---@return string
function Selection:describe()
  return require("bpfscript.util.text").printable(
    table.concat(lists.map(self.terms, selector.describe), ", ")
  )
end

---@return bs.Member[]  by id
function Selection:list()
  return lists.map(lists.sorted_keys(self.members), function(id)
    return self.members[id]
  end)
end

---A program that came and went between two refreshes is known by its name alone.
---@param self bs.Selection
---@param frame bs.Frame
---@return boolean
local function is_member(self, frame)
  return self.everything or self.members[frame.program_id] ~= nil or self.names[frame.program] == true
end

---A program that a helper sets off is part of that helper's time, so its frames pass as the kernel's. One
---that a member calls directly has replaced a function of that member, and is a member too.
---@param stack bs.Frame[]
---@return bs.Frame[]? stack  nil if no member is on it
function Selection:claim(stack)
  local claimed, found, caller_is_member = {}, false, false
  for depth, frame in ipairs(stack) do
    caller_is_member = frame.kind == "bpf" and (caller_is_member or is_member(self, frame))
    found = found or caller_is_member
    claimed[depth] = found
        and frame.kind == "bpf"
        and not caller_is_member
        and { kind = "kernel", name = "bpf_prog_" .. frame.name, address = frame.address }
      or frame
  end
  return found and claimed or nil
end

---Raises unless every term selects something now.
function Selection:require_matches()
  local _, unmatched = selector.resolve(self.terms)
  if unmatched then
    error(selector.no_match(unmatched))
  end
end

---It has no members until its first refresh.
---@param given bs.Selector
---@param keep_code? boolean
---@return bs.Selection
function selection.open(given, keep_code)
  local terms = selector.parse(given)
  local self = { terms = terms, members = {}, names = {}, everything = false, keep_code = keep_code, due = 0 }
  for _, term in ipairs(terms) do
    local keys = table.concat(lists.sorted_keys(term))
    self.everything = self.everything or keys == ""
    if keys == "name" then
      self.names[term.name] = true
    end
  end
  return setmetatable(self, Selection)
end

return selection
