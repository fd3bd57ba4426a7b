-- Profile:map: renames, folds and drops frames, and keeps every total.

local check = require "bpfscript.util.check"
local filter = require "bpfscript.profile.filter"
local lists = require "bpfscript.util.lists"
local model = require "bpfscript.profile.model"
local sample_table = require "bpfscript.core.sample_table"
local table_views = require "bpfscript.core.table_views"
local tables = require "bpfscript.profile.tables"

local map_frames = {}

---Patterns are those of a filter's `frame`, and see the names as they were.
---@class bs.MapRules
---@field rename? table<string, string>  from patterns to new names
---@field fold? string|string[]  these frames take in all that they call
---@field drop? string|string[]

---@alias bs.MapFunction fun(frame: bs.Frame): string|bs.Frame|boolean|nil

local RULES = { rename = "table", fold = "bytes|table", drop = "bytes|table" }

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
    if filter.first_match(dropped, frame.name) then
      return false
    end
    return names[filter.first_match(renamed, frame.name)] or true
  end
  return convert, patterns "fold"
end

---@param own bs.Frame  a copy, which `convert` may change
---@param convert bs.MapFunction
---@return bs.Frame|false
local function converted(own, convert)
  local name, kind = own.name, own.kind
  local result = check.type(convert(own), "bytes|table|boolean|nil", "map: the function's result")
  if not result then
    return false
  elseif type(result) == "table" then
    own = lists.copy(result)
  elseif type(result) == "string" then
    own.name = result
  end
  check.type(own.name, "bytes", "map: a frame's name")
  own.kind = check.choice(own.kind or kind, model.KINDS, "map: a frame's kind")
  if own.name ~= name then
    -- Tools that name frames by their addresses would bring the old name back.
    own.address, own.mapping = nil, nil
  end
  return own
end

---Long waits go through the same steps as samples, so that each distinct frame is converted once.
---@param profile bs.Profile
---@return core.SampleTable  its samples, and after them one for each long wait
local function with_waits(profile)
  if not profile.wait_list[1] then
    return tables.summed(profile)
  end
  local all, frame_ids = sample_table.new(), {}
  all:add_all(tables.summed(profile), {})
  for wait in profile:waits() do
    all:append(wait, frame_ids)
  end
  return all
end

---@param profile bs.Profile
---@param how bs.MapRules|bs.MapFunction
---@return bs.Profile
function map_frames.apply(profile, how)
  local convert, folding = how, {}
  if type(check.type(how, "table|function", "map")) == "table" then
    convert, folding = compile(how --[[@as bs.MapRules]])
  end
  local old, new = with_waits(profile), sample_table.new()
  local new_ids, last = {}, {}
  for _, id in ipairs(table_views.used_frames(old)) do
    local frame = old:frame(id)
    last[#last + 1] = filter.first_match(folding, frame.name) and id
    local changed = converted(frame, convert --[[@as bs.MapFunction]])
    new_ids[id] = changed and new:add_frame(changed)
  end
  table_views.map_frames(old, new, new_ids, last)

  local sample_ids, waits, frames = {}, {}, {}
  for id = 1, new:size() - #profile.wait_list do
    sample_ids[id] = id
  end
  for index, wait in ipairs(profile.wait_list) do
    local mapped = new:sample(#sample_ids + index, frames) --[[@as bs.Wait]]
    mapped.count, mapped.time, mapped.unfinished = nil, wait.time, wait.unfinished
    waits[index] = mapped
  end
  local samples = table_views.select(new, "samples", sample_ids)
  return require("bpfscript.profile").from_tables(profile, { samples }, waits)
end

return map_frames
