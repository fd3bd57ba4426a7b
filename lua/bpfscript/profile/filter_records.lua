-- The kind of extra record that says how a profile was filtered, so that a part is not taken for the whole.

local lists = require "bpfscript.util.lists"

local filter_records = { shape = { text = "string" } }

---@param conditions table
---@return string  such as `comm "a", "b"; pid 7`
local function describe(conditions)
  local parts = lists.map(lists.sorted_keys(conditions), function(name)
    local given = conditions[name]
    if type(given) == "table" and given[1] == nil then
      return ("%s (%s)"):format(name, describe(given))
    end
    local values = lists.map(lists.unique(lists.of(given)), function(value)
      return type(value) == "string" and ('"%s"'):format(value) or tostring(value)
    end)
    return ("%s %s"):format(name, lists.some_of(values))
  end)
  return table.concat(parts, "; ")
end

---@param records table[]
---@return table[]
function filter_records.join(records)
  local seen = {}
  return lists.filter(records, function(record)
    local is_new = not seen[record.text]
    seen[record.text] = true
    return is_new
  end)
end

---@param records table[]
---@param conditions bs.Filter|function
---@return table[]
function filter_records.added(records, conditions)
  local text = type(conditions) == "table" and describe(conditions) or "a Lua function"
  if text == "" then
    return records
  end
  return filter_records.join(lists.extend(lists.copy(records), { { text = text } }))
end

return filter_records
