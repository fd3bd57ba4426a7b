-- Watch what every BPF program costs, live
local bs = require "bpfscript"

local SORTS =
  { "cpu", "runs", "time", "hook", "mean", "full", "memory", "id", "name", "type", "attach", "owner" }

local flags = bs.script.parse(arg, {
  name = "top.lua",
  summary = "Watch what every BPF program costs, live. Into a pipe or a file, it prints plain rows.",
  examples = {
    "bpfscript top.lua",
    "bpfscript top.lua --by-name --prog type:cgroup_skb",
    "bpfscript top.lua --by-owner",
    "bpfscript top.lua --duration 1s | head",
    "bpfscript top.lua -j -I 10s -o costs.json",
  },
}, function(parser)
  parser:option("--prog", bs.script.SELECTOR_HELP .. " The default is all."):argname("SELECTOR"):count "*"
  parser
    :option("-I --interval", "Time between updates, 1s unless given; a bare number is milliseconds.")
    :argname("TIME")
    :convert(bs.script.milliseconds)
  bs.script.duration_flag(parser)
  parser:option("--sort", ("One of %s."):format(table.concat(SORTS, ", "))):argname("KEY"):choices(SORTS)
  parser:flag("-r --reverse", "Reverse the order.")
  parser
    :option("--filter", "Only rows with this in the id, name, type, attach point or owner.")
    :argname "TEXT"
  parser:flag("--by-name", "Add up the programs that have the same name.")
  parser:flag("--by-owner", "Add up the programs that have the same owner: a process, or a folder of pins.")
  parser:flag("--plain", "Print plain rows on a terminal too.")
  bs.script.output_flags(parser)
end)

local interval = flags.interval or 1
if interval < 0.01 then
  bs.script.usage "the interval must be at least 10 ms"
end

---@param top bs.Top
---@param output bs.Output
local function print_rows(top, output)
  for snapshot in top:every(interval, flags.duration) do
    output:print(flags.json and snapshot:json() or ("at %.1f s\n%s\n"):format(snapshot.time, snapshot))
  end
end

local options = {
  sort = flags.sort,
  reverse = flags.reverse,
  filter = flags.filter,
  by_name = flags.by_name,
  by_owner = flags.by_owner,
}
if #flags.prog > 0 then
  options.program = flags.prog
end

bs.with(bs.top(options), function(top)
  local shown = false
  if not (flags.plain or flags.json or flags.output) then
    -- This returns false at once where there is no terminal.
    shown = top:show(interval, flags.duration)
  end
  if not shown then
    bs.with(bs.output(flags.output, { live = true }), function(output)
      print_rows(top, output)
    end)
  end
end)
