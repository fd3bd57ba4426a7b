-- Parses timestamps as people copy them from a log, and formats them for reports.

local duration = require "bpfscript.util.duration"
local errors = require "bpfscript.util.errors"

local timestamps = {}

local DAY = 86400
-- Nothing was recorded before 2001, and no recording lasts 31 years.
local LEAST_DATE = 1e9

---@param seconds number  since 1970
---@return string  local time, such as "2026-03-01 14:05:09.250"
function timestamps.text(seconds)
  local milliseconds = math.floor(seconds * 1e3 + 0.5)
  local date = os.date("%Y-%m-%d %H:%M:%S", math.floor(milliseconds / 1e3))
  return date and ("%s.%03d"):format(date, milliseconds % 1e3) or tostring(seconds)
end

---@param date table  as os.time takes it
---@param zone integer?  seconds east of UTC; local time if nil
---@return integer? seconds  since 1970
local function seconds_of(date, zone)
  if not zone then
    return os.time(date)
  end
  -- Years start in March here, so that the leap day comes last.
  local year, month = date.year - (date.month < 3 and 1 or 0), (date.month + 9) % 12
  local leaps = math.floor(year / 4) - math.floor(year / 100) + math.floor(year / 400)
  local days = year * 365 + leaps + math.floor((153 * month + 2) / 5) + date.day - 719469
  return days * DAY + date.hour * 3600 + date.min * 60 + date.sec - zone
end

---@param word string  such as "14:05", "14:05:09.25" or "14:05:09,250+01:00"
---@return { hour: integer, min: integer, sec: integer, fraction: number, zone: integer? }?
local function read_clock(word)
  local hour, minute, second, fraction, suffix = word:match "^(%d%d?):(%d%d):?(%d?%d?)[.,]?(%d*)%s*(.*)$"
  if not hour then
    return nil
  end
  local sign, zone_hours, zone_minutes = suffix:match "^([+-])(%d%d):?(%d?%d?)$"
  local clock = { hour = tonumber(hour), min = tonumber(minute), sec = tonumber(second) or 0 }
  clock.fraction = tonumber("0." .. fraction)
  if suffix == "Z" or suffix == "UTC" then
    clock.zone = 0
  elseif sign then
    local minutes = zone_hours * 60 + (tonumber(zone_minutes) or 0)
    clock.zone = minutes * (sign == "-" and -60 or 60)
  elseif suffix ~= "" then
    return nil
  end
  if clock.hour < 24 and clock.min < 60 and clock.sec <= 60 and (second ~= "" or fraction == "") then
    return clock
  end
end

---@param word string
---@param middle number?  of the recording; a time without a date is the one nearest to it
---@return number?
local function read_date(word, middle)
  local year, month, day, rest = word:match "^(%d%d%d%d)%-(%d%d)%-(%d%d)[T ](.*)$"
  local clock = read_clock(rest or word)
  if not clock then
    return nil
  end
  local function on(date)
    date.hour, date.min, date.sec, date.isdst = clock.hour, clock.min, clock.sec, nil
    return (seconds_of(date, clock.zone) or math.huge) + clock.fraction
  end
  if year then
    local date = { year = tonumber(year), month = tonumber(month), day = tonumber(day) }
    local noon =
      seconds_of({ year = date.year, month = date.month, day = date.day, hour = 12, min = 0, sec = 0 }, 0)
    local exists = os.date("!%m-%d", noon) == month .. "-" .. day
    return exists and on(date) or nil
  elseif not middle then
    return nil
  end
  local nearest
  for offset = -DAY, DAY, DAY do
    local date = os.date("*t", middle + offset)
    local candidate = date and on(date)
    if candidate and not (nearest and math.abs(nearest - middle) <= math.abs(candidate - middle)) then
      nearest = candidate
    end
  end
  return nearest
end

---@param given number|string  seconds since 1970, a time of day, a date and time, or a time into the window
---@param window bs.Window?
---@return number seconds  since 1970
function timestamps.parse(given, window)
  if type(given) == "number" then
    return given
  end
  local word = given:match "^%s*+?(.-)%s*$"
  local start = window and window.start
  local offset = duration.parse(word)
  if offset and offset >= LEAST_DATE then
    return offset
  elseif offset and start then
    return start + offset
  end
  local seconds = read_date(word, window and start and start + window.length / 2e9)
  if not seconds and (offset or read_clock(word)) then
    local message = ("'%s' needs a date, since the profile does not say when it began"):format(given)
    errors.raise("usage", message)
  elseif not seconds then
    local forms = "1.5s (into the recording), 14:05:09.25 or 2026-03-01T14:05:09Z"
    errors.raise("usage", ("'%s' is not a time such as %s"):format(given, forms))
  end
  return seconds --[[@as number]]
end

return timestamps
