-- The stacks that a flame graph draws: the thread's name, its frames, and last the state and the cause of a wait.

local call_tree = require "bpfscript.core.call_tree"
local difference = require "bpfscript.profile.difference"
local model = require "bpfscript.profile.model"
local table_views = require "bpfscript.core.table_views"
local tables = require "bpfscript.profile.tables"

local stacks = {}

---@class bs.FlameGraphFrame
---@field name string
---@field kind string  a key of style.SHADES

local UNDIVIDED = { before = 1, after = 1 }

---A box cannot show a negative amount, which another tool's file may hold, so those are left out.
---@param value bs.Profile|bs.Diff
---@return core.SampleTable samples  of a profile, or of both sides of a difference
---@return { before: number, after: number } divisors  a profile that is drawn alone is "after"
function stacks.samples(value)
  if difference.is(value) then
    ---@cast value bs.Diff
    return table_views.positive(difference.both_sides(value)), difference.divisors(value)
  end
  ---@cast value bs.Profile
  return table_views.positive(tables.summed(value)), UNDIVIDED
end

---@param value bs.Profile|bs.Diff
---@return core.CallTree tree  close it, since it may be large
---@return { before: number, after: number } divisors
function stacks.tree(value)
  local samples, divisors = stacks.samples(value)
  return call_tree.of_flames(samples), divisors
end

---@param grouping core.Grouping  of stacks.samples
---@param id integer
---@param divisors { before: number, after: number }
---@return { before: number, after: number }
function stacks.sums(grouping, id, divisors)
  return { before = grouping:before(id) / divisors.before, after = grouping:sums(id) / divisors.after }
end

---@param tree core.CallTree
---@param id integer
---@return string name
---@return string kind  a key of style.SHADES
function stacks.frame(tree, id)
  local name, kind = tree:name(id)
  if model.ACTIVITY[kind] then
    return ("[%s%s]"):format(kind, name and ", woken by " .. name or ""), model.ACTIVITY[kind]
  end
  return name or model.NONE, kind
end

---@param tree core.CallTree
---@return table<string, boolean>  the kinds of its frames
function stacks.kinds(tree)
  local used = {}
  for _, kind in ipairs(tree:kinds()) do
    used[model.ACTIVITY[kind] or kind] = true
  end
  return used
end

return stacks
