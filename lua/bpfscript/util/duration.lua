-- Parses durations such as "20ms".

local check = require "bpfscript.util.check"
local errors = require "bpfscript.util.errors"

local duration = {}

---@alias bs.Duration number|string  seconds, or text such as "20ms"

local SECONDS =
  { ns = 1e-9, us = 1e-6, ["µs"] = 1e-6, ms = 1e-3, s = 1, m = 60, min = 60, h = 3600, d = 86400 }

---@param text string
---@param bare_unit? string  of a number without one; seconds unless given
---@return number? seconds
---@return string? complaint
function duration.parse(text, bare_unit)
  local digits, unit = text:match "^%s*(%d*%.?%d*)%s*(%S*)%s*$"
  if unit == "" then
    unit = bare_unit or "s"
  end
  local amount, scale = tonumber(digits), SECONDS[unit]
  if amount and scale then
    return amount * scale
  end
  return nil, ("'%s' is not a duration such as 5s, 20ms or 2m"):format(text)
end

---@param value bs.Duration
---@param name string  of the argument
---@return number seconds
function duration.seconds(value, name)
  local seconds = tonumber(check.type(value, "number|string", name))
  local complaint
  if type(value) == "string" then
    seconds, complaint = duration.parse(value)
  end
  if not seconds or seconds < 0 then
    errors.misuse("%s: %s", name, complaint or "a duration cannot be negative")
  end
  return seconds --[[@as number]]
end

---@param value bs.Duration
---@param name string  of the argument
---@return number seconds  above zero
function duration.period(value, name)
  local seconds = duration.seconds(value, name)
  if seconds == 0 then
    errors.misuse("%s: the period must be above zero", name)
  end
  return seconds
end

return duration
