-- bs.bpftool_profile: what `bpftool prog profile` does, from its words to its report.

local bs = require "bpfscript"
local bpftool_report = require "bpfscript.tools.profile.bpftool_report"
local bpftool_words = require "bpfscript.tools.profile.bpftool_words"

local profile = {}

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
function profile.run(words, options)
  for _, word in ipairs(bs.check.type(words, "table", "bs.bpftool_profile")) do
    bs.check.type(word, "string", "bs.bpftool_profile: word")
  end
  local schema = { json = "boolean", child = "table", duration = "number|string" }
  options = bs.check.options(options, schema, "bs.bpftool_profile")
  local request = bpftool_words.parse(words)
  local names = bs.lists.map(request.metrics, function(metric)
    local events = bs.parse_events(metric.event)
    if events[#events].item > 1 then
      bs.script.usage("'%s' is several events; give each as a word", metric.name)
    end
    return metric.event
  end)
  -- Only the JSON has the time inside the runs, and reading the clock makes the probes dearer.
  if options.json then
    table.insert(names, "run-time")
  end

  -- The words must name one program now. Those that take its place later are added to it.
  bs.program(request.program)
  local session = bs.counters {
    program = request.program,
    events = names,
    hooks = false,
    child = options.child,
  }
  local counts = bs.with(session, function()
    return session:run(request.duration or options.duration)
  end)

  local rows, sums = {}, counts:sum_programs().rows
  for index = 1, #sums - (options.json and 1 or 0) do
    local row = sums[index]
    -- A tracepoint's glob is a row for each match.
    rows[index] = { row = row, metric = #sums == #names and request.metrics[index] or { name = row.event } }
  end
  local text = options.json and bpftool_report.json(rows, sums[#sums].raw or 0) or bpftool_report.text(rows)
  return { text = text, counts = counts }
end

return profile
