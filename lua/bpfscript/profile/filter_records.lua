-- The kind of extra record that says how a profile was filtered, so that a part is not taken for the whole.

local lists = require "bpfscript.util.lists"

local filter_records = { shape = { text = "string" } }

-- What meets each condition.
local PHRASES = {
  cause = "waits whose cause matches %s",
  cgroup = "the cgroup %s",
  comm = "threads named %s",
  frame = "stacks with a frame that matches %s",
  from = "long waits after the time %s",
  idle = "the waits of idle threads",
  pid = "the process %s",
  prog = "stacks through the BPF program %s",
  span = "the span %s",
  state = "time in the state %s",
  tid = "the thread %s",
  to = "long waits before the time %s",
  waker = "waits that were ended by %s",
}

---@param name string
---@param given any
---@param keeps boolean
---@return string
local function describe_one(name, given, keeps)
  if name == "idle" and not given then
    keeps = not keeps
  end
  local values = lists.map(lists.unique(lists.of(given)), function(value)
    return type(value) == "string" and ('"%s"'):format(value) or tostring(value)
  end)
  local phrase = PHRASES[name]:format(values[1] and lists.some_of(values) or "(none)")
  return (keeps and "keeping only " or "leaving out ") .. phrase
end

---@param conditions bs.Filter
---@return string  what follows "Filtered by", such as `keeping only the process 7; leaving out the thread 8`
local function describe(conditions)
  local parts = lists.map(lists.sorted_keys(conditions), function(name)
    return name ~= "exclude" and describe_one(name, conditions[name], true) or nil
  end)
  for _, name in ipairs(lists.sorted_keys(conditions.exclude or {})) do
    parts[#parts + 1] = describe_one(name, conditions.exclude[name], false)
  end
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
