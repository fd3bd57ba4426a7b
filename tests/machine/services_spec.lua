local bs = require "bpfscript"
local support = require "tests.support"

local SIGTERM = 15

local function unit_of(name)
  return support.read(("host/packaging/bpfscript-%s.service"):format(name))
end

describe("the systemd unit", function()
  for _, name in ipairs { "export", "record" } do
    it(("of %s.lua is accepted by systemd"):format(name), function()
      local unit = unit_of(name):gsub("ExecStart=%S+", "ExecStart=" .. support.binary)
      local path = support.write(("%s/bpfscript-%s.service"):format(support.folder(), name), unit)
      assert.same(
        { status = 0, stdout = "", stderr = "" },
        support.run { "systemd-analyze", "verify", "--man=no", path }
      )
    end)
  end

  it("of record.lua has the flags and capabilities to name another user's frames and the kernel's", function()
    local unit, folder = unit_of "record", support.folder()
    local other_user = { "setpriv", "--reuid=65534", "--regid=65534", "--clear-groups" }
    local busy = support.start(bs.lists.extend(other_user, { "dd", "if=/dev/zero", "of=/dev/null", "bs=1" }))
    local granted = unit:match("\nCapabilityBoundingSet=([^\n]+)"):gsub(" ?CAP_", ",+"):lower()
    local words = ("%s %s"):format(
      unit:match "\nExecStart=bpfscript (.-) %$OPTIONS",
      unit:match '"OPTIONS=(.-)"'
    )
    local argv =
      { "setpriv", "--no-new-privs", "--bounding-set=-all" .. granted, support.binary, cwd = folder }
    for word in words:gsub("%-%-rotate 1m", "--rotate 500ms"):gmatch "%S+" do
      table.insert(argv, word)
    end
    local service = support.start(argv)

    local function has_named_frames(name)
      local own = name:find "Z%.pb%.gz$" and bs.load(folder .. "/" .. name):filter { pid = busy.pid }
      return own and own:filter({ frame = "libc_start" }):filter({ frame = "ksys_" }).total > 0
    end
    support.eventually(function()
      assert.is_false(service.child:ended(), service:stderr())
      return bs.lists.filter(bs.files.list(folder), has_named_frames)[1]
    end, "named frames")
    assert.equal(0, service:finish(SIGTERM).status)
  end)
end)
