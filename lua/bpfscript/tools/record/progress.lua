-- What record.lua tells the user: a line that ticks while it records, and a summary.

local lists = require "bpfscript.util.lists"
local model = require "bpfscript.profile.model"
local output = require "bpfscript.system.output"
local text = require "bpfscript.util.text"
local wait = require "bpfscript.system.wait"

local progress = {}

local STANDARD_ERROR = 2
local CLEAR_LINE = "\r\27[K"
-- Keeps the line from wrapping, after which it could not be cleared.
local TITLE_BYTES = 40

---@class bs.Progress
---@field package session bs.Session
---@field package length? number
---@field package started? number
---@field package shown? integer  the seconds on the line that stands
local Progress = {}
Progress.__index = Progress

function Progress:__tostring()
  return "progress of " .. tostring(self.session)
end

---@param self bs.Progress
local function poll(self)
  self.started = self.started or wait.now()
  local seconds = math.floor(wait.now() - self.started)
  if seconds ~= self.shown then
    local title = self.session.title
    title = #title > TITLE_BYTES and text.printable(title:sub(1, TITLE_BYTES - 3)) .. "..." or title
    local rest = self.length and (" of %g s"):format(self.length) or " s; Ctrl-C ends it"
    io.stderr:write(("%sRecording %s: %d%s"):format(CLEAR_LINE, title, seconds, rest))
    self.shown = seconds
  end
  return {}, self.started + seconds + 1
end

---Takes the line away until its next tick, to make room for other output.
function Progress:clear()
  if self.shown then
    io.stderr:write(CLEAR_LINE)
    self.shown = nil
  end
end

function Progress:close()
  self:clear()
  wait.unregister(self)
end

---@param session bs.Session
---@param length? number
---@return bs.Progress
function progress.open(session, length)
  local self = setmetatable({ session = session, length = length }, Progress)
  local standard_error = output.open(STANDARD_ERROR)
  standard_error:close()
  if standard_error.is_terminal and (session.child or os.getenv "TERM" == "dumb") then
    -- A command writes to the same terminal, where a line that ticks would garble its output.
    io.stderr:write(("Recording %s; Ctrl-C ends it.\n"):format(session.title))
  elseif standard_error.is_terminal then
    wait.register(self, poll)
  end
  return self
end

---@param profile bs.Profile
---@return string
function progress.summary(profile)
  local times, threads, thread_count, is_estimate = {}, {}, 0, false
  for sample in profile:samples() do
    local activity = model.ACTIVITY[sample.state or "running"]
    times[activity] = (times[activity] or 0) + sample.total
    is_estimate = is_estimate or sample.estimated == true
    if sample.tid and not threads[sample.tid] then
      threads[sample.tid], thread_count = true, thread_count + 1
    end
  end
  local parts = lists.map(model.ACTIVITIES, function(activity)
    return times[activity] and ("%s %s"):format(text.time(times[activity]), activity)
  end)
  if profile.method ~= "off-cpu" then
    parts = { text.plural(profile.count, "sample") }
  end
  if profile.unit == "events" then
    local about = is_estimate and "about " or ""
    parts = { ("%s%s in %s"):format(about, text.plural(profile.total, "event"), parts[1]) }
  end
  local whose = thread_count > 0 and " of " .. text.plural(thread_count, "thread") or ""
  local length = text.time(profile.window and profile.window.length or 0)
  return ("%s%s: %s"):format(length, whose, parts[1] and table.concat(parts, ", ") or "no thread was seen")
end

return progress
