-- Profile:merge: adds several profiles up.

local builder = require "bpfscript.profile.builder"
local errors = require "bpfscript.util.errors"
local lists = require "bpfscript.util.lists"
local losses = require "bpfscript.util.losses"
local model = require "bpfscript.profile.model"

local merge = {}

---@param profile bs.Profile
---@return string
local function unit_of(profile)
  if profile.unit ~= model.NANOSECONDS and profile.event then
    return ("%s (%s)"):format(profile.unit, profile.event)
  end
  return profile.unit
end

---Raises unless the totals of the two mean the same.
---@param a bs.Profile
---@param b bs.Profile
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

---@param profiles bs.Profile[]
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
---@param profiles bs.Profile[]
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

---An id names a thread only together with its host.
---@param sample bs.Sample
---@param host string?
---@return any  a sample or a wait, as given
local function on_host(sample, host)
  if not host or sample.host then
    return sample
  end
  local copy = lists.copy(sample)
  copy.host = host
  return copy
end

---@param profiles bs.Profile[]
---@return bs.Profile
function merge.all(profiles)
  local sum, record = builder.new(), losses.new()
  local hosts = lists.unique(lists.map(profiles, function(profile)
    return profile.host
  end))
  for _, profile in ipairs(profiles) do
    local host = hosts[2] and profile.host or nil
    merge.check_units(profiles[1], profile, "merge")
    for sample in profile:samples() do
      sum:add(on_host(sample, host))
    end
    for wait in profile:waits() do
      sum:add_wait(on_host(wait, host))
    end
    record:add(profile)
  end
  return sum:finish(record:write_to {
    unit = profiles[1].unit,
    event = joined(profiles, "event"),
    method = joined(profiles, "method"),
    host = joined(profiles, "host"),
    window = joint_window(profiles),
  })
end

return merge
