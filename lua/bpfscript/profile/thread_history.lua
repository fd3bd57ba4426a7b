-- The switches and wake-ups that the option `timeline` keeps, as extra records of a profile.
-- They are not what Profile:timeline lists, which is the long waits.

local all_time = require "bpfscript.profile.all_time"
local core = require "bpfscript.core.history"
local errors = require "bpfscript.util.errors"
local extras = require "bpfscript.profile.extras"
local lists = require "bpfscript.util.lists"
local rows = require "bpfscript.profile.rows"

local thread_history = {}

---The time that a timeline covers. Moments are nanoseconds on the recorded machine's monotonic clock.
---@class bs.HistoryWindow
---@field session number  the moment at which its session was opened
---@field epoch number  when that clock was 0, in seconds since 1970
---@field from number
---@field to number
---@field pid? integer  of the command, or of the only process that was chosen
---@field tid? integer  of the only thread that was chosen
---@field cut? boolean  its start was dropped for lack of room

---@class bs.HistoryRecord: bs.HistoryWindow
---@field bytes? string|bs.StoredBytes
---@field host? string

thread_history.shape = {
  session = "number",
  epoch = "number",
  from = "number",
  to = "number",
  pid = "number?",
  tid = "number?",
  cut = "boolean?",
  bytes = "bytes?",
}

local LATEST_MOMENT, LARGEST_ID = 2 ^ 62, 2 ^ 31 - 1

---@param window bs.HistoryWindow
---@param pieces (string|bs.StoredBytes)[]
---@return bs.HistoryRecord[]
function thread_history.records(window, pieces)
  return lists.map(pieces[1] and pieces or { "" }, function(bytes)
    local record = lists.copy(window) --[[@as bs.HistoryRecord]]
    record.bytes = bytes
    return record
  end)
end

---@param value number?
---@param most number
---@return boolean
local function is_whole_up_to(value, most)
  return not value or value % 1 == 0 and value >= 0 and value <= most
end

---@param record bs.HistoryRecord
---@param first bs.HistoryRecord
local function check_record(record, first)
  if record.session ~= first.session or record.host ~= first.host then
    errors.raise(
      "usage",
      "the timelines of several recordings cannot be joined",
      "read one recording at a time"
    )
  end
  local has_window = is_whole_up_to(record.to, LATEST_MOMENT) and is_whole_up_to(record.from, record.to)
  if
    not (has_window and is_whole_up_to(record.pid, LARGEST_ID) and is_whole_up_to(record.tid, LARGEST_ID))
  then
    errors.raise("bad_data", "the timeline is damaged")
  end
end

---The intervals of a session join up, unless one is missing or the session was stopped in between.
---@param records bs.HistoryRecord[]
---@return bs.HistoryWindow  the last that has no break
local function joint_window(records)
  local window
  for _, record in
    ipairs(rows.first(records, nil, function(a, b)
      return a.from < b.from
    end))
  do
    if not window or record.from > window.to then
      window = lists.copy(record)
      window.bytes = nil
    end
    window.to = math.max(window.to, record.to)
  end
  return window
end

---@param profile bs.Profile
---@param purpose string  what needs it, for an error
---@param span integer?  the span whose own running time is wanted too
---@param use fun(history: core.History, window: bs.HistoryWindow): any  the history is closed afterwards
---@return any  what that returns
function thread_history.read(profile, purpose, span, use)
  local records = extras.of(profile, "timeline")
  if not records[1] then
    local message = ("%s needs a timeline, and this recording has none"):format(purpose)
    errors.raise("usage", message, "record.lua --off-cpu --timeline keeps one")
  end
  for _, record in ipairs(records) do
    check_record(record, records[1])
  end
  local history, result = core.new(), nil
  errors.finally(function()
    for _, record in ipairs(records) do
      history:add(extras.bytes(record) or "")
    end
    history:finish(all_time.samples(profile, span))
    result = use(history, joint_window(records))
  end, function()
    history:close()
  end)
  return result
end

return thread_history
