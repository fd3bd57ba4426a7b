-- A busted output handler. It prints a line for each spec file, and appends each event as JSON to the file
-- $BPFSCRIPT_RESULTS at once, so that the record shows where a run crashed or hung.
local json = require "dkjson"

local statuses = { success = "passed", pending = "skipped", failure = "failed", error = "failed" }

return function()
  local busted = require "busted"
  local full_name = require "busted.outputHandlers.base"().getFullName
  local place = os.getenv "BPFSCRIPT_GUEST" or os.getenv "BPFSCRIPT_SANITIZED" and "sanitizers" or "machine"
  local results = assert(io.open(assert(os.getenv "BPFSCRIPT_RESULTS"), "a"))
  local file, counts, messages

  local function say(format, ...)
    io.stdout:write(("[%s] " .. format .. "\n"):format(place, ...))
    io.stdout:flush()
  end

  local function record(status, name, message, seconds)
    local result = { status = status, file = file, name = name, message = message, seconds = seconds }
    assert(results:write(json.encode(result), "\n"))
    assert(results:flush())
    if counts and counts[status] then
      counts[status] = counts[status] + 1
    end
    if status == "failed" then
      say("FAILED %s", name)
    end
  end

  local function on(channel, handle)
    busted.subscribe(channel, function(...)
      handle(...)
      return nil, true
    end)
  end

  -- What goes wrong outside a spec, as in a set-up block, has no end event and is a result of its own.
  local function note(status, element, message)
    if messages then
      messages[#messages + 1] = message
    else
      record(status, full_name(element), message)
    end
  end

  local function subscribe()
    on({ "file", "start" }, function(element)
      file, counts = element.name, { passed = 0, failed = 0, skipped = 0 }
      record("started", "(loading)")
    end)
    on({ "file", "end" }, function(element)
      local tally = ("%d passed, %d failed, %d skipped"):format(counts.passed, counts.failed, counts.skipped)
      say("%s: %s (%.1f s)", file, tally, element.duration)
    end)
    on({ "test", "start" }, function(element)
      messages = {}
      record("started", full_name(element))
    end)
    on({ "test", "end" }, function(element, _, status)
      record(statuses[status], full_name(element), table.concat(messages, "\n"), element.duration)
      messages = nil
    end)
    on({ "pending" }, function(element, _, message)
      note("skipped", element, (tostring(message):gsub("^%S+:%d+: ", "")))
    end)
    on({ "failure" }, function(element, _, message)
      note("failed", element, tostring(message))
    end)
    on({ "error" }, function(element, _, message, trace)
      note("failed", element, tostring(message) .. (trace and trace.traceback or ""))
    end)
    on({ "exit" }, function()
      record("finished")
    end)
  end

  return { subscribe = subscribe }
end
