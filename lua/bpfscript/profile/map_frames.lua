-- Profile:map: renames, folds and drops frames, and keeps every total.

local builder = require "bpfscript.profile.builder"
local check = require "bpfscript.util.check"
local filter = require "bpfscript.profile.filter"
local lists = require "bpfscript.util.lists"
local model = require "bpfscript.profile.model"

local map_frames = {}

---Patterns are those of a filter's `frame`, and see the names as they were.
---@class bs.MapRules
---@field rename? table<string, string>  from patterns to new names
---@field fold? string|string[]  these frames take in all that they call
---@field drop? string|string[]

---@alias bs.MapFunction fun(frame: bs.Frame): string|bs.Frame|boolean|nil

local RULES = { rename = "table", fold = "bytes|table", drop = "bytes|table" }

---@param patterns string[]
---@param name string
---@return string?  the first that matches
local function first_match(patterns, name)
  for _, pattern in ipairs(patterns) do
    if filter.matches(pattern, name) then
      return pattern
    end
  end
end

---@param rules bs.MapRules
---@return bs.MapFunction convert
---@return string[] folding  patterns
local function compile(rules)
  local function patterns(key)
    return lists.map(lists.of(rules[key] or {}), function(pattern)
      return check.type(pattern, "bytes", "map: " .. key)
    end)
  end
  local names = check.options(rules, RULES, "map").rename or {}
  local dropped = patterns "drop"
  for pattern, name in pairs(names) do
    check.type(pattern, "bytes", "map: a key of rename")
    check.type(name, "bytes", "map: rename")
  end
  local renamed = lists.sorted_keys(names)
  local function convert(frame)
    if first_match(dropped, frame.name) then
      return false
    end
    return names[first_match(renamed, frame.name)] or true
  end
  return convert, patterns "fold"
end

---@param frame bs.Frame
---@param convert bs.MapFunction
---@return bs.Frame|false
local function converted(frame, convert)
  -- Profiles share their frames, so the function gets one that it may change.
  local own = lists.copy(frame)
  own.mapping = own.mapping and lists.copy(own.mapping)
  local result = check.type(convert(own), "bytes|table|boolean|nil", "map: the function's result")
  if not result then
    return false
  elseif type(result) == "table" then
    own = lists.copy(result)
  elseif type(result) == "string" then
    own.name = result
  end
  check.type(own.name, "bytes", "map: a frame's name")
  own.kind = check.choice(own.kind or frame.kind, model.KINDS, "map: a frame's kind")
  if own.name ~= frame.name then
    -- Tools that name frames by their addresses would bring the old name back.
    own.address, own.mapping = nil, nil
  end
  return own
end

---@param profile bs.Profile
---@param how bs.MapRules|bs.MapFunction
---@return bs.Profile
function map_frames.apply(profile, how)
  local convert, folding = how, {}
  if type(check.type(how, "table|function", "map")) == "table" then
    convert, folding = compile(how --[[@as bs.MapRules]])
  end
  local result = builder.new()
  local mapped = model.memo(function(frame)
    local new = converted(frame, convert --[[@as bs.MapFunction]])
    return { frame = new, is_last = first_match(folding, frame.name) }
  end)

  local function remake(thread)
    local copy, stack = lists.copy(thread), {}
    local old_name
    for _, frame in ipairs(model.frames(thread)) do
      local new = mapped[frame]
      if new.frame then
        -- Neighbours that were given one name become one frame; true recursion stays.
        local name = new.frame.name
        local repeats = stack[1] and stack[#stack].name == name
        if not repeats or (old_name == name and frame.name == name) then
          stack[#stack + 1] = new.frame
        end
        old_name = frame.name
      end
      if new.is_last then
        break
      end
    end
    if thread.root then
      copy.root = mapped[thread.root].frame and table.remove(stack, 1) or nil
    end
    copy.stack = stack
    copy.waker = thread.waker and remake(thread.waker)
    return copy
  end

  for sample in profile:samples() do
    result:add(remake(sample))
  end
  for wait in profile:waits() do
    result:add_wait(remake(wait))
  end
  return result:finish(profile)
end

return map_frames
