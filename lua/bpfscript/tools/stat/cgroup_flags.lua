-- Finds the cgroups that -G and --for-each-cgroup name.

local bs = require "bpfscript"

local cgroup_flags = {}

---@param list string
---@return string[]  with the empty items
local function split(list)
  local items = {}
  for item in (list .. ","):gmatch "([^,]*)," do
    items[#items + 1] = item:match "^%s*(.-)%s*$"
  end
  return items
end

---@param list string  of --for-each-cgroup
---@return string[]
function cgroup_flags.each(list)
  local names = bs.lists.map(bs.cgroups(list, { required = true }), function(cgroup)
    return cgroup.name
  end)
  if not names[1] then
    bs.script.usage "--for-each-cgroup needs a cgroup's name"
  end
  return names
end

---Each -G serves the events since the last one: one name for all of them, or a name for each in turn.
---@param lists string[]  of each -G
---@param events table[]  for each event, the -e that named it
---@return string[]  for each event; "" is the whole machine
function cgroup_flags.paired(lists, events)
  local waiting, paired = {}, {}
  for _, given in ipairs(events) do
    local index = given.cgroups_before + 1
    waiting[index] = (waiting[index] or 0) + 1
  end
  for index, list in ipairs(lists) do
    local names, count = split(list), waiting[index] or 0
    if #names > count then
      bs.script.usage("-G %s names more cgroups than there are events before it; try --for-each-cgroup", list)
    end
    for position = 1, count do
      local name = names[#names > 1 and position or 1]
      table.insert(paired, name or "")
    end
  end
  return paired
end

return cgroup_flags
