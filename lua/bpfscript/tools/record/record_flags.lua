-- record.lua's command line.

local bs = require "bpfscript"

local record_flags = {}

-- The flags that mean nothing without --off-cpu, by their keys.
local OFF_CPU_ONLY = { "off_cpu_thresh", "state", "min_wait", "no_causes", "wakers", "span", "timeline" }
-- And those that mean nothing without a series of files.
local SERIES_ONLY = { "keep", "keep_size", "keep_age" }

local STATES = "running preempted queued sleeping uninterruptible runnable blocked"
local TOP_CGROUP_ID = 1
local HIGHEST_FREQUENCY = 2 ^ 31 - 1

local BYTES = { [""] = 1, K = 2 ^ 10, M = 2 ^ 20, G = 2 ^ 30 }

---@param word string
---@return integer?
local function bytes_in(word)
  local digits, unit = word:upper():match "^%s*(%d*%.?%d+)%s*([KMG]?)I?B?%s*$"
  return digits and math.floor(tonumber(digits) * BYTES[unit])
end

---@param least string  such as "1M"
---@return fun(word: string): integer?, string?
local function size_from(least)
  return function(word)
    local bytes = bytes_in(word)
    if bytes and bytes >= bytes_in(least) and bytes <= 2 ^ 40 then
      return bytes
    end
    return nil, ("'%s' is not a size from %s to 1024G, such as 512M"):format(word, least)
  end
end

---@param word string  such as "fp" or "dwarf,65528"
---@return { stack_size: integer? }?, string?
local function call_graph(word)
  local size = word:match "^dwarf,(.*)"
  local bytes = size and bytes_in(size)
  if size and not (bytes and bytes >= 1 and bytes <= BYTES.M) then
    return nil, ("'%s' is not a size from 1 to 1M, such as 64K"):format(size)
  end
  return { stack_size = bytes }
end

---@param word string
---@return number?, string?
local function period(word)
  local seconds, complaint = bs.script.seconds(word)
  if seconds and seconds < 0.1 then
    return nil, ("a period of '%s' is shorter than the limit of 100 ms"):format(word)
  end
  return seconds, complaint
end

---The session lowers a frequency to what the kernel allows, and says so.
---@param word string
---@return integer?, string?
local function frequency(word)
  if word == "max" then
    return HIGHEST_FREQUENCY
  end
  local hertz, complaint = bs.script.integer(1)(word)
  return hertz, complaint and complaint .. ", or max"
end

---As in perf, a unit in capitals is one of size: 1M is a mebibyte, and 1m a minute.
---@param word string  such as "signal", "30s" or "signal,1G"
---@return { period: number?, size: integer? }?, string?
local function switch_condition(word)
  local condition = {}
  for item in (word .. ","):gmatch "%s*([^,]-)%s*," do
    local complaint
    if item:find "[BKMG]" then
      condition.size, complaint = size_from "1K"(item)
    elseif item:find "^%d.*%l$" then
      condition.period, complaint = period(item)
    elseif item ~= "signal" then
      complaint = ("'%s' is not signal, a time such as 30s or a size such as 100M"):format(item)
    end
    if complaint then
      return nil, complaint
    end
  end
  return condition
end

---@param result table
---@param _ string
---@param conditions { period: number?, size: integer? }[]
local function switch_output(result, _, conditions)
  local condition = conditions[1] or {}
  result.switch_output, result.switch_size = true, condition.size
  result.rotate = condition.period or result.rotate
  result.rotating_flag = "--switch-output"
end

---@param result table
---@param _ string
---@param seconds number
local function rotate(result, _, seconds)
  result.rotate, result.rotating_flag = seconds, result.rotating_flag or "--rotate"
end

---@param parser table
function record_flags.define_targets(parser)
  bs.script.target_flags(parser)
  parser
    :option("--cgroup-of", "Measure the cgroup, or container, of this process.")
    :argname("PID")
    :convert(bs.script.integer(1))
  parser:flag("-i --no-inherit", "Leave out child processes.")
end

---@param parser table
function record_flags.define(parser)
  local milliseconds, positive = bs.script.milliseconds, bs.script.integer(1)
  local function option(names, argument, help, convert)
    local added = parser:option(names, help):argname(argument)
    return convert and added:convert(convert) or added
  end
  parser:flag("--off-cpu", "Record waits too, so that all wall time is there.")
  option("-o --output", "FILE", "Write here, not to bpfscript.pb.gz. An existing file becomes FILE.old.")
  bs.script.duration_flag(parser)
  option("-D --delay", "MS", "Wait this long before recording. A command runs meanwhile.", milliseconds)
  record_flags.define_targets(parser)
  parser:flag("--all-cgroups", "As in perf. Every thread's cgroup is recorded in any case.")
  option("--prog", "SELECTOR", "Sample " .. bs.script.SELECTOR_HELP):count "*"
  option("-e --event", "EVENT", "Sample this on the CPU, not cpu-clock. dummy turns sampling off."):count "*"
  option("-F --freq", "HZ", "Samples a second on each busy CPU, or max.", frequency)
  option("-c --count", "N", "Or a sample for every N events: 1 for tracepoints and faults.", positive)
  parser:flag("-g", "As in perf. Stacks are recorded in any case.")
  option(
    "--call-graph",
    "MODE",
    "The same. dwarf,SIZE sets how much of a stack is copied (up to 256K).",
    call_graph
  )
  option("--off-cpu-thresh", "MS", "Keep waits this long singly, with their time (500).", milliseconds)
  option("--state", "STATE,...", "Keep stacks only for sleeping, uninterruptible, preempted or queued waits."):count "*"
  option("--min-wait", "MS", "Keep stacks only for waits this long, such as 5 or 200us.", milliseconds)
  parser:flag("--no-causes", "Do not record what each wait was for.")
  parser:flag("--wakers", "Record the thread and stack that ended each wait.")
  parser:flag("--command-lines", "Keep every process's arguments, and not only the command's.")
  option("--span", "POINT", "Keep only the time of slow spans: calls of a function, or from point A..B.")
  option("--label", "EXPR", "Name each span by this expression, such as 'str(arg0)'.")
  option(
    "--slower",
    "MS",
    "Spans of this length or more are slow, such as 50ms. Without it, all are.",
    milliseconds
  )
  parser:flag("--timeline", "Keep every switch and wake-up, for report.lua --critical-path and Perfetto.")
  option("--memory", "SIZE", "The ceiling on tables and buffers (256M; 192M with --off-cpu).", size_from "1M")
  option("--disk", "SIZE", "The ceiling on temporary files for more stacks (4G). 0 for none.", size_from "0")
  option("--symfs", "FOLDER", "Look for binaries and debug files here too.")
  option("--rotate", "TIME", "Write a file for each period, with its time in the name.", period):action(
    rotate
  )
  option(
      "--switch-output",
      "=WHEN",
      "Or a file for each SIGUSR2, each =TIME or each =SIZE, as in perf.",
      switch_condition
    )
    :args("?")
    :action(switch_output)
  option("--last", "TIME", "Keep only the recent past. SIGUSR2 saves it to a new file.", period)
  option("--keep --switch-max-files", "N", "Of a series, delete all but the newest N files.", positive)
  option("--keep-size", "SIZE", "Or the oldest, once all together are larger than this.", size_from "1K")
  option("--keep-age", "TIME", "Or those that are older than this, such as 7d.", period)
  parser:flag("-q --quiet", "Print no progress and no summary.")
  bs.script.refuse(parser, require "bpfscript.tools.record.perf_record_flags", "perf record")
end

---@param pid integer
---@return string
local function cgroup_of(pid)
  local cgroup = bs.cgroups({ pid = pid }, { required = true })[1]
  if cgroup.name == "/" and cgroup.id == TOP_CGROUP_ID then
    bs.script.note(("process %d is in the top cgroup, so everything is recorded"):format(pid))
  end
  return cgroup.name
end

---@param given table
---@param options table  the targets
local function check_together(given, options)
  local rotating = given.rotating_flag
  local series = rotating or given.last and "--last"
  if rotating and given.last then
    bs.script.usage("--last cannot be combined with %s; --keep-age keeps the recent past in files", rotating)
  elseif series and given.output == "-" then
    bs.script.usage("%s needs a file's name, not standard output", series)
  elseif given.event[2] then
    bs.script.usage "-e can be given once: a recording has one event"
  elseif given.count and given.freq then
    bs.script.usage "-c cannot be combined with -F"
  elseif given.count and given.off_cpu then
    bs.script.usage "-c cannot be combined with --off-cpu, whose samples only split running time; use -F"
  elseif given.prog[1] and given.off_cpu then
    bs.script.usage "--prog cannot be combined with --off-cpu: a BPF program has no waits of its own"
  elseif not given.off_cpu and (given.event[1] or ""):match "^[^:]*" == "dummy" then
    bs.script.usage "-e dummy records nothing without --off-cpu"
  elseif (given.label or given.slower) and not given.span then
    bs.script.usage("--%s needs --span", given.label and "label" or "slower")
  elseif given.span and (options.cpus or given.min_wait) then
    bs.script.usage("--span cannot be combined with %s", given.min_wait and "--min-wait" or "-C")
  end
  for _, key in ipairs(SERIES_ONLY) do
    if given[key] and not series then
      bs.script.usage("--%s needs --rotate, --switch-output or --last", (key:gsub("_", "-")))
    end
  end
  for _, key in ipairs(OFF_CPU_ONLY) do
    if not given.off_cpu and bs.lists.of(given[key])[1] ~= nil then
      bs.script.usage("--%s needs --off-cpu", (key:gsub("_", "-")))
    end
  end
end

---@param given table
---@return table options
function record_flags.targets(given)
  local options = bs.script.targets(given)
  if given.cgroup_of and (options.pid or options.tid) then
    bs.script.usage "--cgroup-of cannot be combined with -p or -t"
  elseif given.cgroup_of then
    options.cgroup = bs.lists.extend(options.cgroup or {}, { cgroup_of(given.cgroup_of) })
  end
  if given.no_inherit then
    options.inherit = false
  end
  return options
end

---@param given table
---@return table options
function record_flags.options(given)
  check_together(given, bs.script.targets(given))
  local options = record_flags.targets(given)
  if given.prog[1] then
    options.program = given.prog
  end
  options.event = given.event[1]
  options.fallback = options.event and true
  options.frequency = given.freq
  options.period = given.count
  options.memory = given.memory
  options.disk = given.disk
  options.last = given.last
  options.stack_size = given.call_graph and given.call_graph.stack_size
  options.symfs = given.symfs
  options.command_lines = given.command_lines
  options.states = bs.script.items(given.state, "--state", bs.script.choice(STATES))
  options.threshold = given.off_cpu_thresh
  options.min_wait = given.min_wait
  options.wakers = given.wakers
  options.span, options.label, options.slower = given.span, given.label, given.slower
  options.timeline = given.timeline
  if given.no_causes then
    options.causes = false
  end
  if given.rotating_flag then
    options.cumulative = false
  end
  return options
end

return record_flags
