-- What record.lua tells the user: a line that ticks while it records, and a summary.

local bs = require "bpfscript"

local progress = {}

local STANDARD_ERROR = 2
local CLEAR_LINE = "\r\27[K"
-- Keeps the line from wrapping, after which it could not be cleared.
local TITLE_BYTES = 40

local ACTIVITIES = { "running", "runnable", "blocked" }

-- There is one standard error, and so one line.
local is_shown = false

local function clear_line()
  if is_shown then
    io.stderr:write(CLEAR_LINE)
    is_shown = false
  end
end

---@class bs.Progress
---@field package session bs.Session
---@field package length? number
---@field package timer? bs.Timer
local Progress = {}
Progress.__index = Progress

function Progress:__tostring()
  return "progress of " .. tostring(self.session)
end

---@param self bs.Progress
---@param seconds number
local function show(self, seconds)
  local title = self.session.title
  if #title > TITLE_BYTES then
    title = title:sub(1, TITLE_BYTES - 3) .. "..."
  end
  local rest = self.length and (" of %g s"):format(self.length) or " s; Ctrl-C ends it"
  io.stderr:write(("%sRecording %s: %d%s"):format(CLEAR_LINE, bs.text.printable(title), seconds, rest))
  is_shown = true
end

---@param self bs.Progress
local function start_ticking(self)
  local started = bs.now()
  self.timer:close()
  self.timer = bs.timer(1, function()
    show(self, math.floor(bs.now() - started))
  end)
  show(self, 0)
end

---Takes the line away until its next tick, to make room for other output.
function Progress:clear()
  bs.check.self(self, Progress, "progress")
  clear_line()
end

function Progress:close()
  self:clear()
  if self.timer then
    self.timer:close()
  end
end

---A note that may come while the line is shown.
---@param message string
function progress.note(message)
  clear_line()
  bs.script.note(message)
end

---@param session bs.Session
---@param length? number
---@return bs.Progress
function progress.open(session, length)
  local self = setmetatable({ session = session, length = length }, Progress)
  local standard_error = bs.output(STANDARD_ERROR)
  standard_error:close()
  if standard_error.is_terminal and (session.child or os.getenv "TERM" == "dumb") then
    -- A command writes to the same terminal, where a line that ticks would garble its output.
    io.stderr:write(("Recording %s; Ctrl-C ends it.\n"):format(session.title))
  elseif standard_error.is_terminal then
    -- The seconds count from the script's first wait, when the session has started.
    self.timer = bs.timer("1us", function()
      start_ticking(self)
    end)
  end
  return self
end

---@param profile bs.Profile
---@return string
function progress.summary(profile)
  local thread_count = #bs.lists.filter(profile:group "tid", function(thread)
    return type(thread.key) == "number"
  end)
  local parts = { bs.text.plural(profile.count, "sample") }
  if profile.method == "off-cpu" then
    local times = {}
    for _, group in ipairs(profile:group "activity") do
      times[group.key] = ("%s %s"):format(bs.text.time(group.total), group.key)
    end
    parts = bs.lists.map(ACTIVITIES, function(activity)
      return times[activity]
    end)
  elseif profile.unit == "events" then
    local about = profile.estimated and "about " or ""
    parts = { ("%s%s in %s"):format(about, bs.text.plural(profile.total, "event"), parts[1]) }
  end
  local spans = profile:span_counts()
  if spans then
    local slow = ("%s slow of %s"):format(bs.text.number(spans.slow), bs.text.plural(spans.count, "span"))
    table.insert(parts, 1, slow)
  end
  local whose = thread_count > 0 and " of " .. bs.text.plural(thread_count, "thread") or ""
  local length = bs.text.time(profile.window and profile.window.length or 0)
  return ("%s%s: %s"):format(length, whose, parts[1] and table.concat(parts, ", ") or "no thread was seen")
end

return progress
