-- A power cut cannot be staged, so these check the order of the system calls that decide what survives one.
local support = require "tests.support"

local PRELUDE = [[
  local bs = require "bpfscript"
  local function lasting(seconds)
    return bs.profile({ { stack = { "x" }, total = 1 } }, { window = { start = 1, length = seconds * 1e9 } })
  end
  local session = bs.session({ title = "constant", result = function() return lasting(1) end }):start()
  local function protect(file)
    file:protect(session, "1ms")
    repeat bs.sleep "1ms" until bs.record.partials("a.pb.gz")[1]
    local first = bs.files.status("a.pb.gz.partial").size
    repeat bs.sleep "1ms" until bs.files.status("a.pb.gz.partial").size > first
  end
]]

local function traced(script, ...)
  local folder, log = support.folder(), support.folder() .. "/calls"
  local argv = { "strace", "-y", "-o", log, cwd = folder, env = { TMPDIR = support.folder() }, ... }
  for _, word in ipairs { support.binary, "-e", PRELUDE .. script } do
    table.insert(argv, word)
  end
  return support.run(argv), support.read(log), folder
end

-- What a script does to its files, in a few words each.
local function steps(script)
  local result, log, folder = traced(script, "-e", "trace=/sync|rename|unlink")
  assert.equal(0, result.status, result.stderr)
  local words = {}
  for call, arguments in log:gmatch "([%w_]+)(%b()) += 0" do
    local word = call == "sync_file_range" and "start" or call:match "rename" or call:match "unlink"
    word = word or (arguments:find(folder .. ">", 1, true) and "sync-folder" or "sync-file")
    -- Each part that is appended starts a sync.
    words[#words + 1] = (word ~= "start" or words[#words] ~= word) and word or nil
  end
  return table.concat(words, " ")
end

local SYNCED = "sync-file rename sync-file sync-folder"

describe("a recording's file", function()
  for _, kind in ipairs { "file", "rotation" } do
    local open = ("local file = bs.record.%s 'a.pb.gz'; "):format(kind)

    it(("of bs.record.%s is on the disk before the partial file goes"):format(kind), function()
      local found = steps(open .. "protect(file); file:save(lasting(1))")
      assert.equal(("start rename start %s unlink"):format(SYNCED), found)
    end)

    it(("of bs.record.%s is waited for only if it covers 5 s"):format(kind), function()
      assert.equal("start rename", steps(open .. "file:save(lasting(4.9))"))
      assert.equal(SYNCED, steps(open .. "file:save(lasting(5))"))
    end)
  end

  it("is saved elsewhere if the disk fails only at the sync", function()
    local script = "bs.record.file('a.pb.gz'):save(lasting(5))"
    local result, _, folder = traced(script, "-e", "inject=fsync:error=EIO:when=1")
    local path = result.stderr:match "Input/output error; the recording is in (%S+)"
    assert.equal(1, require("bpfscript").load(path).total)
    assert.same({}, support.names_in(folder))
  end)
end)
