-- freplace programs, for which the kernel keeps no run statistics.
local bs = require "bpfscript"
local exported = require "tests.support.exported"
local programs = require "tests.support.programs"
local support = require "tests.support"

local function spec(name, body)
  it(name, function()
    local object = programs.load "dispatching"
    if not programs.can_probe(object:program "holder") then
      pending "this kernel refuses freplace"
    end
    body(object, object:program "holder")
  end)
end

local function needs_all_programs()
  if not support.guest then
    pending "it sums all programs, and only a guest has no others"
  end
end

describe("an freplace program", function()
  spec("has its runs in top, in the metrics and among all programs, and counts once", function(object, holder)
    needs_all_programs()
    local replacement = programs.replace(holder, "slot")
    local next_snapshot = support.closing(bs.top()):every(0.01)
    local metrics = support.closing(bs.metrics { program = { holder, replacement } }):start()
    local all = support.closing(bs.counters { program = "all" }):start()
    object:run { program = "holder", runs = 100 }

    local snapshot, values = next_snapshot(), exported.parse(metrics:take().text)
    local inner, outer =
      programs.row(snapshot, { name = "replacement" }), programs.row(snapshot, { name = "holder" })
    assert.same({ 100, 100, true }, { inner.runs, outer.runs, outer.extensions })
    assert.near(outer.cpu, snapshot.total.cpu, 1e-9)
    assert.matches("%+holder .*%+ includes the freplace programs", tostring(snapshot))

    local labels = '{prog="replacement",type="ext"}'
    assert.same(
      { 100, 1 },
      { values["program_runs_total" .. labels], values['program_extensions{prog="holder",type="xdp"}'] }
    )
    assert.equal(
      values["program_run_seconds_total" .. labels],
      values["program_nested_seconds_total" .. labels]
    )

    local result = all:read()
    assert.same({ 200, 100 }, { result.runs, programs.row(result, { method = "probe" }).runs })
    assert.matches("figures of holder include the freplace", tostring(result))
  end)

  spec("is estimated from its holder's runs where probes would cost too much", function(object, holder)
    local replacement = programs.replace(holder, "slot")
    local session = support
      .closing(bs.counters { program = { holder, replacement }, method = "stats", frugal = true })
      :start()
    support.eventually(function()
      object:run { program = "holder", runs = 5000 }
      return not programs.is_probed(replacement)
    end, "a burst to end")
    object:run { program = "holder", runs = 5000 }
    local outer, inner = unpack(session:read().rows)
    assert.same({ outer.runs, true }, { inner.runs, inner.estimate })
  end)

  spec("has its events estimated too, where method auto finds probes too costly", function(object, holder)
    local replacement = programs.replace(holder, "slot")
    local session = support.closing(bs.counters { program = replacement, events = "cpu-clock" }):start()
    object:run { program = "holder", runs = 100 }
    local exact = session:take().rows[1]
    assert.same({ 100, "probe" }, { exact.runs, exact.method, exact.estimate })
    local row = support.eventually(function()
      local was_probed = programs.is_probed(replacement)
      session:take()
      object:run { program = "holder", runs = 50000 }
      local latest = session:take().rows[1]
      return not was_probed and latest.runs == 50000 and latest
    end, "an estimate from the holder's runs")
    assert.same({ true, "probe", true }, { row.estimate, row.method, row.raw > 0 })
  end)

  spec("can be attached by its owner while top and the exporter run", function(object, holder)
    local next_snapshot = support.closing(bs.top { program = "type:xdp" }):every(0.01)
    local metrics = support.closing(bs.metrics { program = holder }):start()
    object:run { program = "holder", runs = 10 }
    next_snapshot()
    metrics:take()
    assert.equal("freplace:holder:holder", programs.replace(holder, "holder").attach)
  end)

  spec("can be attached to a program that a session has only just found", function()
    local ours = { name = "holder", pid = tonumber(support.read("/proc/self/stat"):match "^%d+") }
    local session = support.closing(bs.counters { program = ours, events = "run-time,cpu-clock" }):start()
    local later = programs.load "dispatching"
    local holder = later:program "holder"
    session:take()
    programs.replace(holder, "holder")
    later:run { program = "holder", runs = 30 }
    assert.equal(30, session:take().runs)
  end)

  spec("that comes later is estimated rightly too, and counts once in sums", function(object, holder)
    needs_all_programs()
    local options = { program = "all", method = "stats", frugal = true }
    local session = support.closing(bs.counters(options)):start()
    local replacement = programs.replace(holder, "slot")
    support.eventually(function()
      return programs.is_probed(replacement)
    end, "the probes")
    support.eventually(function()
      object:run { program = "holder", runs = 5000 }
      return not programs.is_probed(replacement)
    end, "a burst to end")
    session:take()
    local result = support.eventually(function()
      object:run { program = "holder", runs = 5000 }
      bs.sleep(0.1)
      local latest = session:take()
      return programs.row(latest, { method = "probe" }).runs == 5000 and latest
    end, "an estimate from the holder's runs")
    local outer = programs.row(result, { method = "stats", runs = 5000 })
    assert.equal(outer.value, result.counts["run-time"])
    assert.equal(outer.value, result:sum_programs().rows[1].value)
  end)

  spec("is let go when its owner ends", function(_, holder)
    local replacement, owner = programs.replace(holder, "slot")
    support.closing(bs.counters { program = "all" }):start()
    owner:finish(9)
    support.eventually(function()
      return not programs.is_loaded(replacement.id)
    end, "the program to go")
  end)

  spec("of libxdp is on its interface, and has XDP's verdicts", function()
    local found = programs.in_namespace [[
      sh [=[set -e; mount -t bpf bpf /sys/fs/bpf; ip link add v0 type veth peer name v1
        xdp-filter load v0 -m skb; ip address add 192.0.2.1/24 dev v1; ip link set v0 up; ip link set v1 up]=]
      local program = bs.program { dev = "v0", type = "ext" }
      local session = bs.counters { program = program, by = "retval", events = "run-time" }:start()
      repeat os.execute "bash -c 'echo >/dev/udp/192.0.2.2/9'" until session:read().runs > 0
      return { attach = program.attach, retval = session:read().rows[1].retval }
    ]]
    assert.matches("^freplace:xdp_dispatcher:[%w_]+,xdp:v0$", found.attach)
    assert.equal("XDP_PASS", found.retval)
  end)
end)
