-- bs.bpftool_profile: what `bpftool prog profile` does, from its words to its report.

local check = require "bpfscript.util.check"
local events = require "bpfscript.events"
local lists = require "bpfscript.util.lists"
local report = require "bpfscript.tools.profile.bpftool_report"
local script = require "bpfscript.flags"

local bpftool = {}

---@class bs.BpftoolOptions
---@field json? boolean
---@field child? bs.Child  ends the measurement
---@field duration? bs.Duration  unless the words have one

---@class bs.BpftoolProfile
---@field text string  the report
---@field counts bs.Counts

---@param words string[]  such as { "id", "42", "duration", "10", "cycles" }
---@param options? bs.BpftoolOptions
---@return bs.BpftoolProfile
function bpftool.profile(words, options)
  for _, word in ipairs(check.type(words, "table", "bs.bpftool_profile")) do
    check.type(word, "string", "bs.bpftool_profile: word")
  end
  local schema = { json = "boolean", child = "table", duration = "number|string" }
  options = check.options(options, schema, "bs.bpftool_profile")
  local request = require("bpfscript.tools.profile.bpftool_words").parse(words)
  local names = lists.map(request.metrics, function(metric)
    return events.count(metric.event) == 1 and metric.event
      or script.usage("'%s' is several events; give each as a word", metric.name)
  end)
  -- Only the JSON has the time inside the runs, and reading the clock makes the probes dearer.
  names[#names + 1] = options.json and "run-time" or nil

  -- The words must name one program now. Those that take its place later are added to it.
  require("bpfscript.bpf.programs").one(request.program)
  local session = require("bpfscript.measure.counters").open {
    program = request.program,
    events = names,
    child = options.child,
  }
  local counts = require("bpfscript").with(session, function()
    return session:run(request.duration or options.duration)
  end)

  local rows, sums = {}, require("bpfscript.measure.programs.program_rows").summed(counts.rows)
  for index = 1, #sums - (options.json and 1 or 0) do
    local row = sums[index]
    -- A tracepoint's glob is a row for each match.
    rows[index] = { row = row, metric = #sums == #names and request.metrics[index] or { name = row.event } }
  end
  local text = options.json and report.json(rows, sums[#sums].raw or 0) or report.text(rows)
  return { text = text, counts = counts }
end

return bpftool
