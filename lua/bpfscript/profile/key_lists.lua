-- Adds samples up by several keys at once.

local errors = require "bpfscript.util.errors"
local keys = require "bpfscript.profile.keys"
local label_groups = require "bpfscript.profile.label_groups"
local lists = require "bpfscript.util.lists"
local stack_groups = require "bpfscript.profile.stack_groups"
local tables = require "bpfscript.profile.tables"

local key_lists = {}

-- A grouping has one key of stacks, so each group of an earlier key is grouped again. Those with few values go
-- first. A sample is in many groups by frame, which is therefore last.
local STACK_KEY_ORDER = { "prog", "helper", "func", "line", "stack", "frame" }

---@class bs.KeyListPass
---@field by bs.GroupKey[]
---@field stack_keys core.StackKey[]
---@field label_key fun(labels: bs.Sample): string
---@field label_parts table<string, bs.Group[]>  by label key: its group for each key that reads labels
---@field count? integer
---@field list bs.Group[]
---@field size integer  the rows of the list, and those that were left out

---@param pass bs.KeyListPass
---@param row table  has the figures
---@param label_key string
---@param stack_parts table<string, table>  by the name of their key
local function add_row(pass, row, label_key, stack_parts)
  local texts = {}
  row.keys = {}
  for index, by in ipairs(pass.by) do
    local part = stack_parts[by] or pass.label_parts[label_key][index]
    row.keys[index], texts[index] = part.key, tostring(part.key)
    for _, name in ipairs(keys.DETAILS) do
      row[name] = by == "tid" and part[name] or row[name] or part[name]
    end
  end
  row.key = table.concat(texts, ", ")
  table.insert(pass.list, row)
end

---@param pass bs.KeyListPass
---@param samples core.SampleTable
---@param level integer  in `stack_keys`
---@param outer table<string, table>  the parts that the levels before it gave
local function add_groups(pass, samples, level, outer)
  local by, is_last = pass.stack_keys[level], level == #pass.stack_keys
  local grouping = stack_groups.new(samples, by, { label_key = is_last and pass.label_key or nil })
  local part_of, frames = stack_groups.row_maker(samples, grouping, by, stack_groups.fill_figures), {}
  for _, id in ipairs(stack_groups.largest(grouping, is_last and pass.count or nil, by == "stack")) do
    local parts = lists.copy(outer)
    parts[by] = part_of(id)
    if is_last then
      local row = lists.copy(parts[by])
      row.self = by == "frame" and select(5, grouping:sums(id)) or nil
      add_row(pass, row, pass.label_key(samples:sample(grouping:origin(id), frames)), parts)
    else
      add_groups(pass, grouping:members(id), level + 1, parts)
    end
  end
  pass.size = pass.size + (is_last and grouping:size() or 0)
  grouping:close()
end

---@param pass bs.KeyListPass
---@param profile bs.Profile
---@return fun(sample: bs.Sample): string  which also fills `label_parts`
local function label_key_of(pass, profile)
  local finders, numbers, count = {}, {}, 0
  for index, by in ipairs(pass.by) do
    finders[index] = not keys.OF_STACKS[by] and label_groups.finder(profile, by)
  end
  return function(sample)
    local parts, key = {}, ""
    for index, find in ipairs(finders) do
      local part = find and find(sample)
      if not numbers[part] then
        count = count + 1
        numbers[part] = count
      end
      parts[index], key = part, key .. numbers[part] .. " "
    end
    pass.label_parts[key] = parts
    return key
  end
end

---@param profile bs.Profile
---@param by bs.GroupKey[]
---@param count integer?  the result has at least so many of the largest; all if nil
---@return bs.Group[]  in no useful order, and without shares
---@return integer size  how many there are in all
function key_lists.sums(profile, by, count)
  local wanted = lists.set(by)
  local pass = { by = by, count = count, label_parts = {}, list = {}, size = 0 }
  pass.stack_keys = lists.filter(STACK_KEY_ORDER, function(name)
    return wanted[name]
  end)
  pass.label_key = label_key_of(pass, profile)
  local has_function = lists.set(lists.map(by, type))["function"] or false
  if not pass.stack_keys[1] then
    for _, row in ipairs(label_groups.by_reader(label_groups.each(profile, has_function), pass.label_key)) do
      add_row(pass, row, row.key --[[@as string]], {})
    end
    return pass.list, #pass.list
  elseif has_function then
    errors.misuse("group: a function cannot be combined with the key %s", pass.stack_keys[1])
  end
  add_groups(pass, tables.summed(profile), 1, {})
  return pass.list, pass.size
end

return key_lists
