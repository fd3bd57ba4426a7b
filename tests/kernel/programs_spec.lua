local bs = require "bpfscript"
local lists = require "bpfscript.util.lists"
local programs = require "tests.support.programs"
local support = require "tests.support"

local own_pid = tonumber(support.read("/proc/self/stat"):match "^%d+")

-- Other specs and other people may have programs of the same names loaded.
local function names_of_ours(found, object)
  local ours = lists.set(lists.map(object.programs, function(program)
    return program.id
  end))
  local names = lists.map(found, function(program)
    return ours[program.id] and program.name or nil
  end)
  table.sort(names)
  return names
end

-- What three looks all give. Any process that lists or measures programs holds each like an owner for a moment.
local function lasting(look)
  local found = look()
  for _ = 1, 2 do
    bs.sleep(0.05)
    local again = lists.set(look())
    found = lists.filter(found, function(item)
      return again[item]
    end)
  end
  return found
end

local function holders_of(id)
  return lasting(function()
    return require("tests.support.counting").column(bs.program(id).holders, "pid")
  end)
end

local function pin(program)
  local path = ("/sys/fs/bpf/spec_%d"):format(program.id)
  support.must { "bpftool", "prog", "pin", "id", program.id, path }
  support.defer(function()
    os.remove(path)
  end)
  return path
end

describe("finding programs", function()
  local object
  before_each(function()
    object = programs.load "lookup"
  end)

  it("describes a program as bpftool does, with its full name and its holder", function()
    local program = bs.program(object:program("balancer_ingress_v4").id)
    local theirs = bs.json.decode(support.must { "bpftool", "-j", "prog", "show", "id", program.id })
    assert.same(
      { "balancer_ingress_v4", theirs.type, theirs.tag, theirs.bytes_xlated, theirs.bytes_jited },
      { program.name, program.type, program.tag, program.xlated_bytes, program.jited_bytes }
    )
    assert.same({ own_pid }, holders_of(program.id))
  end)

  it("does not take a process that measures a program for its holder", function()
    local id = object:program("classifier").id
    local meter = support.start(support.bpfscript { "stat.lua", "--prog", id, "-e", "run-time", "-I", 10 })
    support.eventually(function()
      return meter:stdout() ~= ""
    end, "an interval")
    assert.same({ own_pid }, holders_of(id))
    local held = lasting(function()
      return names_of_ours(bs.programs("pid:" .. meter.pid), object)
    end)
    assert.same({}, held)
  end)

  it("selects by name, glob, tag, type, pin, process and list", function()
    local v4, v6 = "balancer_ingress_v4", "balancer_ingress_v6"
    local function selected(selector)
      return names_of_ours(bs.programs(selector), object)
    end
    assert.same({ v6 }, selected(v6))
    assert.same({ v4, v6 }, selected "balancer_*")
    assert.same({ v4, v6 }, selected "balancer_ingres")
    assert.same({ "dispatcher" }, selected("tag:" .. object:program("dispatcher").tag))
    assert.same({ "classifier" }, selected "type:sched_cls")
    assert.same({ "classifier" }, selected { type = "sched_cls" })
    assert.same({ "egress_guard" }, selected(pin(object:program "egress_guard")))
    assert.same({ v4, "classifier" }, selected("classifier, " .. object:program(v4).id))
    assert.equal(5, #selected("pid:" .. own_pid))
    assert.equal(5, #selected "all")
    assert.same({}, selected "pid:1")
  end)

  it("lists a pin once where one bpffs is mounted over another", function()
    local script =
      'mount -t bpf bpf "$1" && mount -t bpf bpf "$1" && bpftool prog pin id "$2" "$1/p" && "$3" list -j "$2"'
    local folder, id = support.folder(), object:program("balancer_ingress_v4").id
    local row = support.must { "unshare", "--mount", "sh", "-c", script, "sh", folder, id, support.binary }
    assert.same({ folder .. "/p" }, { unpack(bs.json.decode(row).pins) })
  end)

  it("takes a whole tag without its prefix", function()
    local tag = object:program("balancer_ingress_v4").tag
    assert.is_true(#names_of_ours(bs.programs(tag), object) > 0)
    assert.same(names_of_ours(bs.programs("tag:" .. tag), object), names_of_ours(bs.programs(tag), object))
  end)

  it("tells a missing interface from an empty one, and where an object file goes", function()
    assert.matches("no interface is named nonesuch0", support.failure(bs.program, "dev:nonesuch0").message)
    assert.not_matches("no interface", support.failure(bs.program, { dev = "lo", name = "nonesuch" }).message)
    assert.matches("bench.lua", support.failure(bs.program, "filter.bpf.o").hint)
  end)

  it("lists the matches when a name is ambiguous", function()
    local twin = programs.load("lookup"):program "dispatcher"
    local failure = support.failure(bs.program, "dispatcher")
    assert.equal("ambiguous", failure.kind)
    assert.matches("id " .. twin.id, failure.message)
    assert.matches("id " .. object:program("dispatcher").id, failure.message)
  end)

  it("suggests near names, and names what is wrong with a selector", function()
    local failure = support.failure(bs.program, "egress_gard")
    assert.same({ "not_found", "did you mean egress_guard?" }, { failure.kind, failure.hint })
    assert.matches("did you mean xdp", support.failure(bs.programs, "type:xpd").hint)
    assert.matches("not hexadecimal", support.failure(bs.programs, "tag:xyz").message)
    assert.matches("/sys/fs/bpf/nothing", support.failure(bs.program, "/sys/fs/bpf/nothing").message)
  end)

  it("shows the program array that holds a program, and the chain from its caller", function()
    assert.equal("prog_array:jumps[3]", bs.program(object:program("balancer_ingress_v6").id).attach)
    assert.same(
      { "balancer_ingress_v6", "dispatcher" },
      names_of_ours(object:program("dispatcher"):chain(), object)
    )
  end)

  it("shows XDP and tc attachments, and selects by device", function()
    local script = [[
      ip link add v0 type veth peer v1 && ip link set v0 xdp pinned "$1" && tc qdisc add dev v0 clsact &&
      tc filter add dev v0 egress bpf da pinned "$2" && exec "$3" list.lua -j dev:v0]]
    local xdp, tc = pin(object:program "dispatcher"), pin(object:program "classifier")
    local rows = support.json_lines(
      support.must { "unshare", "--net", "sh", "-c", script, "sh", xdp, tc, support.binary }
    )
    assert.equal(2, #rows)
    assert.matches("^xdp:v0", programs.row(rows, { name = "dispatcher" }).attach)
    assert.equal("tc:v0:egress", programs.row(rows, { name = "classifier" }).attach)
    assert.same({ tc }, programs.row(rows, { name = "classifier" }).pins)
  end)

  it("shows a pin once where one mount lies over another", function()
    local path = pin(object:program "classifier")
    local script = 'mount --bind /sys/fs/bpf /sys/fs/bpf && exec "$0" list.lua -j "$1"'
    local output = support.must { "unshare", "--mount", "sh", "-c", script, support.binary, path }
    assert.same({ path }, support.json_lines(output)[1].pins)
  end)

  it("shows a cgroup attachment", function()
    local id, name = object:program("egress_guard").id, "bpfscript-lookup-" .. own_pid
    local path = require("bpfscript.system.sysfs").mounts("cgroup2")[1].path .. "/" .. name
    support.must { "mkdir", path }
    support.defer(function()
      os.remove(path)
    end)
    support.must { "bpftool", "cgroup", "attach", path, "egress", "id", id }
    assert.equal(("cgroup:/%s:inet_egress"):format(name), bs.program(id).attach)
  end)

  it("prints a table, or an object a line", function()
    local program = object:program "balancer_ingress_v6"
    local table_text = support.must(support.bpfscript { "list.lua", program.id })
    assert.matches("^ *ID +NAME +TYPE +TAG", table_text)
    assert.matches(("%d +balancer_ingress_v6 +xdp +%s"):format(program.id, program.tag), table_text)
    local rows = support.json_lines(support.must(support.bpfscript { "list.lua", "-j", "pid:" .. own_pid }))
    assert.equal(program.jited_bytes, programs.row(rows, { id = program.id })["jited-bytes"])
  end)

  it("names the missing capability in one line", function()
    for _, words in ipairs { { "list.lua" }, { "stat.lua", "--prog", "all", "--duration", "0" } } do
      local result = support.run { "setpriv", "--bounding-set=-all", support.binary, unpack(words) }
      assert.same({ 1, "" }, { result.status, result.stdout })
      assert.matches("^bpfscript: [^\n]*CAP_SYS_ADMIN[^\n]*\n$", result.stderr)
    end
  end)
end)
