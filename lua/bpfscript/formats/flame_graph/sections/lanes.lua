-- What the page draws of a timeline: a lane for each thread, in a bounded number of slices, and the critical path.

local critical_path = require "bpfscript.profile.critical_path"
local errors = require "bpfscript.util.errors"
local keys = require "bpfscript.profile.keys"
local lists = require "bpfscript.util.lists"
local model = require "bpfscript.profile.model"
local rows = require "bpfscript.profile.rows"
local tables = require "bpfscript.profile.tables"
local thread_history = require "bpfscript.profile.thread_history"

local lanes = {}

---@class bs.LaneRoom
---@field lanes integer
---@field slices integer  of all lanes together; the path has as many again

---@type bs.LaneRoom, bs.LaneRoom
local WHOLE_ROOM, SPAN_ROOM = { lanes = 200, slices = 16000 }, { lanes = 12, slices = 600 }
local FEWEST_SLICES = 4

---Times are nanoseconds since the start of its chart.
---@class bs.Lane
---@field thread { pid: integer, tid: integer, comm: string? }
---@field slices core.Slice[]
---@field steps core.Slice[]  the part of its time that is on the path
---@field on_path? number  the sum of that

---@class bs.LaneChart
---@field start number  in seconds since 1970
---@field length number
---@field lanes bs.Lane[]  those on the path first, and otherwise by their start
---@field omitted integer  threads
---@field omitted_on_path number  their time on the path
---@field is_merged boolean  some slices have several parts
---@field path? bs.Profile
---@field span? integer  whose time and path it shows

---Threads with few parts leave their room to the others.
---@param threads core.Slice[]
---@param room integer
---@return integer  the most slices that one thread may have
local function fair_share(threads, room)
  local by_parts = rows.first(threads, nil, function(a, b)
    return a.parts < b.parts
  end)
  for index, thread in ipairs(by_parts) do
    local share = math.floor(room / (#by_parts - index + 1))
    if thread.parts > share then
      return math.max(share, FEWEST_SLICES)
    end
    room = room - thread.parts
  end
  return math.huge --[[@as integer]]
end

---@param history core.History
---@param range bs.HistoryWindow
---@param threads core.Slice[]
---@param room integer
---@return table<integer, core.Slice[]>  by tid
local function slices_by_tid(history, range, threads, room)
  local most, slices = fair_share(threads, room), {}
  for _, whole in ipairs(threads) do
    local tid, wanted = whole.thread.tid, math.max(math.min(most, whole.parts), FEWEST_SLICES)
    slices[tid] = history:slices({ tid = tid, from = range.from, to = range.to }, wanted)
  end
  return slices
end

---@param path bs.Profile
---@param range bs.HistoryWindow
---@param shown core.Slice[]
---@param room integer
---@return table<integer, core.Slice[]>  by tid
local function steps_by_tid(path, range, shown, room)
  local tids = lists.set(lists.map(shown, function(whole)
    return whole.thread.tid
  end))
  return thread_history.read(path, "a critical path", nil, function(history)
    local threads = lists.filter(history:threads { from = range.from, to = range.to }, function(whole)
      return tids[whole.thread.tid]
    end)
    return slices_by_tid(history, range, threads, room)
  end)
end

---@param threads core.Slice[]
---@param on_path table<integer, number>  by tid
---@param count integer
---@return core.Slice[]  those that matter most, in the order of their lanes
local function chosen(threads, on_path, count)
  local kept = rows.first(threads, count, function(a, b)
    local first, second = on_path[a.thread.tid] or 0, on_path[b.thread.tid] or 0
    return first > second or (first == second and a.running > b.running)
  end)
  return rows.first(kept, nil, function(a, b)
    local first, second = on_path[a.thread.tid] ~= nil, on_path[b.thread.tid] ~= nil
    if first ~= second then
      return first
    end
    return a.from < b.from or (a.from == b.from and a.running > b.running)
  end)
end

---@param history core.History
---@param range bs.HistoryWindow
---@param path bs.Profile?
---@param span integer?  its chart has only the threads on its path
---@param tids table<integer, boolean>?  the only threads to show
---@return bs.LaneChart
local function chart_of(history, range, path, span, tids)
  local room, on_path = span and SPAN_ROOM or WHOLE_ROOM, {}
  for _, group in ipairs(path and path:group "tid" or {}) do
    on_path[group.key] = group.total
  end
  local threads = lists.filter(history:threads { from = range.from, to = range.to }, function(whole)
    return (not span or on_path[whole.thread.tid]) and (not tids or tids[whole.thread.tid])
  end)
  local shown = chosen(threads, on_path, room.lanes)
  local slices = slices_by_tid(history, range, shown, room.slices)
  local steps = path and steps_by_tid(path, range, shown, room.slices) or {}
  local chart = { start = range.epoch + range.from / 1e9, length = range.to - range.from, lanes = {} }
  chart.omitted, chart.omitted_on_path, chart.is_merged = #threads - #shown, 0, false
  chart.path, chart.span = path, span
  for index, whole in ipairs(shown) do
    local tid = whole.thread.tid
    chart.lanes[index] = { thread = whole.thread, slices = slices[tid], steps = steps[tid] or {} }
    chart.lanes[index].on_path, on_path[tid] = on_path[tid], nil
    chart.is_merged = chart.is_merged or #slices[tid] < whole.parts
  end
  for _, whole in ipairs(threads) do
    chart.omitted_on_path = chart.omitted_on_path + (on_path[whole.thread.tid] or 0)
  end
  return chart
end

---Raises if the timeline is damaged, or is of several recordings. As in report.lua, the path is found before filters
---apply.
---@param shown bs.Profile  that has a timeline
---@param spans integer[]  each gets a chart of its own
---@return bs.LaneChart[]  that of the whole timeline first
function lanes.charts(shown, spans)
  local profile = shown.unfiltered or shown
  local tids = shown.unfiltered and lists.set(lists.map(tables.by_labels(shown), keys.reader "tid"))
  return thread_history.read(profile, "a chart of threads", nil, function(history, window)
    local path = profile.method == model.CRITICAL_PATH and profile
      or errors.catch("not_found", critical_path.walk, profile, history, window, {})
    local charts = { chart_of(history, window, path, nil, tids) }
    for _, span in ipairs(spans) do
      -- A span may be older than what is left of the timeline.
      local chart = errors.catch("bad_data", function()
        local own, range = critical_path.walk(profile, history, window, { span = span })
        return range.from >= window.from and chart_of(history, range, own, span, tids) or nil
      end)
      charts[#charts + 1] = chart and chart.lanes[1] and chart
    end
    return charts
  end)
end

return lanes
