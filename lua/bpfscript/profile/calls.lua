-- Trees of callers and of callees. A level is worked out when it is first looked at, since the whole tree of
-- a large profile has millions of nodes, of which people read a hundred.

local call_tree = require "bpfscript.core.call_tree"
local check = require "bpfscript.util.check"
local core_grouping = require "bpfscript.core.grouping"
local filter = require "bpfscript.profile.filter"
local fitted_table = require "bpfscript.profile.fitted_table"
local lists = require "bpfscript.util.lists"
local model = require "bpfscript.profile.model"
local rows = require "bpfscript.profile.rows"
local stack_text = require "bpfscript.profile.stack_text"
local table_views = require "bpfscript.core.table_views"
local tables = require "bpfscript.profile.tables"
local text = require "bpfscript.util.text"

local calls = {}

---@class bs.Call
---@field key string  a function's name; "[self]" or "[root]" for the stacks that end here
---@field total number
---@field share number  of the profile's total
---@field samples number
---@field children bs.Calls  the next level, whose totals add up to `total`; empty where stacks end

---@class bs.Calls: bs.Rows
---@field [integer] bs.Call

---A level's calls without their shares, and what finds the level below one of them.
---@alias bs.CallLevel fun(): bs.Call[], fun(index: integer): bs.CallLevel

---@class bs.CallDirection
---@field name string
---@field ending string
---@field start fun(samples: core.SampleTable, frames?: integer[]): bs.CallLevel  beside the outermost of `frames`

local ROOT, SELF = "[root]", "[self]"

local FIELDS = { "total", "share", "samples" }

-- Of the tree's total. Smaller branches are printed as one line.
local LEAST_SHARE = 0.01
local MOST_LINES = 2000
-- Indentation may take this share of the room for names. Deeper levels are numbered instead.
local INDENT, INDENT_SHARE = "  ", 0.4

---@param level bs.Call[]
---@return number
local function sum(level)
  local total = 0
  for _, call in ipairs(level) do
    total = total + call.total
  end
  return total
end

---@param name string
---@param depth integer  from 0
---@param room integer?
---@return string
local function indented(name, depth, room)
  if not room then
    return INDENT:rep(depth) .. name
  end
  local deepest = math.floor(room * INDENT_SHARE / #INDENT)
  local indent = depth < deepest and INDENT:rep(depth) or ("%s%d: "):format(INDENT:rep(deepest), depth + 1)
  return indent .. stack_text.fitted_name(name, math.max(room - #indent, 1))
end

---@param shown bs.Call[]
---@param profile bs.Profile
---@param direction bs.CallDirection
---@param options bs.TextOptions
---@return string
local function render(shown, profile, direction, options)
  local lines, least = {}, math.abs(sum(shown)) * LEAST_SHARE
  local function add(total, name, depth)
    local share = model.share(total, profile.total)
    lines[#lines + 1] = {
      rows.amount(total, profile.unit, profile.estimated),
      text.percent(share),
      "",
      name = name,
      depth = depth,
    }
  end
  local function add_level(level, depth)
    local rest = {}
    for index, call in ipairs(level) do
      if (index > 1 and call.total < least) or #lines >= MOST_LINES then
        rest[#rest + 1] = call
      else
        add(call.total, call.key, depth)
        local children = call.total >= least and call.children or {}
        if children[2] or (children[1] and children[1].key ~= direction.ending) then
          add_level(children, depth + 1)
        end
      end
    end
    if rest[1] then
      add(sum(rest), rest[2] and ("[%s more]"):format(text.number(#rest)) or rest[1].key, depth)
    end
  end
  add_level(shown, 0)
  local headings = { rows.heading(profile.unit), ">SHARE", direction.name:upper() }
  local room = options.columns and not options.whole_stacks and fitted_table.room(headings, lines, options)
    or nil
  for _, line in ipairs(lines) do
    line[#headings] = indented(line.name, line.depth, room)
  end
  return text.table(headings, lines)
end

---@param samples core.SampleTable
---@return bs.CallLevel  of their leaves
local function leaves_of(samples)
  return function()
    local grouping, list = core_grouping.new(samples, "leaf"):leave_open(), {}
    for id = 1, grouping:size() do
      local total, count = grouping:sums(id)
      local _, frame = grouping:origin(id)
      list[id] = { key = frame and grouping:text(id) or ROOT, total = total, samples = count }
    end
    return list, function(id)
      return leaves_of(grouping:callers(id))
    end
  end
end

---@param tree core.CallTree
---@param parent integer
---@return bs.CallLevel
local function children_of(tree, parent)
  return function()
    local nodes = tree:children(parent)
    local list = lists.map(nodes, function(node)
      local name, total, count = tree:node(node)
      return { key = tree:name(name) or SELF, total = total, samples = count }
    end)
    return list, function(index)
      return children_of(tree, nodes[index])
    end
  end
end

---@type bs.CallDirection
local UP = {
  name = "caller",
  ending = ROOT,
  start = function(samples, frames)
    return leaves_of(frames and table_views.callers(samples, frames) or samples)
  end,
}

---@type bs.CallDirection
local DOWN = {
  name = "callee",
  ending = SELF,
  start = function(samples, frames)
    return children_of(call_tree.of_callees(samples, frames), call_tree.ROOT)
  end,
}

---@param profile bs.Profile
---@param direction bs.CallDirection
---@param level bs.CallLevel
---@param empty? string  is printed if it has no calls
---@return bs.Calls
local function rows_of(profile, direction, level, empty)
  local list, level_below = level()
  local indexes = {}
  local Call = {
    __index = function(call, field)
      if field == "children" then
        call.children = rows_of(profile, direction, level_below(indexes[call]))
        return call.children
      end
    end,
  }
  for index, call in ipairs(list) do
    call.share = model.share(call.total, profile.total)
    indexes[setmetatable(call, Call)] = index
  end
  local function larger(a, b)
    return a.total > b.total or (a.total == b.total and a.key < b.key)
  end
  return rows.new(rows.first(list, nil, larger), {
    by = direction.name,
    fields = FIELDS,
    empty = empty,
    render = function(shown, options)
      return render(shown, profile, direction, options)
    end,
  })
end

---"read" means that function where there is one, and not pthread_join as well.
---@param samples core.SampleTable
---@param name string
---@return integer[]
local function frames_named(samples, name)
  local exact = tables.frames_where(samples, function(frame)
    return frame.name == name
  end)
  if table_views.select(samples, "frames", exact):size() > 0 then
    return exact
  end
  return tables.frames_where(samples, function(frame)
    return filter.matches(name, frame.name)
  end)
end

---@param profile bs.Profile
---@param direction bs.CallDirection
---@param name string?
---@return bs.Calls
local function tree(profile, direction, name)
  check.type(name, "bytes|nil", direction.name .. "s")
  local samples = tables.summed(profile)
  local empty = name and ("no function matches '%s'"):format(text.printable(name))
  return rows_of(profile, direction, direction.start(samples, name and frames_named(samples, name)), empty)
end

---@param profile bs.Profile
---@param name string?
---@return bs.Calls
function calls.callers(profile, name)
  return tree(profile, UP, name)
end

---@param profile bs.Profile
---@param name string?
---@return bs.Calls
function calls.callees(profile, name)
  return tree(profile, DOWN, name)
end

return calls
