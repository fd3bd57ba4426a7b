-- Profile:critical_path: the time that decided when a command or a span ended, as a profile.

local check = require "bpfscript.util.check"
local errors = require "bpfscript.util.errors"
local extras = require "bpfscript.profile.extras"
local lists = require "bpfscript.util.lists"
local losses = require "bpfscript.util.losses"
local model = require "bpfscript.profile.model"
local profile = require "bpfscript.profile"
local text = require "bpfscript.util.text"
local thread_history = require "bpfscript.profile.thread_history"

local critical_path = {}

---At most one of these.
---@class bs.PathOptions
---@field span? integer|{ span: integer }  a kept span, or its number
---@field pid? integer
---@field tid? integer

local SCHEMA = { span = "integer|table", pid = "integer", tid = "integer" }
local LARGEST_ID = 2 ^ 31 - 1

-- What the walk could not tell is a warning from this share of the path, and otherwise a note.
local NOTABLE_SHARE = 0.001

-- Each has a field of core.Path, and a sentence about that much time.
local DOUBTS = {
  { "unrecorded", "the timeline lacks %s of the path, which is under [not recorded]" },
  { "unseen", "the kernel hid a switch in %s of the path, which is under [unseen switch]" },
  { "waker_unknown", "%s of the path is in waits whose wakers the timeline lacks" },
}

---@param given any
---@return bs.PathOptions
local function checked(given)
  local options = check.options(given, SCHEMA, "critical_path")
  if lists.sorted_keys(options)[2] then
    errors.misuse "critical_path: give only one of span, pid and tid"
  end
  local id = options.pid or options.tid
  if id and (id < 1 or id > LARGEST_ID) then
    errors.misuse("critical_path: %s is no id of a process or thread", id)
  end
  return options
end

---@param source bs.Profile
---@param number integer
---@param window bs.HistoryWindow
---@return core.PathBounds
local function bounds_of_span(source, number, window)
  local span = lists.filter(extras.of(source, "span"), function(record)
    return record.span == number
  end)[1]
  if not span then
    errors.raise(
      "not_found",
      ("the recording has no span %d"):format(number),
      "report.lua --spans lists them"
    )
  end
  local from = model.whole((span.time - window.epoch) * 1e9)
  local to = from + model.whole(span.running + span.runnable + span.blocked)
  if
    not (span.tid and span.tid % 1 == 0 and span.tid > 0 and span.tid <= LARGEST_ID)
    or from < 0
    or to < from
    or to > 2 ^ 62
  then
    errors.raise("bad_data", ("span %d does not fit the timeline"):format(number))
  end
  return { span = number, tid = span.tid, from = from, to = to }
end

---@param history core.History
---@param window bs.HistoryWindow
---@param options bs.PathOptions
---@return core.PathBounds
local function bounds_of_task(history, window, options)
  local task = next(options) and options or window
  local bounds = history:bounds { pid = task.pid, tid = task.tid, from = window.from, to = window.to }
  if not bounds then
    local what = task.tid and "thread " .. task.tid or task.pid and "process " .. task.pid or "any thread"
    errors.raise("not_found", "the timeline has nothing of " .. what)
  end
  ---@cast bounds -?
  bounds.from = window.cut and window.from or bounds.from
  return bounds
end

---@param source bs.Profile
---@param path core.Path
---@param length number
---@return bs.Losses
local function losses_of(source, path, length)
  local record = losses.new()
  record:add(source)
  local function amount(time)
    return ("%s (%s)"):format(text.time(time), text.percent(time / length))
  end
  for _, doubt in ipairs(DOUBTS) do
    local time = path[doubt[1]]
    if time > 0 then
      (time >= NOTABLE_SHARE * length and record.warn or record.note)(record, doubt[2]:format(amount(time)))
    end
  end
  if path.waker_outside > 0 and path.waker_outside >= NOTABLE_SHARE * length then
    local sentence =
      "for %s the path waits for threads outside the targets; record those too to follow it there"
    record:note(sentence:format(amount(path.waker_outside)))
  end
  return record
end

---@param source bs.Profile
---@param path core.Path
---@param window bs.HistoryWindow  of the path
---@return bs.Profile
local function profile_of(source, path, window)
  for _, wait in ipairs(path.waits) do
    wait.time, wait.unfinished = window.epoch + wait.time / 1e9, wait.unfinished or nil
    wait.count, wait.longest, wait.estimated = nil, nil, nil
  end
  local length = window.to - window.from
  local about = losses_of(source, path, length):write_to {
    method = model.CRITICAL_PATH,
    event = source.event,
    host = source.host,
    window = { start = window.epoch + window.from / 1e9, length = length },
    extras = { process = source.extras.process, timeline = thread_history.records(window, path.timeline) },
  }
  return profile.from_tables(about, { path.samples }, path.waits)
end

---For several paths from one reading. A span's own running stacks are right only if the history was read for it.
---@param source bs.Profile
---@param history core.History
---@param whole bs.HistoryWindow
---@param options { span: integer?, pid: integer?, tid: integer? }
---@return bs.Profile
---@return bs.HistoryWindow  of the path
function critical_path.walk(source, history, whole, options)
  local span, window = options.span, lists.copy(whole)
  local bounds = span and bounds_of_span(source, span, whole) or bounds_of_task(history, whole, options)
  window.from, window.to = bounds.from, bounds.to
  return profile_of(source, history:critical_path(bounds), window), window
end

---@param source bs.Profile
---@param given? bs.PathOptions
---@return bs.Profile
function critical_path.of(source, given)
  local options = checked(given)
  if source.method == model.CRITICAL_PATH then
    errors.raise("usage", "this profile is a critical path already")
  end
  local span = options.span
  if type(span) == "table" then
    span = check.type(span.span, "integer", "critical_path: span")
  end
  ---@cast span integer?
  return thread_history.read(source, "a critical path", span, function(history, window)
    return (
      critical_path.walk(source, history, window, { span = span, pid = options.pid, tid = options.tid })
    )
  end)
end

return critical_path
