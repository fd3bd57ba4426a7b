local bs = require "bpfscript"
local support = require "tests.support"

local SIGTERM = 15

local function unit_of(name)
  return support.read(("host/packaging/bpfscript-%s.service"):format(name))
end

-- Adds the system calls of a list such as "@system-service bpf" to a set.
local function add_calls(calls, names)
  for name in names:gmatch "%S+" do
    if name:find "^@" and not calls[name] then
      calls[name] = true
      add_calls(calls, (support.must({ "systemd-analyze", "syscall-filter", name }):gsub("#[^\n]*", "")))
    end
    calls[name] = true
  end
  return calls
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

  it("of export.lua lets it enter network namespaces, and no others", function()
    local unit = unit_of "export"
    assert.equal("net", unit:match "\nRestrictNamespaces=([^\n]+)")
    assert.is_true(add_calls({}, unit:match "\nSystemCallFilter=([^\n]+)").setns)
  end)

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

  it("of record.lua allows every system call that it makes", function()
    local allowed, folder =
      add_calls({}, unit_of("record"):match "\nSystemCallFilter=([^\n]+)"), support.folder()
    local traced = { "strace", "-f", "-o", "calls", support.binary, "record.lua", cwd = folder }
    support.must(bs.lists.extend(traced, { "--off-cpu", "--rotate=200ms", "--keep=1", "sleep", "0.5" }))
    local made = {}
    for name in support.read(folder .. "/calls"):gmatch "\n%d+ +([%w_]+)%(" do
      made[name] = true
    end
    assert.is_true(made.perf_event_open)
    assert.same(
      {},
      bs.lists.filter(bs.lists.sorted_keys(made), function(name)
        return not allowed[name]
      end)
    )
  end)
end)
