-- Profile:timeline: the long waits of a profile as rows, with times that can be matched to a log.

local fitted_table = require "bpfscript.profile.fitted_table"
local json = require "bpfscript.util.json"
local keys = require "bpfscript.profile.keys"
local lists = require "bpfscript.util.lists"
local model = require "bpfscript.profile.model"
local rows = require "bpfscript.profile.rows"
local text = require "bpfscript.util.text"
local timestamps = require "bpfscript.profile.timestamps"

local timeline = {}

---@class bs.Timeline: bs.Rows
---@field [integer] bs.Wait

local ORDER = {
  "time",
  "total",
  "unfinished",
  "state",
  "comm",
  "pid",
  "tid",
  "cgroup",
  "host",
  "cause",
  "holder",
  "span",
  "stack",
  "waker",
}

---@param thread bs.Wait|bs.Waker
---@return table
local function as_json(thread)
  local object = lists.copy(thread --[[@as table]])
  object.stack = model.stack_key(thread.stack)
  object.time = json.fixed(thread.time, 6)
  object.waker = thread.waker and as_json(thread.waker)
  return object
end

---@param shown bs.Wait[]
---@param options bs.TextOptions
---@return string
local function render(shown, options)
  local headings, lines = { "BEGAN", ">LENGTH", "STATE", ">TID", "THREAD", "STACK" }, {}
  for _, wait in ipairs(shown) do
    local length = (wait.unfinished and ">" or "") .. text.time(wait.total)
    lines[#lines + 1] =
      { timestamps.text(wait.time), length, wait.state, wait.tid, wait.comm, { stack = wait.stack } }
    lines[#lines + 1] = wait.cause and { [#headings] = "  " .. wait.cause }
    if wait.waker then
      local before = ("  woken by %s:"):format(keys.thread_name(wait.waker))
      lines[#lines + 1] =
        { [#headings] = { before = before, stack = wait.waker.stack, most = 2, leaf = "never" } }
    end
  end
  return fitted_table.of(headings, lines, options)
end

---@param profile bs.Profile
---@param count integer?  keeps this many of the longest
---@return bs.Timeline
function timeline.of(profile, count)
  local waits = profile.wait_list
  if count then
    local kept = lists.set(rows.first(waits, count, function(a, b)
      return a.total > b.total or (a.total == b.total and a.time < b.time)
    end))
    waits = lists.filter(waits, function(wait)
      return kept[wait]
    end)
  end
  return rows.new(lists.extend({}, waits), {
    by = "time",
    fields = ORDER,
    object = as_json,
    render = render,
    empty = "no long waits",
    omitted = #profile.wait_list - #waits,
  })
end

return timeline
