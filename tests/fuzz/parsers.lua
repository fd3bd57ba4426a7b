-- Usage: bpfscript parsers.lua SECONDS SEED CHECKOUT, in a scratch folder.
-- Feeds damaged copies of good input to the parsers that are written in Lua. A refusal is fine; an error from
-- inside the library, or a slow answer, is a finding, and its input is kept in a file.

local bs = require "bpfscript"
local core_input = require "bpfscript.core.input"
local lists = require "bpfscript.util.lists"

local SLOW_SECONDS = 2
local TOKENS =
  { "\0", "\r\n", "\n", " ", ";", ",", "/", ":", "=", "{", "}", "[", "]", '"', "\\", "%", "-", "*" }
lists.extend(
  TOKENS,
  { "0", "-1", "1e999", "nan", "0x", "4294967296", ("9"):rep(30), "\255", "\239\187\191", "null" }
)

local function damage(input)
  for _ = 1, math.random(3) do
    local from = math.random(#input + 1)
    local to = math.min(#input + 1, from + math.random(0, 1) * math.random(8))
    local choices = {
      "",
      TOKENS[math.random(#TOKENS)],
      string.char(math.random(0, 255)),
      input:sub(from, to):rep(math.random(2) == 1 and 2 or 500),
    }
    local same_length = math.random(2) == 1 and from <= #input
    input = input:sub(1, from - 1)
      .. (
        same_length and choices[3] .. input:sub(from + 1) or choices[math.random(#choices)] .. input:sub(to)
      )
  end
  return input
end

local function as_file(name, content)
  local file = assert(io.open(name, "wb"))
  file:write(content)
  file:close()
  return name
end

local function use_profile(path)
  local profile = bs.load(path)
  profile:summary()
  for _, key in ipairs { "stack", "frame", "line", "helper", "tid", "state", "waker" } do
    tostring(profile:group(key))
  end
  tostring(profile:timeline())
  tostring(profile:diff(profile):top(3))
  for _, format in ipairs { "pprof", "folded", "perf", "svg", "html" } do
    profile:render(format)
  end
end

local stored = core_input.open(arg[3] .. "/tests/unit/fixtures/format-1.pb.gz"):read(2 ^ 20)
local row = '{"interval" : 1.0, "counter-value" : "9.5", "unit" : "msec", "event" : "run-time", "prog" : "a", '
  .. '"variance" : 1.5, "event-runtime" : 1000, "prog-id" : 1, "attach" : "", "method" : "stats", "runs" : 5, '
  .. '"per-run" : 2.5, "raw-per-run" : 3, "lost" : 0}\n'
local packet = ("\2"):rep(12) .. "\8\0" .. ("\69"):rep(28)

local PARSERS = {
  events = {
    "{cycles:u,cs}:k,r1a8,software/config=2,name=x/u,sched:sched_sw*,L1-dcache-loads:b,cs/name=y/",
    require("bpfscript.events").parse,
  },
  selector = {
    "42,xdp_*,tag:ab12,type:xdp,pid:1,dev:lo,/sys/fs/bpf/x",
    require("bpfscript.bpf.selector").parse,
  },
  point = {
    'uprobe:"../a:b":ns::f(char*)..usdt:/bin/*:provider:name',
    require("bpfscript.events.points.spelling").parse,
  },
  usdt_operands = {
    "-4@%edi 8@16(%rbp) -2@8+table(%rip) 1@(%rax,%rdx,4) -8@$-5 4@[sp, 12] 8@[x0, x1, lsl 3] -4@x2 4@7",
    function(operands)
      require("bpfscript.events.points.usdt_operands").parse(
        operands,
        { address = 4096, variable = string.len }
      )
    end,
  },
  duration = { "1.5ms", bs.script.seconds },
  cpus = { "0-3,5,8-9", require("bpfscript.system.cpus").parse },
  bpftool = {
    "id 42 duration 10 cycles llc_misses",
    function(line)
      local words = {}
      for word in line:gmatch "%S+" do
        words[#words + 1] = word
      end
      require("bpfscript.tools.profile.bpftool_words").parse(words)
    end,
  },
  perfconfig = {
    '# c\n[stat]\n\tbpf-counter-events = "cycles", cs ; c\n[other]\nkey\n',
    function(content)
      require("bpfscript.events.perfconfig_parser").parse(content, "config")
    end,
  },
  folded = {
    'make;main;read_[k] 12\ncc1;a b;--;waker;sh 3.5\n 2\nprocess 7:"a\nb";c 1\n',
    function(content)
      use_profile(as_file("input.folded", content))
    end,
  },
  perf_script = {
    "# ========\n# captured on : Thu\n# hostname : a\n# ========\n"
      .. "my app 2  7/8 [001] K  1.000001:     250000 cpu-clock:u: \n"
      .. "\tffffffff81000010 f(int)+0x1b ([kernel.kallsyms])\n  f.c:12\n\t            4011 [unknown] (/bin/a)\n\n"
      .. "              sh     9  2.000001:          5 offcpu-time:            401136 g (inlined)\n"
      .. "              sh     9  2.000002: sched:sched_switch: prev_comm=sh ==> next_pid=0\n"
      .. "              sh     9  2.000003: PERF_RECORD_LOST lost 3\n",
    function(content)
      use_profile(as_file("input.txt", content))
    end,
  },
  perf_script_untimed = {
    "    tmux: server    17     250000 cpu_core/cycles/uP:      7f10be799509 main+0x99 (/bin/a (deleted))\n",
    function(content)
      use_profile(as_file("input.txt", content))
    end,
  },
  recording = {
    stored,
    function(content)
      use_profile(as_file("input.pb", content))
    end,
  },
  rows = {
    row .. row:gsub("1%.0", "2.0"),
    function(content)
      local comparison = bs.compare(as_file("before.json", row), as_file("after.json", content))
      return tostring(comparison), comparison:json()
    end,
  },
  capture = {
    "\212\195\178\161\2\0\4\0\0\0\0\0\0\0\0\0\255\255\0\0\1\0\0\0\0\0\0\0\0\0\0\0\42\0\0\0\42\0\0\0"
      .. packet,
    function(content)
      bs.packets(as_file("input.pcap", content))
    end,
  },
}

math.randomseed(assert(tonumber(arg[2])))
local findings, names = 0, lists.sorted_keys(PARSERS)
for _, name in ipairs(names) do
  local good, parse = unpack(PARSERS[name])
  parse(good)
  local seen, tries, deadline = {}, 0, bs.now() + assert(tonumber(arg[1])) / #names
  repeat
    local input, began = damage(good), os.clock()
    local ok, failure = pcall(parse, input)
    -- A refusal of the caller's argument is a string too, but it points at this file.
    local is_bug = not ok and type(failure) == "string" and not failure:find "parsers.lua:%d+: "
    local finding = is_bug and failure or os.clock() - began > SLOW_SECONDS and "slow"
    local place = finding and finding:match "^%S*"
    if place and not seen[place] then
      seen[place], findings = true, findings + 1
      print(("%s: %s"):format(as_file(("%s-%d"):format(name, findings), input), bs.text.printable(finding)))
    end
    tries = tries + 1
  until bs.now() > deadline
  print(("%s: %d inputs"):format(name, tries))
end
return math.min(findings, 1)
