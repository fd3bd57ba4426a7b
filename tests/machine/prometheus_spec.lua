local bs = require "bpfscript"
local counting = require "tests.support.counting"
local exported = require "tests.support.exported"
local programs = require "tests.support.programs"
local support = require "tests.support"

local CONFIGURATION = [[
scrape_configs:
  - job_name: bpfscript
    scrape_interval: 1s
    static_configs: [{ targets: ["%s"] }]
]]

-- Starts Prometheus on the exporter, and gives a function that waits for a query's first result.
local function prometheus(exporter)
  local folder = support.folder()
  local configuration =
    support.write(folder .. "/prometheus.yml", CONFIGURATION:format(exporter.url:match "//(.-)/"))
  local server = support.start {
    "prometheus",
    "--config.file=" .. configuration,
    "--storage.tsdb.path=" .. folder .. "/data",
    "--web.listen-address=127.0.0.1:0",
  }
  local address = support.eventually(function()
    assert(not server.child:wait(0), server:stderr())
    return server:stderr():find "ready to receive" and server:stderr():match 'Listening on" address=(%S+)'
  end, "Prometheus")
  return function(query)
    return support.eventually(function()
      local answer =
        exported.curl("--data-urlencode", "query=" .. query, ("http://%s/api/v1/query"):format(address))
      return bs.json.decode(answer).data.result[1] or bs.sleep(0.2) and nil
    end, query)
  end
end

describe("export.lua and the real tools", function()
  it("is scraped by Prometheus and passes promtool, with a reload and an awkward cgroup name", function()
    local stem, old = counting.unique_name(), programs.load "gated"
    counting.cgroup(stem .. '"} 1\\n é\27\255')
    local exporter = exported.start("--prog", exported.OURS, "--for-each-cgroup", "^" .. stem)
    local query = prometheus(exporter)
    old:run { runs = 1000 }
    query 'bpfscript_program_runs_total{prog="gated"} == 1000'
    local new = programs.load "gated_slower"
    exporter.await('program_instances{prog="gated",type="xdp"}', 2)
    old:close()
    new:run { runs = 500 }
    query 'bpfscript_program_runs_total{prog="gated"} == 1500'
    assert.equal("0", query('resets(bpfscript_program_runs_total{prog="gated"}[5m])').value[2])
    -- Prometheus gives a scrape up after one interval, which a stalled machine can take.
    local scrapes = query("up[5m]").values
    local durations = query("scrape_duration_seconds[5m]").values
    for index, up in ipairs(scrapes) do
      assert.is_true(up[2] == "1" or tonumber(durations[index][2]) >= 1, "a scrape failed")
    end
    assert.equal(stem .. '"} 1\\n é\\x1b\239\191\189', query("bpfscript_cgroup_events_total").metric.cgroup)

    local page = support.write(support.folder() .. "/page", exported.curl(exporter.url))
    assert.same(
      { status = 0, stdout = "", stderr = "" },
      support.run { "sh", "-c", 'promtool check metrics <"$0"', page }
    )
  end)
end)
