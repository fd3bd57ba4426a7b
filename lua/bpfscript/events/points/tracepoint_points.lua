-- The points tracepoint:GROUP:NAME.

local errors = require "bpfscript.util.errors"
local lists = require "bpfscript.util.lists"
local sysfs = require "bpfscript.system.sysfs"
local tracepoint_fields = require "bpfscript.events.points.tracepoint_fields"
local tracepoints = require "bpfscript.events.tracepoints"

local tracepoint_points = {}

---@param search bs.PointSearch
---@return string  where tracefs is, until the search ends
function tracepoint_points.tracefs(search)
  search.kept.tracefs = search.kept.tracefs or tracepoints.open_tracefs()
  return (search.kept.tracefs --[[@as bs.Tracefs]]).path
end

---@param search bs.PointSearch
---@param name string  GROUP:NAME
---@return bs.TracepointField[]?
function tracepoint_points.fields(search, name)
  local format =
    sysfs.read(("%s/events/%s/format"):format(tracepoint_points.tracefs(search), (name:gsub(":", "/"))))
  return format and tracepoint_fields.parse(format)
end

---@param search bs.PointSearch
---@param group string
---@param name string
---@return bs.Event[]  without ftrace's own records, which are no tracepoints
local function events_matching(search, group, name)
  return lists.filter(tracepoints.find_in(tracepoint_points.tracefs(search), group, name), function(event)
    return not event.name:find "^ftrace:"
  end)
end

---@param written bs.WrittenPoint
---@param search bs.PointSearch
---@return bs.PointMatch[]
function tracepoint_points.find(written, search)
  local group, name = unpack(written.fields)
  local events = events_matching(search, group, name)
  if not events[1] then
    local in_group = events_matching(search, group, "*")
    local names = lists.map(in_group[1] and in_group or events_matching(search, "*", name), function(event)
      return event.name
    end)
    local hint = require("bpfscript.util.suggest").hint(group .. ":" .. name, names)
      or "list.lua --points 'tracepoint:*' lists them"
    errors.raise("not_found", ("no tracepoint '%s:%s'"):format(group, name), hint)
  end
  return lists.map(events, function(event)
    return {
      name = "tracepoint:" .. event.name,
      build = function()
        local fields = tracepoint_points.fields(search, event.name) or {}
        local arguments = tracepoint_fields.arguments(fields, event.name:find "^syscalls:" ~= nil)
        local site = { hook = "tracepoint", id = tonumber(event.config), arguments = arguments }
        site.is_about_others = event.name:find "^sched:" and not event.name:find "^sched:sched_process_"
        return { begins = { site }, ends = {} }
      end,
    }
  end)
end

return tracepoint_points
