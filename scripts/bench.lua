-- Time the programs of a BPF object file without attaching them, or compare two
local bs = require "bpfscript"

local MOST_CONTEXT_BYTES = 4096

local flags = bs.script.parse(arg, {
  name = "bench.lua",
  summary = "Time the programs of a BPF object file under BPF_PROG_TEST_RUN, without attaching them.\n"
    .. "Two objects are run in turns, and compared.",
  usage = "[OPTIONS] OBJECT [OBJECT]",
  examples = {
    "bpfscript bench.lua firewall.bpf.o",
    "bpfscript bench.lua old.bpf.o new.bpf.o --data traffic.pcap --setup rules.lua",
    "bpfscript bench.lua firewall.bpf.o --prog firewall --annotate",
    "bpfscript bench.lua firewall.bpf.o -j -o branch.json   # for diff.lua",
  },
}, function(parser)
  parser:argument("objects", "One object file, or two to compare."):args("1-2"):argname "OBJECT"
  parser:option("--prog", "Only these programs: names or globs."):argname("NAME,..."):count "*"
  parser:option("--data", "The packets: a pcap or pcapng file, or the bytes of one frame."):argname "FILE"
  parser:option("--context", "The bytes of the context, such as a struct __sk_buff."):argname "FILE"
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
  parser:flag("--annotate", "Then sample each program, and print its source with each line's share.")
  bs.script.output_flags(parser, { json = "diff.lua reads them." })
end)

if flags.annotate and flags.json then
  bs.script.usage "--annotate cannot be combined with -j"
end

---@return table<string, any>
local function globals()
  local found, booleans = {}, { ["true"] = 1, ["false"] = 0 }
  for _, word in ipairs(flags.set) do
    local name, value = word:match "^%s*([^=%s]+)%s*=%s*(.-)%s*$"
    if not name then
      bs.script.usage("--set %s is not NAME=VALUE", word)
    end
    found[name] = booleans[value] or tonumber(value) or value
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

---@param path string
---@return string
local function context(path)
  local file, complaint = io.open(path, "rb")
  if not file then
    return bs.script.usage("--context: %s", complaint)
  end
  local bytes = file:read(MOST_CONTEXT_BYTES + 1)
  file:close()
  if not bytes then
    bs.script.usage("--context: %s holds no bytes", path)
  end
  return bytes
end

local inputs = { flags.objects[1], flags.objects[2], flags.data, flags.context, flags.setup }
return bs.with(bs.output(flags.output, { inputs = inputs }), function(output)
  local ok, result = pcall(bs.bench, flags.objects, {
    program = bs.script.items(flags.prog, "--prog"),
    data = flags.data and bs.packets(flags.data),
    context = flags.context and context(flags.context),
    globals = globals(),
    setup = flags.setup and setup(flags.setup),
    duration = flags.duration,
    runs = flags.runs,
    annotate = flags.annotate,
    loads = flags["repeat"],
  })
  if not ok then
    ---@cast result any
    -- The end of the verifier's log. With -v, the command prints all of it.
    if result.log and not flags.verbose then
      for line in result.log:gmatch "[^\n]+" do
        io.stderr:write(bs.text.printable(line), "\n")
      end
    end
    error(result, 0)
  end

  output:print(flags.json and result:json() or tostring(result))
  bs.script.notes(result.notes)
  for _, row in ipairs(result.rows) do
    if row.per_run then
      return 0
    end
  end
  io.stderr:write "bpfscript: no program was run\n"
  return 1
end)
