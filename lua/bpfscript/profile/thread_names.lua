-- Names many threads in a few words. Names that differ only in their numbers, as those of a pool do, count as one.

local keys = require "bpfscript.profile.keys"
local lists = require "bpfscript.util.lists"
local model = require "bpfscript.profile.model"
local rows = require "bpfscript.profile.rows"

local thread_names = {}

---@param comm string
---@return string  such as "worker-*"
function thread_names.family(comm)
  return (comm:gsub("%d+", "*"))
end

---@param sums core.LabelSums[]
---@return { name: string, threads: integer, total: number }[]  those with most time first
function thread_names.families(sums)
  local members = model.memo(function()
    return {}
  end)
  for _, sum in ipairs(sums) do
    if sum.comm then
      table.insert(members[thread_names.family(sum.comm)], sum)
    end
  end
  local families = lists.map(lists.sorted_keys(members), function(pattern)
    local own = members[pattern]
    local family = { name = own[1].comm, threads = keys.thread_count(own), total = 0 }
    for _, sum in ipairs(own) do
      family.name, family.total = sum.comm == family.name and sum.comm or pattern, family.total + sum.total
    end
    return family
  end)
  return rows.first(families, nil, function(a, b)
    return a.total > b.total
  end)
end

---@param sums core.LabelSums[]
---@return string  the name with most time, and how many others there are
function thread_names.of(sums)
  local names = lists.map(thread_names.families(sums), function(family)
    return family.name
  end)
  return lists.some_of(names, 1)
end

return thread_names
