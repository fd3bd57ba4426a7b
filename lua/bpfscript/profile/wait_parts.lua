-- Joins the parts of a long wait that lasted from one interval of a session into the next.

local lists = require "bpfscript.util.lists"

local wait_parts = {}

---@class bs.WaitPart: bs.Wait
---@field continued? boolean  it extends its thread's previous wait, and `unfinished` speaks of the two together

---For each thread whose wait outlasted the previous interval: that wait.
---@alias bs.OpenWaits table<string, { state: bs.State?, ends: number, began_earlier: boolean }>

-- Each interval reads the wall clock anew, so the times of two parts do not meet exactly.
local TOLERANCE = 1e-3

---@param a number
---@param b number
---@return boolean
local function coincide(a, b)
  return math.abs(a - b) < TOLERANCE
end

---@param wait bs.Wait
---@param host? string  of a wait that names none
---@return string
local function thread_of(wait, host)
  return ("%s %s"):format(wait.tid, wait.host or host)
end

---@param profile bs.Profile
---@param open bs.OpenWaits  as the previous interval left them; is brought up to date
---@return bs.WaitPart[]  the profile's waits
function wait_parts.mark(profile, open)
  local window, outlasting = profile.window, {}
  local parts = lists.map(profile.wait_list, function(wait)
    if not (wait.unfinished and wait.tid and window and window.start) then
      return wait
    end
    local thread, ends = thread_of(wait, profile.host), wait.time + wait.total / 1e9
    local began_earlier = coincide(wait.time, window.start)
    local goes_on = coincide(ends, window.start + window.length / 1e9)
    local earlier = open[thread]
    local part = lists.copy(wait) --[[@as bs.WaitPart]]
    if earlier and earlier.state == wait.state and coincide(earlier.ends, wait.time) then
      began_earlier, open[thread] = earlier.began_earlier, nil
      part.continued, part.unfinished = true, began_earlier or goes_on or nil
    end
    outlasting[thread] = goes_on and { state = wait.state, ends = ends, began_earlier = began_earlier } or nil
    return part
  end)
  for thread, wait in pairs(open) do
    if window and window.start and wait.ends < window.start + window.length / 1e9 - TOLERANCE then
      open[thread] = nil
    end
  end
  for thread, wait in pairs(outlasting) do
    open[thread] = wait
  end
  return parts
end

---@param parts bs.WaitPart[]  each thread's in order of time
---@return bs.Wait[]
function wait_parts.join(parts)
  local waits, latest = {}, {}
  for _, part in ipairs(parts) do
    local thread, wait = thread_of(part), part
    local position = part.continued and latest[thread] or #waits + 1
    if part.continued then
      -- Only the last part knows the waker.
      wait = lists.copy(part)
      wait.continued = nil
      if waits[position] then
        wait.time, wait.total = waits[position].time, waits[position].total + part.total
      end
    end
    waits[position], latest[thread] = wait, position
  end
  return waits
end

return wait_parts
