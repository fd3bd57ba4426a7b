-- Checks of what callers pass to the API. Each raises a string at the caller's line.

local errors = require "bpfscript.util.errors"
local lists = require "bpfscript.util.lists"
local stand_ins = require "bpfscript.util.stand_ins"

local check = {}

---@param value any
---@param kind string
---@return boolean
local function is(value, kind)
  if kind == "integer" then
    return type(value) == "number" and value % 1 == 0 and math.abs(value) <= 2 ^ 53
  elseif kind == "number" then
    return type(value) == "number" and value == value
  elseif kind == "string" then
    return type(value) == "string" and not value:find("\0", 1, true)
  elseif kind == "bytes" then
    return type(value) == "string"
  end
  return type(stand_ins.resolve(value)) == kind
end

---@generic T
---@param value T
---@param kinds string  Lua types, "integer" or "bytes" (a string that may hold NULs), joined by "|"
---@param name string
---@return T value
function check.type(value, kinds, name)
  for kind in kinds:gmatch "[^|]+" do
    if is(value, kind) then
      return value
    end
  end
  local found = type(value) == "number" and tostring(value) or type(value)
  return errors.misuse("%s: expected %s, got %s", name, kinds:gsub("|", " or "), found)
end

---@param value any
---@param choices string[]
---@param name string
---@return string value
function check.choice(value, choices, name)
  if not lists.set(choices)[value] then
    errors.misuse("%s: expected one of %s, got %s", name, table.concat(choices, ", "), tostring(value))
  end
  return value
end

---@param given any  a table, or nil for no options
---@param schema table<string, string|string[]>  for each key, its types or its choices
---@param name string  of the function
---@param noun? string  what messages call a key; "option" unless given
---@return table options
function check.options(given, schema, name, noun)
  for key, value in pairs(check.type(given, "table|nil", name) or {}) do
    local rule = schema[key]
    if type(rule) == "string" then
      check.type(value, rule, ("%s: %s"):format(name, key))
    elseif rule then
      check.choice(value, rule, ("%s: %s"):format(name, key))
    else
      local keys = lists.sorted_keys(schema)
      local hint = require("bpfscript.util.suggest").hint(tostring(key), keys)
      hint = hint or "it takes " .. table.concat(keys, ", ")
      errors.misuse("%s: unknown %s '%s' (%s)", name, noun or "option", tostring(key), hint)
    end
  end
  return given or {}
end

---@param values any  has to be a list of at least one number
---@param name string
---@return number[] values
function check.numbers(values, name)
  check.type(check.type(values, "table", name)[1], "number", name .. ": the first item")
  for _, value in ipairs(values) do
    check.type(value, "number", name)
  end
  return values
end

---@param value any  has to be a string, or a list of at least one
---@param name string
---@return string[]
function check.strings(value, name)
  local list = lists.of(check.type(value, "string|table", name))
  check.type(list[1], "string", name)
  for key, item in pairs(list) do
    if not is(key, "integer") or key < 1 or key > #list then
      errors.misuse("%s: expected a list, got a table with the key %s", name, tostring(key))
    end
    check.type(item, "string", name)
  end
  return list
end

---@param value any
---@param name string  of the function
---@return integer value
function check.descriptor(value, name)
  if check.type(value, "integer", name .. ": a descriptor") < 0 or value >= 2 ^ 31 then
    errors.misuse("%s: %d is not a descriptor", name, value)
  end
  return value
end

---Makes the public form of a function that the library itself calls unchecked.
---@generic F: function
---@param name string
---@param action F
---@param ... string  the types of each argument in turn, as for `check.type`, or "any"
---@return F
function check.arguments(name, action, ...)
  local types = { ... }
  return function(...)
    for position, kinds in ipairs(types) do
      local value = select(position, ...)
      if kinds ~= "any" and type(value) ~= kinds then
        check.type(value, kinds, ("%s: argument %d"):format(name, position))
      end
    end
    return action(...)
  end
end

---@param value any
---@param name string
---@return integer value  that a process or thread could have as its id
function check.task_id(value, name)
  if check.type(value, "integer", name) < 1 or value >= 2 ^ 31 then
    errors.misuse("%s: %s is not an id", name, tostring(value))
  end
  return value
end

---Catches `value.method()` for `value:method()`.
---@param self any
---@param class table
---@param name string
function check.self(self, class, name)
  if getmetatable(self) ~= class then
    errors.misuse("expected a %s: call its methods with a colon", name)
  end
end

return check
