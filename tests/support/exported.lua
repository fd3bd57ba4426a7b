-- Runs export.lua and reads what it publishes.

local bs = require "bpfscript"
local files = require "bpfscript.core.files"
local support = require "tests.support"

local exported = {}

-- Selects the programs that this process has loaded, and no one else's of the same name.
exported.OURS = "pid:" .. files.read_link "/proc/self"

-- The values by series, which are named as they are written but without "bpfscript_".
function exported.parse(text)
  local values = {}
  for series, value in ("\n" .. text):gmatch "\nbpfscript_([^\n]*) (%S+)" do
    assert(not values[series], "a second " .. series)
    values[series] = assert(tonumber(value))
  end
  return values
end

function exported.curl(...)
  -- support.must would keep two files for each call until the spec ends, which in a soak is an hour later.
  local path = os.tmpname()
  local words = { "curl", "-sS", "--globoff", "--noproxy", "*", "--max-time", "100", ... }
  local status = bs.spawn({ "sh", "-c", 'exec "$@" >"$0"', path, unpack(words) }):wait()
  local output = support.read(path)
  os.remove(path)
  return status == 0 and output or error("curl failed with status " .. status)
end

-- Starts a command that serves metrics. Its `scrape()` also checks that no total has gone down.
function exported.serve(argv)
  local server = support.start(argv)
  server.url = support.eventually(function()
    assert(not server.child:wait(0), server:stderr())
    return server:stderr():match "serving (%S+)\n"
  end, "the exporter")
  local last = {}
  function server.scrape()
    local values = exported.parse(exported.curl(server.url))
    for series, value in pairs(values) do
      assert(not series:find "^[%w_]+_total{" or value >= (last[series] or 0), series .. " went down")
    end
    last = values
    return values
  end
  -- Scrapes until the series has at least that value, and gives the whole scrape.
  function server.await(series, least)
    return support.eventually(function()
      local values = server.scrape()
      return values[series] and values[series] >= least and values
    end, ("%s to reach %s"):format(series, least))
  end
  return server
end

function exported.start(...)
  return exported.serve(support.bpfscript { "export.lua", "--listen", "0", "--interval", "100ms", ... })
end

return exported
