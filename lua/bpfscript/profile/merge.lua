-- Profile:merge: adds several profiles up.

local errors = require "bpfscript.util.errors"
local extras = require "bpfscript.profile.extras"
local lists = require "bpfscript.util.lists"
local losses = require "bpfscript.util.losses"
local model = require "bpfscript.profile.model"
local rows = require "bpfscript.profile.rows"
local span_numbers = require "bpfscript.profile.span_numbers"
local tables = require "bpfscript.profile.tables"
local wait_parts = require "bpfscript.profile.wait_parts"

local merge = {}

-- A script that merges each interval into a sum must not keep a table for each.
local MOST_TABLES = 16

---@param profile bs.ProfileAbout
---@return string?
local function unit_of(profile)
  if profile.unit ~= model.NANOSECONDS and profile.event then
    return ("%s (%s)"):format(profile.unit, profile.event)
  end
  return profile.unit
end

---Raises unless the totals of the two mean the same.
---@param a bs.ProfileAbout
---@param b bs.ProfileAbout
---@param verb string
---@param a_name? string
---@param b_name? string
function merge.check_units(a, b, verb, a_name, b_name)
  if unit_of(a) ~= unit_of(b) then
    local message = "cannot %s %s in %s with %s in %s"
    local is_bare = a.unit == "weight" or b.unit == "weight"
    errors.raise(
      "bad_data",
      message:format(verb, a_name or "a profile", unit_of(a), b_name or "one", unit_of(b)),
      is_bare and "folded stacks do not say their unit: name it, as in report.lua --unit us" or nil
    )
  end
end

---@param profiles bs.ProfileAbout[]
---@param name string
---@return string?  the distinct values of that field
local function joined(profiles, name)
  local values = {}
  for _, profile in ipairs(profiles) do
    if profile[name] then
      for value in (profile[name] .. ", "):gmatch "(.-), " do
        values[#values + 1] = value
      end
    end
  end
  values = lists.unique(values)
  table.sort(values)
  return values[1] and table.concat(values, ", ")
end

---Lengths add up, so that a rate is the mean of the parts, whether they ran in turn or side by side.
---@param profiles bs.ProfileAbout[]
---@return bs.Window?
local function joint_window(profiles)
  local joint = { length = 0 }
  for _, profile in ipairs(profiles) do
    local window = profile.window
    if not window then
      return nil
    end
    if window.start then
      joint.start = math.min(joint.start or math.huge, window.start)
    end
    joint.length = joint.length + window.length
  end
  return joint
end

---@param profiles bs.ProfileAbout[]  each with its record of losses
---@return bs.ProfileAbout  of their sum
function merge.about(profiles)
  local record = losses.new()
  for _, profile in ipairs(profiles) do
    merge.check_units(profiles[1], profile, "merge")
    record:add(profile --[[@as bs.Profile]])
  end
  return record:write_to {
    unit = profiles[1].unit,
    event = joined(profiles, "event"),
    method = joined(profiles, "method"),
    host = joined(profiles, "host"),
    window = joint_window(profiles),
  }
end

---An id names a thread only together with its host.
---@param profile bs.Profile
---@return bs.Profile  in which samples, waits and records name the profile's host, unless they have their own
function merge.with_host(profile)
  local waits = lists.map(profile.wait_list, function(wait)
    local copy = lists.copy(wait)
    copy.host = copy.host or profile.host
    return copy
  end)
  local samples = tables.copy(profile.tables, { host = profile.host })
  local named = require("bpfscript.profile").from_tables(profile, { samples }, waits)
  named.extras = extras.changed(profile.extras, function(copy)
    copy.host = copy.host or profile.host
  end)
  return named
end

---@param profiles bs.Profile[]
---@return bs.Wait[]
local function joint_waits(profiles)
  local function start(profile)
    return profile.window and profile.window.start or 0
  end
  local in_turn = rows.first(profiles, nil, function(a, b)
    return start(a) < start(b)
  end)
  local parts, open = {}, {}
  for _, profile in ipairs(in_turn) do
    lists.extend(parts, wait_parts.mark(profile, open))
  end
  return wait_parts.join(parts)
end

---Of a few profiles of one host it only lists the tables, which is cheap.
---@param profiles bs.Profile[]
---@return bs.Profile
function merge.all(profiles)
  local about, list = merge.about(profiles), {}
  local hosts = lists.unique(lists.map(profiles, function(profile)
    return profile.host
  end))
  profiles = hosts[2] and lists.map(profiles, merge.with_host) or profiles
  local numbers = span_numbers.new()
  profiles = lists.map(profiles, function(profile)
    return numbers:claim(profile)
  end)
  about.extras = extras.joined(profiles)
  for _, profile in ipairs(profiles) do
    lists.extend(list, profile.tables)
  end
  if #list > MOST_TABLES then
    list = tables.joined_in_memory(list)
  end
  return require("bpfscript.profile").from_tables(about, list, joint_waits(profiles))
end

return merge
