-- Show where the time goes inside BPF programs, or count hardware events as bpftool prog profile does
local bs = require "bpfscript"

local KEYS = { "prog", "func", "line", "helper", "stack", "comm", "pid", "cgroup" }
local OVERVIEW_ROWS = { prog = 10, line = 8, helper = 5, comm = 5 }

local flags = bs.script.parse(arg, {
  name = "profile.lua",
  summary = "With --prog it samples; with bpftool's syntax it counts.\n"
    .. "Samples show which program of a tail-call chain, which line and which helper the time goes to.",
  usage = "--prog SELECTOR [OPTIONS] [-- COMMAND...]\n"
    .. "       bpfscript profile.lua {id N|name NAME|tag HEX|pinned PATH} [duration T] METRIC... [-j]",
  command = true,
  examples = {
    "bpfscript profile.lua --prog xdp_lb --duration 10s",
    "bpfscript profile.lua --prog dev:eth0 --by line -j --duration 5s",
    "bpfscript profile.lua --prog type:tracepoint --by cgroup --duration 10s",
    "bpfscript profile.lua --prog xdp_lb --duration 10s -o hot.html",
    "bpfscript profile.lua --prog 42 --annotate -- ./send-traffic",
    "bpfscript profile.lua --prog xdp_lb -e cache-misses --asm --duration 10s",
    "bpfscript profile.lua id 42 duration 10 cycles instructions llc_misses",
  },
}, function(parser)
  parser
    :argument(
      "words",
      "Metrics: cycles, instructions, l1d_loads, llc_misses, itlb_misses, dtlb_misses, or any event."
    )
    :args "*"
  parser:option("-b --prog", bs.script.SELECTOR_HELP):argname("SELECTOR"):count "*"
  parser
    :option("--by", "One table, by prog, func, line, helper or stack; or by who pays: comm, pid or cgroup.")
    :argname("KEY")
    :choices(KEYS)
  parser:flag("--annotate", "Print the source, with each line's share.")
  parser:flag("--asm", "As --annotate, with the machine code.")
  parser:option("-e --event", "Sample this event, rather than cycles or the timer."):argname "EVENT"
  parser
    :option("-F --freq", "Samples a second on a busy CPU (4000).")
    :argname("HZ")
    :convert(bs.script.integer(1))
  parser:option("-c --count", "Or a sample for every N events."):argname("N"):convert(bs.script.integer(1))
  bs.script.target_flags(parser)
  bs.script.duration_flag(parser)
  bs.script.output_flags(parser, { json = "The rows are by prog unless --by is given." })
end)

---@param output bs.Output
---@return bs.Child?
local function spawn(output)
  if flags.command then
    return bs.spawn(flags.command, { stdout_to_stderr = flags.json and output.shares_stdout })
  end
end

---@param output bs.Output
---@return integer status
local function count(output)
  for _, name in ipairs { "by", "annotate", "asm", "event", "freq", "count", "cpu", "pid", "tid", "cgroup" } do
    if bs.lists.of(flags[name] or {})[1] then
      bs.script.usage("--%s is for --prog, and not for bpftool's syntax", name)
    end
  end
  local child = spawn(output)
  local result =
    bs.bpftool_profile(flags.words, { json = flags.json, child = child, duration = flags.duration })
  output:print(result.text)
  bs.script.notes(result.counts.notes)
  return bs.script.end_command(child)
end

local annotated = flags.annotate or flags.asm
local format = flags.output and bs.format_of(flags.output)
if format and (flags.words[1] or annotated or flags.by or flags.json) then
  bs.script.usage(
    "the format %s holds all of --prog's samples, so it takes no --by, -j or other view",
    format
  )
elseif flags.words[1] and flags.prog[1] then
  bs.script.usage("'%s' does not go with --prog; a command follows --", flags.words[1])
elseif flags.words[1] then
  return bs.with(bs.output(flags.output), count)
elseif not flags.prog[1] then
  bs.script.usage "name the programs to sample with --prog, or use bpftool's syntax"
elseif flags.count and flags.freq then
  bs.script.usage "-c cannot be combined with -F"
elseif annotated and (flags.by or flags.json) then
  bs.script.usage("--%s cannot be combined with --by or -j", flags.asm and "asm" or "annotate")
end

---@param profile bs.Profile
---@return string
local function headline(profile)
  local seconds = profile.window.length / 1e9
  local samples = bs.text.plural(profile.count, "sample")
  local line = bs.text.printable(("%s of %s in %.2f s"):format(samples, profile.event, seconds))
  if profile.count == 0 then
    return line
  end
  -- Chance moves a share by less than this 19 times in 20.
  local margin = ("shares +- %.1f points"):format(98 / math.sqrt(profile.count))
  if profile.unit == "nanoseconds" then
    local share = bs.text.percent(profile.total / 1e9 / seconds)
    return ("%s: %s, or %s of a CPU; %s"):format(line, bs.text.time(profile.total), share, margin)
  elseif profile.estimated then
    return ("%s: about %s events; %s"):format(line, bs.text.number(profile.total), margin)
  end
  return ("%s: %s events"):format(line, bs.text.number(profile.total))
end

---@param profile bs.Profile
---@return string
local function overview(profile)
  local parts = {}
  for _, key in ipairs { "prog", "line", "helper", "comm" } do
    local groups = profile:top(OVERVIEW_ROWS[key], key)
    if #groups > 1 or (#groups == 1 and groups[1].key ~= "[none]") then
      table.insert(parts, tostring(groups))
    end
  end
  return table.concat(parts, "\n\n")
end

---@param profile bs.Profile
---@param annotation bs.Annotation?
---@return string
local function details(profile, annotation)
  if annotation then
    return tostring(annotation)
  elseif not flags.by then
    return overview(profile)
  end
  local groups = profile:group(flags.by)
  if flags.by == "helper" and #groups == 0 then
    return "no sample fell in a helper"
  end
  return tostring(groups)
end

local targets = bs.script.targets(flags)
local saves_samples = format ~= nil
local destination = bs.output(flags.output, { keep_old = saves_samples, owner_only = saves_samples })
local child = spawn(destination)
local options = {
  program = flags.prog,
  child = child,
  keep_code = annotated,
  event = flags.event,
  frequency = flags.freq,
  period = flags.count,
  cpus = targets.cpus,
  pid = targets.pid,
  tid = targets.tid,
  cgroup = targets.cgroup,
}
local profile = bs.with(bs.oncpu(options), function(session)
  if not child and not flags.duration then
    bs.script.note "sampling until Ctrl-C"
  end
  return session:run(flags.duration)
end)
local status = bs.script.end_command(child)

local annotation
if annotated then
  annotation = bs.annotate(profile, { asm = flags.asm })
end
local report
if flags.json then
  report = profile:group(flags.by or "prog"):json()
elseif profile.count == 0 then
  report = headline(profile)
else
  report = headline(profile) .. "\n\n" .. details(profile, annotation)
end
if saves_samples then
  profile:save(destination)
  destination = bs.output()
end
destination:print(report)
destination:close()
bs.script.notes(profile.notes)
if annotation then
  bs.script.notes(annotation.notes)
end
return status
