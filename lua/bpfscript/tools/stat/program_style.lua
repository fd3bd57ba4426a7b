-- How stat.lua prints rows about BPF programs.

local counts = require "bpfscript.counts"
local json = require "bpfscript.util.json"
local lists = require "bpfscript.util.lists"
local text = require "bpfscript.util.text"

local program_style = {}

local STANDARD_OUTPUT = 1
local QUANTILES = { { "p50", "p50" }, { "p99", "p99" }, { "p99.9", "p999" }, { "max", "max" } }
local BAR_COLUMNS = 30
local IN_NANOSECONDS = lists.set { "run-time", "cpu-clock", "task-clock" }

---The keys and values that follow perf's, in -j and -x.
---@param row bs.ProgramRow
---@param flags table
---@return { [1]: string, [2]: any }[]
local function members_of(row, flags)
  local members = {
    { "prog", row.program:label() },
    { "prog-id", row.program.id },
    { "attach", row.program.attach },
    { "method", row.method },
    { "runs", math.floor(row.runs + 0.5) },
    { "per-run", json.fixed(row.per_run, 3) },
    { "raw-per-run", json.fixed(row.raw_per_run, 3) },
    { "lost", math.floor(row.lost + 0.5) },
    { "gap", row.gap },
    { "estimate", row.estimate },
    { "reason", row.reason },
  }
  members[#members + 1] = flags.func and { "func", row.func }
  members[#members + 1] = flags.split == "retval" and { "retval", row.retval } or nil
  for _, quantile in ipairs(flags.hist and QUANTILES or {}) do
    members[#members + 1] = { quantile[1], row.histogram and row.histogram[quantile[2]] }
  end
  -- The name of a callback.
  members[#members + 1] = not flags.func and { "func", row.func } or nil
  return members
end

---@param row bs.ProgramRow
---@param cost number
---@param decimals integer
---@return string
local function cost_in_words(row, cost, decimals)
  -- Misses and faults come far less often than once a run.
  local number = text.number(cost, cost > 0 and cost < 0.1 and 5 or decimals)
  return IN_NANOSECONDS[row.generic or row.event] and number .. " ns" or number
end

---@param row bs.ProgramRow
---@return string[]  the quantiles, then a bar for each power of two
local function histogram_lines(row)
  local octaves, most = {}, 0
  for _, bucket in ipairs(row.histogram.buckets) do
    local _, octave = math.frexp(bucket.low)
    octaves[octave] = (octaves[octave] or 0) + bucket.runs
    most = math.max(most, octaves[octave])
  end
  local quantiles = lists.map(QUANTILES, function(quantile)
    return quantile[1] .. " " .. cost_in_words(row, row.histogram[quantile[2]], 0)
  end)
  local lines = { table.concat(quantiles, "   ") }
  for _, octave in ipairs(lists.sorted_keys(octaves)) do
    local low, high = math.floor(2 ^ (octave - 1)), 2 ^ octave - 1
    local bar = ("#"):rep(math.ceil(octaves[octave] / most * BAR_COLUMNS))
    lines[#lines + 1] = ("%11s to %-11s %13s %s"):format(
      text.number(low),
      text.number(high),
      text.number(octaves[octave]),
      bar
    )
  end
  return lines
end

---@param row bs.ProgramRow
---@param ratio bs.Ratio?
---@return string
local function remark_on(row, ratio)
  if row.reason then
    return row.reason
  end
  local words = { cost_in_words(row, row.per_run, 1) .. " per run" }
  if row.raw_per_run ~= row.per_run then
    words[1] = ("%s (raw %s)"):format(words[1], cost_in_words(row, row.raw_per_run, 1))
  end
  if ratio and not ratio.unit:find "/sec$" then
    local format = "%." .. ratio.decimals .. "f%s %s"
    words[#words + 1] = format:format(ratio.value, ratio.percent and "%" or "", ratio.unit)
  end
  if row.method == "sample" then
    words[#words + 1] = "estimate from " .. text.plural(row.samples or 0, "sample")
  elseif row.running < row.enabled * 0.9999 then
    words[#words + 1] = "counted " .. text.percent(row.running / row.enabled) .. " of the time"
  end
  words[#words + 1] = (row.variance or 0) > 0 and ("+- %.2f%%"):format(row.variance * 100) or nil
  return table.concat(words, ", ")
end

---@param row bs.ProgramRow
---@return string
local function remark_on_runs(row)
  -- Samples give no runs: those come from the statistics beside them.
  local words = { "method " .. (row.method == "sample" and "stats" or row.method) }
  words[#words + 1] = row.callback and "calls by a timer or work queue" or nil
  words[#words + 1] = row.estimate and row.method ~= "sample" and "estimate from bursts" or nil
  words[#words + 1] = row.lost > 0 and text.number(row.lost) .. " lost" or nil
  words[#words + 1] = row.gap and "with a gap" or nil
  words[#words + 1] = row.program.attach ~= "" and "on " .. row.program.attach or nil
  return table.concat(words, ", ")
end

---The first row about each subject is preceded by its runs.
---@param row bs.ProgramRow
---@param context bs.RowContext|{ subject: string? }
---@return string
local function table_lines(row, context)
  local parts = { ("%s(%d)"):format(row.program:label(), row.program.id) }
  parts[#parts + 1] = row.func
  parts[#parts + 1] = row.retval or counts.place(row)
  local subject, lines = table.concat(parts, " "), {}
  local time = context.time and ("%16.9f "):format(context.time) or ""
  local function add(value, unit, event, remark)
    local line = ("%s%18s %-4s %-14s %-24s # %s"):format(time, value, unit, event, subject, remark)
    lines[#lines + 1] = text.printable(line)
  end

  if context.subject ~= subject then
    lines[1] = context.subject and not context.time and "" or nil
    context.subject = subject
    add(text.number(row.runs), "", "runs", remark_on_runs(row))
  end
  add(counts.shown(row), row.unit or "", row.event, remark_on(row, context.ratio))
  for _, line in ipairs(row.histogram and histogram_lines(row) or {}) do
    lines[#lines + 1] = (" "):rep(#time + 24) .. line
  end
  return table.concat(lines, "\n")
end

---@param flags table  with --prog or -b
---@return bs.StatStyle
function program_style.of(flags)
  local selectors = table.concat(flags.prog[1] and flags.prog or flags.bpf_prog, ",")
  local style = { title = ("'BPF program(s) %s'"):format(selectors) }
  if flags.prog[1] then
    style.descriptor, style.table = STANDARD_OUTPUT, table_lines
    function style.extra(row)
      return members_of(row --[[@as bs.ProgramRow]], flags)
    end
  end
  return style
end

return program_style
