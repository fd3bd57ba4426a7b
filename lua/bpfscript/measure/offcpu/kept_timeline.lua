-- Gives a profile the timeline in its recorder's result, and says what that lacks.

local core = require "bpfscript.core.recorder"
local lists = require "bpfscript.util.lists"
local text = require "bpfscript.util.text"
local thread_history = require "bpfscript.profile.thread_history"

local kept_timeline = {}

---What is the same for all results of a session.
---@class bs.TimelineOrigin
---@field session number
---@field pid? integer
---@field tid? integer

---@param targets bs.Targets
---@param child? bs.Child  the command, which may only set the time for other targets
---@return bs.TimelineOrigin
function kept_timeline.origin(targets, child)
  local origin = { session = core.now() }
  if child and targets.kind == "cpus" and not targets.some_cpus then
    origin.pid = child.pid
  elseif #targets.pids + #targets.tids == 1 then
    origin.pid, origin.tid = targets.pids[1], targets.tids[1]
  end
  return origin
end

---@param result core.RecorderResult
---@param record bs.Losses
function kept_timeline.count_losses(result, record)
  local timeline, lost = assert(result.timeline), result.counts.lost_stretches
  record:count("timeline", lost + timeline.dropped)
  if lost > 0 then
    local sentence =
      "the timeline lacks %s that came faster than the recorder could take them; raise --memory"
    record:warn(sentence:format(text.plural(lost, "event")))
  end
  if timeline.dropped > 0 then
    local sentence = "the timeline lacks its first %s, because %s"
    record:warn(sentence:format(text.plural(timeline.dropped, "event"), timeline.obstacle))
  end
end

---@param piece { slice: any }
---@return string
local function read_piece(piece)
  return piece.slice:read()
end

---@param timeline core.RecordedTimeline
---@param origin bs.TimelineOrigin
---@param epoch number
---@return bs.HistoryRecord[]
function kept_timeline.records(timeline, origin, epoch)
  local window = lists.copy(origin) --[[@as bs.HistoryWindow]]
  window.epoch, window.from, window.to = epoch, timeline.from, timeline.to
  window.cut = timeline.dropped > 0 or nil
  local pieces = lists.map(timeline, function(piece)
    return { size = piece.size, slice = piece.slice, read = read_piece }
  end)
  return thread_history.records(window, pieces)
end

return kept_timeline
