-- Small operations on lists that Lua lacks.

local lists = {}

---@generic K
---@param map table<K, any>
---@return K[]
function lists.sorted_keys(map)
  local keys = {}
  for key in pairs(map) do
    keys[#keys + 1] = key
  end
  table.sort(keys)
  return keys
end

---Leaves out the items for which `convert` gives nil.
---@generic T, U
---@param list T[]
---@param convert fun(item: T): U?
---@return U[]
function lists.map(list, convert)
  local converted = {}
  for _, item in ipairs(list) do
    local value = convert(item)
    if value ~= nil then
      converted[#converted + 1] = value
    end
  end
  return converted
end

---@generic T
---@param list T[]
---@param wanted fun(item: T): any
---@return T[]
function lists.filter(list, wanted)
  local kept = {}
  for _, item in ipairs(list) do
    if wanted(item) then
      kept[#kept + 1] = item
    end
  end
  return kept
end

---@generic T
---@param list T[]
---@param more T[]
---@return T[] list
function lists.extend(list, more)
  for index = 1, #more do
    list[#list + 1] = more[index]
  end
  return list
end

---@generic T
---@param list T[]
---@return table<T, boolean>
function lists.set(list)
  local members = {}
  for _, item in ipairs(list) do
    members[item] = true
  end
  return members
end

---@generic T: table
---@param source T
---@return T  with the same keys and values, and no metatable
function lists.copy(source)
  local copy = {}
  for key, value in pairs(source) do
    copy[key] = value
  end
  return copy
end

---Keeps the first of each.
---@generic T
---@param list T[]
---@return T[]
function lists.unique(list)
  local seen = {}
  return lists.filter(list, function(item)
    local first = not seen[item]
    seen[item] = true
    return first
  end)
end

---@param values number[]  at least one
---@return number
function lists.median(values)
  local sorted = lists.extend({}, values)
  table.sort(sorted)
  return (sorted[math.floor((#sorted + 1) / 2)] + sorted[math.ceil((#sorted + 1) / 2)]) / 2
end

---@param names string[]
---@param most? integer  3 unless given
---@return string  such as "a, b, c and 2 more"
function lists.some_of(names, most)
  most = most or 3
  local shown = table.concat(names, ", ", 1, math.min(#names, most))
  return #names > most and ("%s and %d more"):format(shown, #names - most) or shown
end

---For options that take one value or a list. Our own values have a metatable; lists of them may too.
---@param value any
---@return any[]
function lists.of(value)
  if type(value) == "table" and (value[1] ~= nil or next(value) == nil) then
    return value
  end
  return { value }
end

return lists
