-- Trees of callers and of callees. A level is worked out when it is first looked at, since the whole tree of
-- a large profile has millions of nodes, of which people read a hundred.

local check = require "bpfscript.util.check"
local filter = require "bpfscript.profile.filter"
local model = require "bpfscript.profile.model"
local rows = require "bpfscript.profile.rows"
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

---@class bs.CallDirection
---@field name string
---@field step integer
---@field ending string

local UP = { name = "caller", step = -1, ending = "[root]" }
local DOWN = { name = "callee", step = 1, ending = "[self]" }

local FIELDS = { "total", "share", "samples" }

-- Of the tree's total. Smaller branches are printed as one line.
local LEAST_SHARE = 0.01
local MOST_LINES = 2000

---@param level bs.Call[]
---@return number
local function sum(level)
  local total = 0
  for _, call in ipairs(level) do
    total = total + call.total
  end
  return total
end

---@param shown bs.Call[]
---@param profile bs.Profile
---@param direction bs.CallDirection
---@return string
local function render(shown, profile, direction)
  local lines, least = {}, math.abs(sum(shown)) * LEAST_SHARE
  local function add(total, label)
    local share = model.share(total, profile.total)
    lines[#lines + 1] = { rows.amount(total, profile.unit, profile.estimated), text.percent(share), label }
  end
  local function add_level(level, indent)
    local rest = {}
    for index, call in ipairs(level) do
      if (index > 1 and call.total < least) or #lines >= MOST_LINES then
        rest[#rest + 1] = call
      else
        add(call.total, indent .. call.key)
        local children = call.total >= least and call.children or {}
        if children[2] or (children[1] and children[1].key ~= direction.ending) then
          add_level(children, indent .. "  ")
        end
      end
    end
    if rest[1] then
      add(sum(rest), indent .. (rest[2] and ("[%s more]"):format(text.number(#rest)) or rest[1].key))
    end
  end
  add_level(shown, "")
  return text.table({ rows.heading(profile.unit), ">SHARE", direction.name:upper() }, lines)
end

---@class bs.StackPositions
---@field samples bs.Sample[]
---@field depths integer[]  for each sample, the frame that is to be looked at

---@param profile bs.Profile
---@param direction bs.CallDirection
---@param positions bs.StackPositions
---@param empty? string  is printed if there are no positions
---@return bs.Calls
local function level_of(profile, direction, positions, empty)
  local list, found, next_positions = {}, {}, {}
  local Call = {
    __index = function(call, field)
      if field == "children" then
        call.children = level_of(profile, direction, next_positions[call])
        return call.children
      end
    end,
  }
  for index, sample in ipairs(positions.samples) do
    local frame = model.frame_at(sample, positions.depths[index])
    local key = frame and frame.name or direction.ending
    local call = found[key]
    if not call then
      call = setmetatable({ key = key, total = 0, share = 0, samples = 0 }, Call)
      found[key] = call
      list[#list + 1] = call
      next_positions[call] = { samples = {}, depths = {} }
    end
    call.total, call.samples = call.total + sample.total, call.samples + sample.count
    call.share = model.share(call.total, profile.total)
    if frame then
      local onward = next_positions[call]
      table.insert(onward.samples, sample)
      table.insert(onward.depths, positions.depths[index] + direction.step)
    end
  end
  table.sort(list, function(a, b)
    return a.total > b.total or (a.total == b.total and a.key < b.key)
  end)
  return rows.new(list, {
    by = direction.name,
    fields = FIELDS,
    empty = empty,
    render = function(shown)
      return render(shown, profile, direction)
    end,
  })
end

---Starts next to the outermost frame that is wanted, so that recursion counts once.
---@param profile bs.Profile
---@param step integer
---@param decide fun(name: string): boolean
---@return bs.StackPositions
local function beside(profile, step, decide)
  local positions, wanted = { samples = {}, depths = {} }, model.memo(decide)
  for sample in profile:samples() do
    for depth = model.outermost(sample), #sample.stack do
      if wanted[assert(model.frame_at(sample, depth)).name] then
        table.insert(positions.samples, sample)
        table.insert(positions.depths, depth + step)
        break
      end
    end
  end
  return positions
end

---@param profile bs.Profile
---@param direction bs.CallDirection
---@param name string?
---@return bs.Calls
local function tree(profile, direction, name)
  local positions = { samples = profile.sample_list, depths = {} }
  if check.type(name, "bytes|nil", direction.name .. "s") then
    -- "read" means that function where there is one, and not pthread_join as well.
    positions = beside(profile, direction.step, function(candidate)
      return candidate == name
    end)
    if not positions.samples[1] then
      positions = beside(profile, direction.step, function(candidate)
        return filter.matches(name --[[@as string]], candidate)
      end)
    end
  else
    for index, sample in ipairs(positions.samples) do
      positions.depths[index] = direction == UP and #sample.stack or model.outermost(sample)
    end
  end
  local empty = name and ("no function matches '%s'"):format(text.printable(name))
  return level_of(profile, direction, positions, empty)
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
