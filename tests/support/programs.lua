-- BPF programs for specs to find and measure.

local bs = require "bpfscript"
local support = require "tests.support"

local programs = {}

-- Loads tests/workloads/NAME.bpf.c until the current spec ends.
function programs.load(name)
  return support.closing(bs.object(support.workload(name .. ".bpf.o")))
end

-- Counts `runs` test runs of one of an object's programs, with any other options of bs.counters.
function programs.count(object, name, runs, options)
  options = options or {}
  options.program = object:program(name)
  return bs.with(bs.counters(options), function(session)
    session:start()
    object:run { program = name, runs = runs }
    return session:stop():read()
  end)
end

-- The words of a command that makes `runs` test runs of a program.
function programs.driver(program, runs)
  local packet = support.write(support.folder() .. "/packet", ("\0"):rep(64))
  local script = 'exec bpftool prog run id "$1" data_in "$2" repeat "$3" >/dev/null'
  return "sh", "-c", script, "sh", program.id, packet, runs
end

function programs.can_probe(program)
  local ok, result = pcall(bs.counters, { program = program, method = "probe" })
  if ok then
    result:close()
  end
  return ok or (result.kind ~= "unsupported" and error(result))
end

-- As support.bpfscript, for a command to which the kernel seems to refuse fentry, fexit and freplace.
function programs.without_fentry(words)
  words.env = support.lacking "fentry"
  return support.bpfscript(words)
end

-- Starts tests/workloads/attacher.c, which stays until the current spec ends.
function programs.attach(way, program, ...)
  local attacher = support.start { support.workload "attacher", way, program.id, ... }
  support.eventually(function()
    assert(not attacher.child:ended(), attacher:stderr())
    return attacher:stdout() ~= ""
  end, "the attacher")
  return attacher
end

-- Replaces a function of an XDP program, and gives the freplace program.
function programs.replace(program, name)
  local attacher = programs.attach("replace", program, name, support.workload "replacing.bpf.o")
  return bs.program { pid = attacher.pid, type = "ext" }, attacher
end

-- What os.execute returns depends on how LuaJIT was built.
local SH = [[
  local function sh(format, ...)
    local status = os.execute(format:format(...))
    assert(status == 0 or status == true, format)
  end
]]

-- Runs Lua source with `bs` and `sh` in network and mount namespaces of its own, and gives what it returns.
function programs.in_namespace(source, ...)
  local script = SH .. ("print(bs.json.encode((function() %s end)()))"):format(source)
  return bs.json.decode(support.must { "unshare", "-mn", support.binary, "-e", script, ... })
end

-- The first row of a result that has all of these fields.
function programs.row(result, fields)
  for _, row in ipairs(result.rows or result) do
    local matches = true
    for key, value in pairs(fields) do
      matches = matches and row[key] == value
    end
    if matches then
      return row
    end
  end
  error(
    ("no row with %s in\n%s"):format(bs.json.encode(fields), result.rows and result or bs.json.encode(result))
  )
end

-- By any process.
function programs.is_probed(program)
  for _, link in ipairs(require("bpfscript.core.programs").attachments "links") do
    if link.other == program.id and link.hook == "trace_fexit" then
      return true
    end
  end
  return false
end

function programs.is_loaded(id)
  return bs.programs(id)[1] ~= nil
end

return programs
