-- Time the programs of a BPF object file without attaching them, or compare two
local bs = require "bpfscript"

local MOST_CONTEXT_BYTES = 4096
local STATUS = { pass = 0, error = 1, regressed = 3 }

local flags = bs.script.parse(arg, {
  name = "bench.lua",
  summary = "Time the programs of a BPF object file under BPF_PROG_TEST_RUN, without attaching them.\n"
    .. "Two objects are run in turns, and compared. With --fail-above, exits with 3 on a regression.",
  usage = "[OPTIONS] OBJECT [OBJECT]\n       bpfscript bench.lua [OPTIONS] --prog SELECTOR --live",
  examples = {
    "bpfscript bench.lua firewall.bpf.o",
    "bpfscript bench.lua old.bpf.o new.bpf.o --data traffic.pcap --setup rules.lua",
    "bpfscript bench.lua main.bpf.o branch.bpf.o --fail-above 5%   # in CI",
    "bpfscript bench.lua firewall.bpf.o --prog firewall --annotate",
    "bpfscript bench.lua shaper.bpf.o --context mark=7,priority=1",
    "bpfscript bench.lua --prog dev:eth0 --live",
    "bpfscript bench.lua firewall.bpf.o -j -o branch.json   # for diff.lua",
  },
}, function(parser)
  parser:argument("objects", "One object file, or two to compare."):args("0-2"):argname "OBJECT"
  parser
    :option(
      "--prog",
      "Only these programs: names or globs. Without an object, a selector of loaded programs."
    )
    :argname("NAME,...")
    :count "*"
  parser:flag("--live", "Allow loaded programs to be run, which changes their live maps.")
  parser:option("--data", "The packets: a pcap or pcapng file, or the bytes of one frame."):argname "FILE"
  parser
    :option("--context", "The context: a file with its bytes, or else fields such as mark=7,cb[0]=1.")
    :argname "FILE"
  parser:option("--setup", "Lua that fills the maps of `object` after each load."):argname "FILE"
  parser:option("--set", "Give a global variable or constant a value."):argname("NAME=VALUE"):count "*"
  parser
    :option("--duration", "Measure each program this long (default: 1s).")
    :argname("TIME")
    :convert(bs.script.seconds)
  parser:option("-n --runs", "Or for at least this many runs."):argname("N"):convert(bs.script.integer(1))
  parser
    :option("-r --repeat", "Share that among this many loads; below 5 only if loading is slow.")
    :argname("N")
    :convert(bs.script.integer(1, 1000))
    :default "5"
  parser:flag(
    "--annotate",
    "Also show the source lines that take the time, and those that the verifier visits most."
  )
  parser
    :option("--fail-above", "Fail if the second object is slower by more than this, such as 5%.")
    :argname "PERCENT"
  parser
    :option("--floor", "Never fail on growth up to this: a count, or a time such as 3ns.")
    :argname "AMOUNT"
  parser
    :option("-e --event", "What to judge: run-time (the default), verified-insns or jited-bytes.")
    :argname("EVENT,...")
    :count "*"
  bs.script.output_flags(parser, { json = "diff.lua reads them." })
end)

local is_loaded = not flags.objects[1]
if flags.annotate and flags.json then
  bs.script.usage "--annotate cannot be combined with -j"
elseif is_loaded and not flags.prog[1] then
  bs.script.usage "give an object file, or choose loaded programs with --prog SELECTOR --live"
elseif is_loaded and not flags.live then
  bs.script.usage "running loaded programs changes their live maps; add --live to allow that, or give an object file"
elseif flags.live and not is_loaded then
  bs.script.usage "--live is for loaded programs, and takes no object file"
elseif is_loaded and (flags.setup or flags.set[1]) then
  bs.script.usage "--setup and --set need an object file"
elseif flags.fail_above and not flags.objects[2] then
  bs.script.usage "--fail-above needs two object files: the baseline, and the one to judge"
elseif (flags.floor or flags.event[1]) and not flags.fail_above then
  bs.script.usage "--floor and --event need --fail-above"
end

local BOOLEANS = { ["true"] = 1, ["false"] = 0 }

---@param words string[]  each NAME=VALUE; for a context, also NAME[INDEX]=VALUE with C's index
---@param flag string
---@return table<string, any>
local function assignments(words, flag)
  local found = {}
  for _, word in ipairs(words) do
    local name, written = word:match "^%s*([^=%s]+)%s*=%s*(.-)%s*$"
    if not name then
      bs.script.usage("%s %s is not NAME=VALUE", flag, word)
    end
    ---@type any
    local value = BOOLEANS[written] or tonumber(written) or written
    if type(value) == "number" and math.abs(value) >= 2 ^ 53 then
      local is_integer, exact = pcall(bs.integer, written)
      value = is_integer and exact or value
    end
    local array, index = name:match "^(.+)%[(%d+)%]$"
    if array and flag == "--context" then
      found[array] = type(found[array]) == "table" and found[array] or {}
      found[array][index + 1] = value
    else
      found[name] = value
    end
  end
  return found
end

---The file has the object as `object` and as `...`. A function that it returns is called with it too.
---@param path string
---@return fun(object: bs.Object)
local function setup(path)
  local scope = setmetatable({ bs = bs }, { __index = _G })
  local chunk, complaint = loadfile(path, "t", scope)
  if not chunk then
    bs.script.usage("--setup: %s", complaint)
  end
  return function(object)
    scope.object = object
    local returned = assert(chunk)(object)
    if type(returned) == "function" then
      returned(object)
    end
  end
end

---@param path string  or fields, if there is no such file
---@return string|table
local function context(path)
  local file, complaint = io.open(path, "rb")
  if not file and path:find "^[^/]*=" then
    return assignments(assert(bs.script.items({ path }, "--context")), "--context")
  elseif not file then
    return bs.script.usage("--context: %s", complaint)
  end
  local bytes = file:read(MOST_CONTEXT_BYTES + 1)
  file:close()
  if not bytes then
    bs.script.usage("--context: %s holds no bytes", path)
  end
  return bytes
end

---The end of the verifier's log, and with --annotate where its work went. With -v, the command prints all the log.
---@param failure bs.Error
local function explain_rejection(failure)
  for line in (flags.verbose and "" or failure.log):gmatch "[^\n]+" do
    io.stderr:write(bs.text.printable(line), "\n")
  end
  if flags.annotate and failure.program then
    local options = { programs = failure.program, globals = assignments(flags.set, "--set"), lines = true }
    local verified = bs.verify(failure.path, options)
    io.stderr:write("\nthe lines that the verifier visited most:\n", tostring(verified[1].lines), "\n\n")
    bs.script.notes(verified.notes)
  end
end

local inputs = { flags.objects[1], flags.objects[2], flags.data, flags.context, flags.setup }
return bs.with(bs.output(flags.output, { inputs = inputs }), function(output)
  local ok, result = pcall(bs.bench, flags.objects, {
    program = is_loaded and flags.prog or bs.script.items(flags.prog, "--prog"),
    live = flags.live,
    data = flags.data and bs.packets(flags.data),
    context = flags.context and context(flags.context),
    globals = flags.set[1] and assignments(flags.set, "--set"),
    setup = flags.setup and setup(flags.setup),
    duration = flags.duration,
    runs = flags.runs,
    annotate = flags.annotate,
    loads = flags["repeat"],
    fail_above = flags.fail_above,
    floor = flags.floor,
    event = bs.script.items(flags.event, "--event"),
  })
  if not ok then
    ---@cast result any
    if result.log then
      explain_rejection(result)
    end
    error(result, 0)
  end

  output:print(flags.json and result:json() or tostring(result))
  bs.script.notes(result.notes)
  local comparison = result.comparison
  if comparison then
    bs.script.notes(comparison.notes)
    io.stderr:write(comparison.verdict == "error" and "bpfscript: " or "", comparison.summary, "\n")
    return STATUS[comparison.verdict]
  end
  for _, row in ipairs(result.rows) do
    if row.per_run then
      return 0
    end
  end
  io.stderr:write "bpfscript: no program was run\n"
  return 1
end)
