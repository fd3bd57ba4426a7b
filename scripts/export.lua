-- Publish the counters of BPF programs, functions and cgroups to Prometheus
local bs = require "bpfscript"

local flags = bs.script.parse(arg, {
  name = "export.lua",
  summary = "Publish running totals for BPF programs, probe points and cgroups, in Prometheus's format.\n"
    .. "Without --prog, --at or --for-each-cgroup, it measures every program.",
  usage = "[OPTIONS] (--listen [HOST:]PORT | --textfile PATH)",
  examples = {
    "bpfscript export.lua --listen 9435",
    "bpfscript export.lua --prog xdp_lb -e cycles,instructions --duty 1 --listen 0.0.0.0:9435",
    "bpfscript export.lua --at syscall:fsync --by comm --hist --listen 9435",
    "bpfscript export.lua --for-each-cgroup '^system.slice/[^/]*$' --textfile /var/lib/node/bpf.prom",
  },
}, function(parser)
  parser:option("--prog", "Measure " .. bs.script.SELECTOR_HELP):argname("SELECTOR"):count "*"
  parser:flag("--no-maps", "Leave out how full the programs' maps are, and their memory.")
  parser:option("--at", "Measure the calls or hits of this probe point."):argname("POINT"):count "*"
  parser:option("--by", "Label the points' series with these expressions."):argname("KEY,..."):count "*"
  parser:option("--value", "Add up this expression at the points."):argname("EXPR"):overwrite(false)
  bs.script.where_flag(parser, "Count only the calls for which this holds.")
  parser:flag("--hist", "Publish histograms of the points' time and value.")
  parser
    :option("-p --pid", "Measure the points in these processes.")
    :argname("PID,...")
    :convert(bs.script.ids)
    :overwrite(false)
  parser
    :option("--max-keys", "Label this many keys, and not only 100.")
    :argname("N")
    :convert(bs.script.integer(1))
  parser
    :option("--max-points", "Let --at match this many points, and not only 100.")
    :argname("N")
    :convert(bs.script.integer(1))
  parser:option("--for-each-cgroup", "Count in each: names, or regular expressions."):argname "NAME,..."
  parser
    :option("-e --event", "Count these events; programs and calls always have run-time.")
    :argname("EVENT,...")
    :count "*"
  parser:option("--listen", "Serve /metrics here; on loopback without a HOST."):argname "[HOST:]PORT"
  parser:option("--textfile", "Keep this file up to date, for node_exporter."):argname "PATH"
  parser
    :option("--interval", "Look for new targets, and write the file, this often.")
    :argname("TIME")
    :convert(bs.script.seconds)
    :default "5s"
  bs.script.duration_flag(parser)
  parser:flag("--wait", "Start even if a program or a cgroup is not there yet.")
  parser
    :option("--forget", "Drop the totals of what has been gone this long.")
    :argname("TIME")
    :convert(bs.script.seconds)
    :default "15m"
  parser
    :option("--method", "auto, probe; for programs, stats; for points, fentry or kprobe.")
    :argname("METHOD")
    :choices { "auto", "probe", "stats", "fentry", "kprobe" }
  parser
    :option("--duty", "Probe in bursts, for this share of the time.")
    :argname("PERCENT")
    :convert(bs.script.percentage)
  parser:option("--bpf-attr-map", "The registry of shared counters."):argname "PATH"
end)

if not flags.listen and not flags.textfile then
  bs.script.usage "say where to publish, with --listen or --textfile"
elseif flags.interval < 0.01 then
  bs.script.usage "--interval must be at least 10ms"
elseif (flags.method or flags.duty) and flags.for_each_cgroup and not (flags.prog[1] or flags.at[1]) then
  bs.script.usage "--method and --duty need --prog"
end

local of_points = {
  by = flags.by[1] and table.concat(flags.by, ", "),
  value = flags.value,
  where = flags.where,
  hist = flags.hist,
  pid = flags.pid,
  max_keys = flags.max_keys,
  max_points = flags.max_points,
}
local stray = bs.lists.sorted_keys(of_points)[1]
if stray and not flags.at[1] then
  bs.script.usage("--%s needs --at", (stray:gsub("_", "-")))
end

---@param metrics bs.Metrics
local function write_file(metrics)
  bs.with(bs.output(flags.textfile), function(file)
    file:write(metrics.text)
  end)
end

local printed = {}

-- A note is printed when it starts to apply, not at each read.
---@param notes string[]
local function print_new_notes(notes)
  local current = {}
  for _, note in ipairs(notes) do
    current[note] = true
    if not printed[note] then
      bs.script.note(note)
    end
  end
  printed = current
end

---@type table<string, any>
local options = {
  maps = not flags.no_maps,
  cgroup = flags.for_each_cgroup,
  events = flags.event,
  method = flags.method,
  duty = flags.duty,
  attr_map = flags.bpf_attr_map,
  listen = flags.listen,
  wait = flags.wait,
  forget = flags.forget,
}
if #flags.prog > 0 then
  options.program = flags.prog
end
if #flags.at > 0 then
  options.at = flags.at
  for name, value in pairs(of_points) do
    options[name] = value
  end
end

return bs.with(bs.metrics(options), function(session)
  local first = session:start():read()
  if flags.textfile then
    write_file(first)
  end
  print_new_notes(first.notes)
  if session.url then
    bs.script.note("serving " .. session.url)
  end
  for metrics in session:every(flags.interval, flags.duration) do
    if flags.textfile then
      -- Go on counting while the disk is full, so that the totals are not lost.
      local written, failure = pcall(write_file, metrics)
      if not written then
        table.insert(metrics.notes, tostring(failure))
      end
    end
    print_new_notes(metrics.notes)
  end
  return 0
end)
