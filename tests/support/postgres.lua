-- A PostgreSQL server of a spec's own, which listens only on a socket in a scratch folder.

local lists = require "bpfscript.util.lists"
local support = require "tests.support"

local postgres = {}

local SIGINT = 2

-- Gives the running command, with `binary`, and with `client(program, ...)` for the command line of psql or pgbench.
-- The arguments are the server's further flags.
function postgres.start(...)
  local folder = support.folder()
  local programs = support.must({ "sh", "-c", "ls -d /usr/lib/postgresql/*/bin" }):match "([^\n]+)\n$"
  -- It refuses to run as root.
  local function as_nobody(program, ...)
    local user = { "setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups", cwd = folder }
    return lists.extend(user, { programs .. "/" .. program, ... })
  end
  support.must { "chown", "nobody", folder }
  support.must(as_nobody("initdb", "--no-sync", "--username=postgres", "data"))
  local server = support.start(as_nobody("postgres", "-D", "data", "-k", folder, "-h", "", "-F", ...))
  support.defer(function()
    if not server.child:ended() then
      server:finish(SIGINT)
    end
  end)
  server.binary = programs .. "/postgres"
  function server.client(program, ...)
    return { programs .. "/" .. program, "-h", folder, "-U", "postgres", ... }
  end
  support.eventually(function()
    return support.run(server.client "pg_isready").status == 0
  end, "PostgreSQL")
  return server
end

return postgres
