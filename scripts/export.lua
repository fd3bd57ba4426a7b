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
    return file:write(metrics.text)
  end)
end

local told = {}

-- A note is printed when it starts to apply, not at each read.
---@param notes string[]
local function tell(notes)
  local current = {}
  for _, note in ipairs(notes) do
    current[note] = true
    if not told[note] then
      bs.script.note(note)
    end
  end
  told = current
end

local options = {
  program = flags.prog[1] and flags.prog,
  cgroup = flags.for_each_cgroup,
  events = flags.event,
  method = flags.method,
  duty = flags.duty,
  attr_map = flags.bpf_attr_map,
  listen = flags.listen,
  wait = flags.wait,
  forget = flags.forget,
}

return bs.with(bs.metrics(options), function(session)
  local first = session:start():read()
  if flags.textfile then
    write_file(first)
  end
  tell(first.notes)
  if session.url then
    bs.script.note("serving " .. session.url)
  end
  for metrics in session:every(flags.interval, flags.duration) do
    -- A disk that is full for a while must not cost the totals.
    local written, failure = true, nil
    if flags.textfile then
      written, failure = pcall(write_file, metrics)
    end
    metrics.notes[#metrics.notes + 1] = not written and tostring(failure) or nil
    tell(metrics.notes)
  end
  return 0
end)
