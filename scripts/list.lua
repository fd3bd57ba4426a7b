-- List the loaded BPF programs, where they are attached and who holds them
local bs = require "bpfscript"

local flags = bs.script.parse(arg, {
  name = "list.lua",
  summary = "List the loaded BPF programs, where they are attached and who holds them.",
  usage = "[OPTIONS] [SELECTOR...]",
  examples = {
    "bpfscript list.lua",
    "bpfscript list.lua type:xdp 'balancer_*'",
    "bpfscript list.lua -j dev:eth0",
    "bpfscript list.lua --maps --prog xdp_lb",
    "bpfscript list.lua --events 'sched:*'",
    "bpfscript list.lua --points 'uprobe:libc:mall*' 'syscall:open*'",
    "bpfscript list.lua --points 'usdt:*' -p 1234",
    "bpfscript list.lua --shared",
  },
}, function(parser)
  parser:argument("selector", bs.script.SELECTOR_HELP):args "*"
  parser:option("--prog", "The same as a SELECTOR."):argname("SELECTOR"):count "*"
  parser:flag("--maps", "List how full the maps are, and their memory; a word selects maps, or a program's.")
  parser:flag("--events", "List the events that can be counted here; a word after it narrows them.")
  parser:flag("--points", "List the probe points that match the words after it, with their arguments.")
  parser
    :option("-p --pid", "With --points: look in these processes' files.")
    :argname("PID,...")
    :convert(bs.script.ids)
  parser:flag("--shared", "List the shared counters that are live.")
  parser:option("--bpf-attr-map", "The registry of shared counters."):argname "PATH"
  bs.script.output_flags(parser)
end)

local KEY_ORDER =
  { "id", "name", "type", "tag", "xlated-bytes", "jited-bytes", "verified-insns", "verified-share", "attach" }

---@param item table
---@return table  with "-" for "_" in its keys
local function as_json(item)
  local row = {}
  for key, value in pairs(item) do
    local name = key:gsub("_", "-")
    row[name] = value
  end
  return row
end

---@param output bs.Output
---@param list table[]
---@param key_order string[]
---@param convert? fun(item: table): table  for JSON
local function print_list(output, list, key_order, convert)
  if flags.json then
    for _, item in ipairs(list) do
      output:print(bs.json.encode(convert and convert(item) or item, key_order))
    end
  else
    output:print(tostring(list))
  end
end

---@return bs.MapSelector
local function selected_maps()
  local terms = bs.lists.map(flags.selector, function(word)
    local maps, failure = bs.errors.try(bs.maps, word, { required = true })
    -- A number could be the id of either, and is always a map's.
    if not maps and (tonumber(word) or not (bs.errors.try(bs.programs, word) or {})[1]) then
      error(failure)
    end
    return maps and word or { program = word }
  end)
  terms[#terms + 1] = flags.prog[1] and { program = flags.prog }
  return terms
end

if flags.maps and (flags.events or flags.points or flags.shared) then
  bs.script.usage "--maps cannot be combined with --events, --points or --shared"
elseif flags.shared and (flags.events or flags.selector[1] or flags.prog[1]) then
  bs.script.usage "--shared cannot be combined with --events or a selector"
elseif flags.bpf_attr_map and not flags.shared then
  bs.script.usage "--bpf-attr-map needs --shared"
elseif flags.points and (flags.events or flags.shared or flags.prog[1]) then
  bs.script.usage "--points cannot be combined with --events, --shared or --prog"
elseif flags.points and not flags.selector[1] then
  bs.script.usage "--points needs a pattern, such as 'syscall:*', 'tracepoint:sched:*' or 'uprobe:libc:*'"
elseif flags.pid and not flags.points then
  bs.script.usage "-p needs --points; the programs that a process holds are selected by pid:N"
end

bs.with(bs.output(flags.output), function(output)
  if flags.events then
    local events = bs.events(flags.selector)
    print_list(output, events, { "name", "kind", "unit" })
    if not events[1] then
      bs.script.note "no such event can be counted here; doctor.lua says which kinds can"
    end
  elseif flags.points then
    print_list(
      output,
      bs.points(flags.selector, { pid = flags.pid }),
      { "name", "kind", "type", "arguments" }
    )
  elseif flags.maps then
    local usages = bs.map_usage(selected_maps())
    print_list(output, usages, { "id", "name", "type", "entries", "max-entries", "share", "memory" }, as_json)
    for _, warning in ipairs(usages.warnings) do
      bs.script.note(warning)
    end
  elseif flags.shared then
    local counters = bs.shared_counters { attr_map = flags.bpf_attr_map }
    print_list(output, counters, { "event", "sessions", "cpus", "leader", "link" })
  else
    local selectors = { unpack(flags.selector) }
    for _, selector in ipairs(flags.prog) do
      selectors[#selectors + 1] = selector
    end
    print_list(output, bs.programs(selectors, { required = true }), KEY_ORDER, as_json)
  end
end)
