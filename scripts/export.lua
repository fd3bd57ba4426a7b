-- Publish the counters of BPF programs and cgroups to Prometheus
local bs = require "bpfscript"

local flags = bs.script.parse(arg, {
  name = "export.lua",
  summary = "Publish running totals for BPF programs and cgroups, in Prometheus's format.\n"
    .. "Without --prog or --for-each-cgroup, it measures every program.",
  usage = "[OPTIONS] (--listen [HOST:]PORT | --textfile PATH)",
  examples = {
    "bpfscript export.lua --listen 9435",
    "bpfscript export.lua --prog xdp_lb -e cycles,instructions --duty 1 --listen 0.0.0.0:9435",
    "bpfscript export.lua --for-each-cgroup '^system.slice/[^/]*$' --textfile /var/lib/node/bpf.prom",
  },
}, function(parser)
  parser:option("--prog", "Measure " .. bs.script.SELECTOR_HELP):argname("SELECTOR"):count "*"
  parser:option("--for-each-cgroup", "Count in each: names, or regular expressions."):argname "NAME,..."
  parser
    :option("-e --event", "Count these events; programs always have run-time.")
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
    :option("--method", "How to measure programs: auto, probe or stats.")
    :argname("METHOD")
    :choices { "auto", "probe", "stats" }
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
elseif (flags.method or flags.duty) and flags.for_each_cgroup and not flags.prog[1] then
  bs.script.usage "--method and --duty need --prog"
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

local options = {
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
