-- A profile that an extra record holds. In a recording, that record's bytes are a recording of their own.

local extras = require "bpfscript.profile.extras"

local nested_profiles = {}

---One that is too large is cut in halves, by samples, until each fits.
---@param profile bs.Profile
---@param put fun(bytes: string)
function nested_profiles.encode(profile, put)
  local bytes, size = require("bpfscript.formats").render(profile, "pprof"), profile:size()
  if #bytes <= extras.MOST_BYTES or size < 2 then
    return put(bytes)
  end
  for half = 0, 1 do
    local seen = 0
    local part = profile:filter(function()
      seen = seen + 1
      return seen % 2 == half
    end)
    -- It is no filtered profile, and the record that says so would count in its size.
    part.extras = nil
    nested_profiles.encode(part, put)
  end
end

---Few readers need it, so it is decoded only when one asks.
---@param bytes string
---@return fun(): bs.Profile
function nested_profiles.decoder(bytes)
  local profile
  return function()
    profile = profile or require("bpfscript.formats.load").files("the typical spans", { content = bytes })
    return profile
  end
end

return nested_profiles
