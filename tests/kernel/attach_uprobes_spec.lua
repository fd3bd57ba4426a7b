local bs = require "bpfscript"
local support = require "tests.support"

local SIGUSR1 = 10

local function attach(name, at, options)
  local object = support.closing(bs.object(support.workload "user_probes.bpf.o", { programs = name }))
  options.at = { [name] = at }
  return support.closing(object:attach(options))
end

local function values(session)
  return bs.lists.map(support.all(session:events("hits", "struct hit")), function(hit)
    return hit.value
  end)
end

local function in_command(name, at, options)
  options = options or {}
  options.child = support.closing(bs.spawn { support.workload "attached_calls", 2 })
  local seen = values(attach(name, at, options))
  assert.equal(0, options.child.status)
  return seen
end

local function waiting(count, path)
  local process = support.start { path or support.workload "attached_calls", count, "wait" }
  support.eventually(function()
    return process:stdout() ~= ""
  end, "the workload")
  return process
end

describe("object:attach in user space", function()
  it("gives a command's arguments and return values", function()
    assert.same({ 1, 2 }, in_command("on_entry", "doubled"))
    assert.same({ 2, 4 }, in_command("on_return", "doubled"))
    assert.same({ 3, 3003, 6, 3006 }, in_command("on_return", "uprobe:tripled"))
  end)

  it("sees a command from its exec, and not the call that makes it", function()
    local child = support.closing(bs.spawn { "/bin/sh", "-c", "exec /bin/true" })
    assert.same({ 0 }, values(attach("on_execve", nil, { child = child })))
  end)

  it("sees every thread of the target and no other process, and ends with the target", function()
    for name, at in pairs { on_entry = "doubled", on_point = "shop:sold" } do
      local target, bystander = waiting(3), waiting(5)
      local session = attach(name, at, { pid = target.pid }):start()
      assert.equal(0, bystander:finish(SIGUSR1).status)
      target.child:kill(SIGUSR1)
      assert.same({ 1, 2, 3 }, values(session))
      assert.equal(3, session:run().received)
    end
  end)
end)

describe("object:attach in user space #portable", function()
  it("gives the arguments of a command's USDT point", function()
    support.needs_linux "5.15"
    assert.same({ 1, 2 }, in_command("on_point", "shop:sold"))
  end)

  it("sees every process without a target", function()
    local path = support.folder() .. "/calls"
    support.must { "cp", support.workload "attached_calls", path }
    local session = attach("on_entry", path .. ":doubled", {}):start()
    support.must { path, 1 }
    support.must { path, 2 }
    assert.equal(3, #support.all(session:events("hits", 0)))
    assert.equal(("uprobe:%s:doubled"):format(path), session:read().attachments[1].place)
  end)

  it("refuses a return that it cannot probe safely, unless it is told to", function()
    local message = tostring(support.failure(in_command, "on_return", "jumping"))
    assert.matches("^cannot attach on_return: .*jumping can end in a jump.*return_probes = true", message)
    assert.same({ 3003, 3006 }, in_command("on_return", "jumping", { return_probes = true }))
  end)

  it("lets a place choose the return of a function", function()
    assert.same({ 2, 4 }, in_command("on_return", "uretprobe:doubled"))
    local child = support.closing(bs.spawn { support.workload "attached_calls", 2 })
    local attached = attach("on_entry", "uretprobe:doubled", { child = child }):read().attachments
    assert.matches("^uretprobe:.*:doubled$", attached[1].place)
  end)

  it("takes an offset only where an instruction begins", function()
    local code = support.must { "objdump", "--disassemble=doubled", support.workload "attached_calls" }
    local start, last = code:match "(%x+) <doubled>:\n.- (%x+):[^\n]*\tret"
    local offset = tonumber(last, 16) - tonumber(start, 16)
    assert.equal(2, #in_command("on_entry", ("doubled+0x%x"):format(offset)))
    local message = tostring(support.failure(in_command, "on_entry", "doubled+" .. offset - 1))
    assert.matches("^cannot attach on_entry: no instruction that can be probed begins at %+0x", message)
    message = tostring(support.failure(in_command, "on_return", "doubled+" .. offset))
    assert.matches("a return probe needs a whole function", message)
  end)

  it("names a function that is not there", function()
    local message = tostring(support.failure(in_command, "on_entry", "dubled"))
    assert.matches("^cannot attach on_entry: no function 'dubled'.*doubled", message)
  end)
end)
