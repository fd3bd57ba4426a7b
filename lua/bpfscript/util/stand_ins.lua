-- Stand-ins for tables that are too many to hold. One reads, changes and iterates like its table, which is made
-- only when that is needed. They are cdata, since LuaJIT's `pairs` honours `__pairs` on nothing else: over a table
-- that is filled late, it would silently see nothing. They hold no pointer, so a script can do no harm with one.

local stand_ins = {}

---@class bs.StandInSource
---@field make fun(id: integer): table
---@field read fun(id: integer, field: any): boolean, any  true and the value, if it knows that without the table

---For each stand-in its source, or once it has been made a list that holds its table.
---@type table<any, bs.StandInSource|table[]>
local states = setmetatable({}, { __mode = "k" })

---@param value any
---@return any  the table that it stands for, or else the value itself
function stand_ins.resolve(value)
  local state = type(value) == "cdata" and states[value]
  if not state then
    return value
  elseif not state[1] then
    state = { state.make(value.stand_in_id) }
    states[value] = state
  end
  return state[1]
end

local StandIn = {}

function StandIn:__index(field)
  local state = states[self]
  if state.read then
    local is_known, value = state.read(self.stand_in_id, field)
    if is_known then
      return value
    end
  end
  return stand_ins.resolve(self)[field]
end

function StandIn:__newindex(field, value)
  stand_ins.resolve(self)[field] = value
end

function StandIn:__pairs()
  return next, stand_ins.resolve(self), nil
end

function StandIn:__ipairs()
  return ipairs(stand_ins.resolve(self))
end

function StandIn:__len()
  return #stand_ins.resolve(self)
end

local stand_in_type

---@param list any[]  of ids, each of which is replaced by a stand-in
---@param source bs.StandInSource
function stand_ins.replace(list, source)
  stand_in_type = stand_in_type or require("ffi").metatype("struct { const int stand_in_id; }", StandIn)
  for index = 1, #list do
    local stand_in = stand_in_type(list[index])
    list[index], states[stand_in] = stand_in, source
  end
end

return stand_ins
