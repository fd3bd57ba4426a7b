local bs = require "bpfscript"
local stacks = require "tests.support.stacks"
local support = require "tests.support"

local FIRST, OTHER = stacks.MAIN .. ";first_caller", stacks.MAIN .. ";other_caller"
local PROGRAM = support.read(stacks.shapes)

local copy, start_asleep, waits_of = stacks.copy, stacks.start_asleep, stacks.waits_of

describe("the names of user frames", function()
  it("come with their address, mapping and build id", function()
    local frame = stacks.frame(stacks.record { stacks.shapes, "spin", "plain" }, "^first_caller$")
    local start, size = support.must({ "nm", "-S", stacks.shapes }):match "(%x+) (%x+) t first_caller\n"
    local address = tonumber(frame.address)
    assert.is_true(address >= tonumber(start, 16) and address < tonumber(start, 16) + tonumber(size, 16))
    assert.is_true(address >= tonumber(frame.mapping.start) and address < tonumber(frame.mapping.limit))
    assert.equal(stacks.build_id(stacks.shapes), frame.mapping.build_id)
    assert.matches("/stack_shapes$", frame.mapping.path)
  end)

  it("cover 99% of the wait of 100 short processes", function()
    local loop = 'for i in $(seq 100); do "$0" nap plain; done'
    local child = support.closing(bs.spawn { "sh", "-c", loop, stacks.shapes })
    local total, named = 0, 0
    for sample in support.closing(bs.offcpu { child = child }):run():samples() do
      if sample.comm == "stack_shapes" and sample.state == "sleeping" then
        total = total + sample.total
        named = named + (stacks.text(sample):find("first_caller;act;libc", 1, true) and sample.total or 0)
      end
    end
    assert.is_true(total > 100 * 15e6)
    assert.is_true(named >= 0.99 * total, ("%.1f%% is named"):format(100 * named / total))
  end)

  it("follow an exec to another program at the same addresses", function()
    local profile =
      stacks.record { stacks.shapes, "spin", "exec", copy(stacks.twin(PROGRAM)), "spin", "plain" }
    assert.same({ FIRST, OTHER }, stacks.callers(profile))
  end)

  it("follow libraries that are loaded in one another's place", function()
    local twin = copy(stacks.twin(support.read(stacks.plugin)))
    local script = ("%s spin plugins %s %s"):format(stacks.shapes, stacks.plugin, twin)
    local enter = stacks.MAIN .. ";load;enter;"
    assert.same(
      { enter .. "first_plugin", enter .. "other_plugin" },
      stacks.callers(stacks.record_unattended(script))
    )
  end)

  it("follow libraries that take turns at one address, among hundreds of mappings", function()
    local first, other = stacks.plugin, copy(stacks.twin(support.read(stacks.plugin)))
    local profile = stacks.record { stacks.shapes, "spin", "crowded", 500, first, other, first, other, first }
    local seen = {}
    for sample in profile:samples() do
      for _, frame in ipairs(sample.stack) do
        if frame.name:find "_plugin$" then
          assert.equal(frame.mapping.path == other and "other_plugin" or "first_plugin", frame.name)
          seen[frame.name] = true
        end
      end
    end
    assert.same({ first_plugin = true, other_plugin = true }, seen)
  end)

  it("follow the processes of a whole CPU", function()
    local session = support.closing(bs.oncpu { cpus = { 0 }, frequency = 999 }):start()
    local command =
      support.start { "taskset", "-c", "0", copy(stacks.twin(PROGRAM), "on_cpu_0"), "spin", "plain" }
    assert.equal(0, command:finish().status)
    assert.same(
      { OTHER },
      stacks.callers(session:stop():read():filter { pid = command.pid, comm = "on_cpu_0" })
    )
  end)
end)

for kind, alter in pairs { ["with a build id"] = tostring, ["without a build id"] = stacks.without_build_id } do
  local program, twin = alter(PROGRAM), alter(stacks.twin(PROGRAM))

  describe("a binary " .. kind, function()
    it("is named after it was deleted", function()
      local path = copy(program)
      local command = start_asleep { path, "hang", "plain" }
      os.remove(path)
      local profile = waits_of(command)
      assert.same({ FIRST }, stacks.callers(profile))
      assert.equal(path, stacks.frame(profile, "^first_caller$").mapping.path)
    end)

    it("is named after it was replaced", function()
      local path = copy(program)
      local command = start_asleep { path, "hang", "plain" }
      assert(os.rename(copy(twin), path))
      assert.same({ FIRST }, stacks.callers(waits_of(command)))
    end)

    it("is named from another mount namespace, where our path leads to another file", function()
      local path = copy(twin)
      local script = 'mount -t tmpfs none "${0%/*}"; cp "$1" "$0"; "$0" spin plain; settle'
      local profile = stacks.record_script(script, path, copy(program))
      assert.same({ FIRST }, stacks.callers(profile))
    end)

    it("is named from an overlay file system", function()
      local path, other = copy(program), support.folder()
      local script = 'mount -t overlay none -o "lowerdir=${0%/*}:$1" "$1"; "$1/app" spin plain; settle'
      assert.same({ FIRST }, stacks.callers(stacks.record_script(script, path, other)))
    end)

    it("is named after an overlay has copied it up", function()
      local script = [[
        mount -t tmpfs none "$1"; cd "$1"; mkdir lower upper work root; cp "$0" lower/app
        mount -t overlay none -o lowerdir=lower,upperdir=upper,workdir=work root
        chmod 700 root/app; exec root/app hang plain
      ]]
      local command = start_asleep { "unshare", "-m", "sh", "-ec", script, copy(program), support.folder() }
      assert.same({ FIRST }, stacks.callers(waits_of(command)))
    end)
  end)
end
