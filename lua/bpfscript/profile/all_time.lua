-- A profile of spans has only their time, but its timeline has all. This kind of extra record holds the stacks of that.

local extras = require "bpfscript.profile.extras"
local lists = require "bpfscript.util.lists"
local tables = require "bpfscript.profile.tables"
local typical = require "bpfscript.profile.typical"

local all_time = { shape = typical.shape, holds_profile = true, join = typical.join }

---@param profile bs.Profile
---@param span? integer  the running time of this span is added, under its number
---@return core.SampleTable  the samples that the profile's timeline refers to
function all_time.samples(profile, span)
  local records = extras.of(profile, "all_time")
  if not records[1] then
    return tables.summed(profile)
  end
  local list = span and lists.copy(profile:filter({ span = span, state = "running" }).tables) or {}
  for _, record in ipairs(records) do
    lists.extend(list, record.profile().tables)
  end
  return tables.copy(list, {})
end

return all_time
