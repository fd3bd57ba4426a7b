-- Off-CPU recordings of workloads, for rows that judge what is in them.
local bs = require "bpfscript"
local lists = require "bpfscript.util.lists"
local support = require "tests.support"

local recordings = {}

local path = support.folder() .. "/out.pb.gz"

-- `words` are the rest of record.lua's command line.
function recordings.of(words)
  support.must(lists.extend({ support.binary, "record.lua", "--off-cpu", "-o", path }, words))
  return bs.load(path)
end

-- The words that record the start of a fresh build of this project.
function recordings.build(seconds)
  local build = { "env", "-u", "MAKEFLAGS", "CCACHE_DISABLE=1", "make", "-j2", "BUILD=" .. support.folder() }
  return lists.extend({ "--duration", seconds, "--" }, build)
end

return recordings
