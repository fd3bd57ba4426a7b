-- Writes a profile's timeline in the JSON Trace Event Format, which Perfetto and Chrome's tools open.

local check = require "bpfscript.util.check"
local extras = require "bpfscript.profile.extras"
local json = require "bpfscript.util.json"
local thread_history = require "bpfscript.profile.thread_history"

local perfetto = {}

local ORDER = { "ph", "cat", "name", "pid", "tid", "ts" }

---@param event table
---@param put bs.PutBytes
local function put_event(event, put)
  put(",\n" .. json.encode(event, ORDER))
end

---Readers keep the last name that a process is given, and that is its last program's.
---@param profile bs.Profile
---@param put bs.PutBytes
local function put_commands(profile, put)
  for _, process in ipairs(extras.of(profile, "process")) do
    if process.command then
      local pid, args = process.pid, { name = process.command }
      put_event({ ph = "M", name = "process_name", pid = pid, tid = pid, ts = 0, args = args }, put)
    end
  end
end

---A span begins and ends in the middle of its thread's slices, so it is an asynchronous event.
---@param profile bs.Profile
---@param window bs.HistoryWindow
---@param put bs.PutBytes
local function put_spans(profile, window, put)
  for _, span in ipairs(extras.of(profile, "span")) do
    local began = math.max((span.time - window.epoch) * 1e9 - window.from, 0)
    local event = { ph = "b", cat = "span", name = span.label or "span", pid = span.pid, tid = span.tid }
    event.ts, event.id2 = json.fixed(began / 1e3, 3), { ["local"] = ("0x%x"):format(span.span) }
    event.args = { span = span.span, tid = span.tid }
    put_event(event, put)
    event.ph, event.args = "e", nil
    event.ts = json.fixed((began + span.running + span.runnable + span.blocked) / 1e3, 3)
    put_event(event, put)
  end
end

---@param profile bs.Profile
---@param options table
---@param put bs.PutBytes
function perfetto.write(profile, options, put)
  check.options(options, {}, "the format perfetto")
  thread_history.read(profile, "the format perfetto", nil, function(history, window)
    local is_first = true
    ---@param events string  each has a comma before it
    local function put_events(events)
      put(is_first and events:sub(2) or events)
      is_first = false
    end
    put '{"traceEvents":['
    local within = { from = window.from, to = window.to }
    local events = history:trace_events(within)
    while events ~= "" do
      put_events(events)
      events = history:trace_events(within)
    end
    put_commands(profile, put_events)
    put_spans(profile, window, put_events)
    local about = { host = profile.host, start = json.fixed(window.epoch + window.from / 1e9, 6) }
    put(('\n],"displayTimeUnit":"ns","otherData":%s}\n'):format(json.encode(about)))
  end)
end

return perfetto
