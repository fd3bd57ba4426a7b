-- How much of the time of common programs is under [truncated], with the default settings.
local bench = require "tests.bench.support"
local compiler = require "tests.bench.support.compiler"
local lists = require "bpfscript.util.lists"
local postgres = require "tests.support.postgres"
local recordings = require "tests.bench.support.recordings"
local support = require "tests.support"

local SECONDS, SIGINT = 4, 2
local folder = compiler.folder()

local PYTHON = [[
import asyncio, json, re, subprocess, unittest
for round in range(300):
    text = json.dumps([{"id": n, "tags": [str(n)] * 5} for n in range(500)])
    sorted(json.loads(text), key=lambda item: re.sub("[0-4]", "", item["tags"][0]))
subprocess.run(["sleep", "0.2"])
]]

local JAVASCRIPT = [[
const { execSync } = require("child_process"), { gzipSync } = require("zlib");
function work() {
  const text = JSON.stringify(Array.from({ length: 2000 }, (_, id) => ({ id, tags: [`${id}`] })));
  gzipSync(JSON.parse(text).map(item => item.tags[0].replace(/[0-4]/g, "")).sort().join());
}
(function again(left) { work(); left ? setImmediate(again, left - 1) : execSync("sleep 0.2"); })(400);
]]

local function percent_truncated(profile)
  return 100 * profile:filter({ frame = "[truncated]" }).total / profile.total
end

-- `words` gives the rest of record.lua's command line.
local function measure(workload, words)
  bench.limit {
    { work = ("Time of %s that is `[truncated]`"):format(workload), unit = "%", target = 1 },
    { work = "The same, of the running time", unit = "%", target = 1 },
    rounds = 3,
    measure = function()
      local profile = recordings.of(words())
      return percent_truncated(profile), percent_truncated(profile:filter { state = "running" })
    end,
  }
end

for _, command in ipairs {
  { "/usr/bin/python3", "-c", PYTHON, name = "python3" },
  { "node", "-e", JAVASCRIPT, name = "node" },
  { "sh", "-c", ("cd %s && CCACHE_DISABLE=1 %s"):format(folder, compiler.COMMAND), name = "g++" },
} do
  measure(command.name, function()
    return lists.extend({ "--" }, command)
  end)
end

measure("`make -j2`", function()
  return recordings.build(SECONDS)
end)

local server = postgres.start()
support.must(server.client("pgbench", "-i", "postgres"))
measure("PostgreSQL under `pgbench -c3`", function()
  return lists.extend({ "-p", server.pid, "--" }, server.client("pgbench", "-c3", "-T", SECONDS, "postgres"))
end)
server:finish(SIGINT)
