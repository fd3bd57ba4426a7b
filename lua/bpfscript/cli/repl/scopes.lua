-- The names that the REPL knows: top-level locals, which last from one input to the next, and globals.
--
-- A chunk gets one more statement, which hands over a closure for each word in it. The closures that have an
-- upvalue are those of its locals, and later chunks reach the very same variables through them.

local errors = require "bpfscript.util.errors"
local lists = require "bpfscript.util.lists"
local suggest = require "bpfscript.util.suggest"

local scopes = {}

local KEEP = "__keep_locals"

local RESERVED = "and break do else elseif end false for function goto if in local nil not or repeat return then "
  .. "true until while"

scopes.KEYWORDS = {}
for word in RESERVED:gmatch "%a+" do
  table.insert(scopes.KEYWORDS, word)
end
local IS_KEYWORD = lists.set(scopes.KEYWORDS)

---@class bs.Scope
---@field package locals table<string, function>
---@field package assigned table<string, boolean>  globals that were set in the REPL, even to nil
---@field package strict table  the environment of what is typed
---@field package lenient table  that of a script, in which an unknown name is nil as usual
local Scope = {}
Scope.__index = Scope

---@param name string
---@return any
function Scope:get(name)
  if self.locals[name] then
    return (select(2, debug.getupvalue(self.locals[name], 1)))
  end
  return _G[name]
end

---@param name string
---@param value any
function Scope:set(name, value)
  if self.locals[name] then
    debug.setupvalue(self.locals[name], 1, value)
  else
    _G[name] = value
    self.assigned[name] = true
  end
end

---@param map table
---@return string[]
local function names_in(map)
  local names = {}
  for key in pairs(map) do
    if type(key) == "string" then
      names[#names + 1] = key
    end
  end
  return names
end

---@return string[]
function Scope:names()
  return lists.extend(names_in(self.locals), names_in(_G))
end

---@param prefix string
---@param name any
---@param known string[]
local function refuse(prefix, name, known)
  local hint = suggest.hint(tostring(name), known)
  errors.misuse("'%s%s' is not defined%s", prefix, tostring(name), hint and (" (%s)"):format(hint) or "")
end

---Makes a field that the module lacks an error.
---@param module table
---@param name string
function scopes.guard(module, name)
  setmetatable(module, {
    __index = function(_, key)
      refuse(name .. ".", key, names_in(module))
    end,
  })
end

---@param source string  which compiles
---@return integer  the position before a final top-level `return`, or else the end
local function end_of_statements(source)
  local position = #source
  local reversed, from = source:reverse(), 1
  -- A statement can follow, and a stray bracket is not swallowed by a comment.
  while not load(source:sub(1, position) .. " do end") or load(source:sub(1, position) .. " )") do
    local _, last = assert(reversed:find("nruter%f[^%w_]", from))
    position, from = #source - last, last + 1
  end
  return position
end

---@param source string  which compiles, and ends in a newline
---@return string
local function keeping_locals(source)
  local words = {}
  for word in source:gmatch "[%a_\128-\255][%w_\128-\255]*" do
    if not IS_KEYWORD[word] then
      words[#words + 1] = word
    end
  end
  local closures = lists.map(lists.unique(words), function(word)
    return ("function() return %s end"):format(word)
  end)
  local position = end_of_statements(source)
  return ("%s do %s{%s} end %s"):format(
    source:sub(1, position),
    KEEP,
    table.concat(closures, ","),
    source:sub(position + 1)
  )
end

---@param source string
---@param chunk_name string
---@param lenient? boolean
---@return function? chunk
---@return string? complaint
function Scope:load(source, chunk_name, lenient)
  local environment = lenient and self.lenient or self.strict
  local chunk, complaint = load(source .. "\n", chunk_name, "t", environment)
  if chunk and source:find "%f[%w_]local%f[^%w_]" then
    -- A chunk that is at one of the compiler's limits already still runs.
    return load(keeping_locals(source .. "\n"), chunk_name, "t", environment) or chunk
  end
  return chunk, complaint
end

---@return bs.Scope
function scopes.new()
  local self = setmetatable({ locals = {}, assigned = {} }, Scope)
  local function keep(closures)
    for _, closure in ipairs(closures) do
      local name = debug.getupvalue(closure, 1)
      if name then
        self.locals[name] = closure
      end
    end
  end
  self.lenient = setmetatable({ [KEEP] = keep }, { __index = _G, __newindex = _G })
  self.strict = setmetatable({ [KEEP] = keep }, {
    __index = function(_, name)
      local value = self:get(name)
      if value == nil and not self.locals[name] and not self.assigned[name] then
        refuse("", name, self:names())
      end
      return value
    end,
    __newindex = function(_, name, value)
      self:set(name, value)
    end,
  })
  return self
end

return scopes
