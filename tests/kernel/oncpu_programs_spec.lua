local bs = require "bpfscript"
local programs = require "tests.support.programs"
local sampled = require "tests.support.sampled"
local support = require "tests.support"

-- At this many samples, 3 points are over five standard errors of a share of 60%.
local PLENTY = 7000
-- Under emulation the timer's interrupt is so slow that little else would run at the usual rate.
local FREQUENCY = support.guest and 1000 or 10000

local function profile_of(program, samples, options)
  options = options or {}
  options.program, options.frequency = options.program or program, FREQUENCY
  return sampled.until_samples(bs.oncpu(options), program, samples)
end

describe("bs.oncpu on programs", function()
  it("follows a tail-call chain from its first program, and splits it 15:60:25", function()
    local profile = profile_of(sampled.load() "chain_first", PLENTY)
    local shares = sampled.shares(profile:group "prog")
    assert.near(0.15, shares.chain_first, 0.03)
    assert.near(0.60, shares.chain_second, 0.03)
    assert.near(0.25, shares.chain_third, 0.03)
    assert.equal("sample", profile.method)
    assert.equal(({ cycles = "events", ["cpu-clock"] = "nanoseconds" })[profile.event], profile.unit)
  end)

  it("finds the line that takes 80%, and the subprogram that takes the rest", function()
    local profile = profile_of(sampled.load() "one_hot_line", 2000)
    local hottest = profile:group("line")[1]
    assert.equal(sampled.line "hot", hottest.key)
    assert.matches("SPIN(value, 2000)", hottest.source, 1, true)
    assert.near(0.80, hottest.share, 0.05)
    assert.near(0.20, sampled.shares(profile:group "func").cool_part, 0.05)
  end)

  it("charges a helper's time to the line that called it", function()
    local profile = profile_of(sampled.load() "calls_helper", 500)
    local line, helper = profile:group("line")[1], profile:group("helper")[1]
    assert.equal(sampled.line "update", line.key)
    assert.matches("map_update_elem", helper.key)
    assert.is_true(helper.share > 0.8 and line.share >= helper.share)
    assert.matches("/%* update %*/\n +%-> [%w_]*map_update_elem %d+%.%d%%", tostring(bs.annotate(profile)))
  end)

  it("leaves out the programs that were not selected, and says that it saw nothing #portable", function()
    local program = sampled.load()
    local idle = support.closing(bs.oncpu { program = program "calls_helper", frequency = FREQUENCY }):start()
    profile_of(program "one_hot_line", 100)
    local profile = idle:stop():read()
    assert.equal(0, profile.count)
    assert.matches("no sample fell in the selected programs", sampled.notes(profile))
  end)

  it("says when a program of the chain has another caller", function()
    local program = sampled.load()
    local profile = profile_of(program "chain_first", 100)
    assert.not_matches("tail%-called", sampled.notes(profile))
    profile = profile_of(program "chain_first", 100, { program = program "chain_second" })
    assert.is_nil(sampled.shares(profile:group "prog").chain_first)
    assert.matches("chain_third can be tail-called by chain_first too", sampled.notes(profile), 1, true)
  end)

  it("follows a name through a reload, and keeps no program loaded", function()
    local program, unload = sampled.load()
    local old = program "one_hot_line"
    local session = support.closing(bs.oncpu { program = "one_hot_line", frequency = FREQUENCY }):start()
    unload()
    support.eventually(function()
      return not programs.is_loaded(old.id)
    end, "the program to go")
    local new = sampled.load() "one_hot_line"
    local function of_new(sample)
      return sample.stack[#sample.stack].program_id == new.id
    end
    sampled.keep_running(new)
    support.eventually(function()
      return session:read():filter(of_new).count > 0
    end, "samples of the new program")
  end)

  it("follows a pin to a new program, and warns when the pin becomes something else #portable", function()
    local program = sampled.load()
    local pin = "/sys/fs/bpf/followed" .. program("chain_first").id
    support.defer(function()
      os.remove(pin)
    end)
    support.must { "bpftool", "prog", "pin", "id", program("one_hot_line").id, pin }
    local session = support.closing(bs.oncpu { program = pin, frequency = FREQUENCY }):start()
    assert(os.remove(pin))
    support.must { "bpftool", "prog", "pin", "id", program("chain_first").id, pin }
    sampled.keep_running(program "chain_first")
    support.eventually(function()
      return sampled.shares(session:read():group "prog").chain_third
    end, "samples of the new program's chain")
    assert(os.remove(pin))
    support.must { "bpftool", "map", "pin", "id", program("chain_first").maps[1], pin }
    assert.matches("the selector cannot be followed", sampled.notes(session:read()))
  end)

  it("follows a change to a program array, unless the selected program has gone #portable", function()
    local function with_code_after_change(unloads)
      local program = sampled.load()
      local first, added = program "chain_first", program "one_hot_line"
      local pin = first.pins[1]
      local array = pin:gsub("/chain_first$", "_maps/stages")
      local session = support.closing(bs.oncpu { program = first, keep_code = true }):start()
      if unloads then
        assert(os.remove(pin))
        support.eventually(function()
          return not programs.is_loaded(first.id)
        end, "the program to go")
      end
      local update = 'bpftool map update pinned "$0" key 1 0 0 0 value id "$1"'
      support.must { "sh", "-c", update, array, added.id }
      return session:read().code[added.id] ~= nil
    end
    assert.same({ true, false }, { with_code_after_change(false), with_code_after_change(true) })
  end)

  -- Any program that is loaded meanwhile could take the address.
  it("does not give a program the samples of one that had its address #alone", function()
    sampled.load()
    -- One of libbpf's own brief programs may have had the address too, and then the name is rightly unknown.
    local tries = 0
    support.eventually(function()
      tries = tries + 1
      assert(tries <= 5, "the first program never kept its name")
      local session = support.closing(bs.oncpu { program = "all", frequency = FREQUENCY }):start()
      local first = programs.load "known"
      local gone = first:program "large"
      local began = os.clock()
      repeat
        first:run { program = "large", runs = 10000 }
      until os.clock() - began > 40 / FREQUENCY
      first:close()
      os.execute(("while bpftool prog show id %d >/dev/null 2>&1; do :; done; sleep 0.1"):format(gone.id))
      local second = programs.load("known"):program "large"
      local profile = session:stop():read()
      assert.equal(0, profile:filter({ prog = second.id }).count)
      return profile:filter({ prog = "large" }).count > 0
    end, "samples with the first program's name")
  end)

  it("gives intervals that add up to the whole #portable", function()
    local program = sampled.load() "one_hot_line"
    local session = support.closing(bs.oncpu { program = program, frequency = FREQUENCY })
    sampled.keep_running(program)
    local count, length = 0, 0
    for interval in session:every(0.3, 1.5) do
      count, length = count + interval.count, length + interval.window.length
    end
    assert.is_true(count > 0)
    assert.equal(session:read().count, count)
    assert.near(session:read().window.length, length, 10)
  end)

  it("still tells programs and helpers without BTF #portable", function()
    local bare = support.folder() .. "/bare.o"
    local strip = { "llvm-objcopy", "--remove-section=.BTF*", "--remove-section=.rel.BTF*", "--wildcard" }
    support.must {
      unpack(require("bpfscript.util.lists").extend(strip, { support.workload "known.bpf.o", bare })),
    }
    local profile = profile_of(sampled.load(bare) "large", 100)
    assert.same({ large = 1 }, sampled.shares(profile:group "prog"))
    assert.same({ ["[none]"] = 1 }, sampled.shares(profile:group "line"))
    assert.matches("no BTF was loaded with large", sampled.notes(profile))
    assert.matches("%[no source line%]\n.* %x+:  ", tostring(bs.annotate(profile, { asm = true })))
  end)

  it("says that a program runs with interrupts off, and gives its run time", function()
    if not support.guest then
      return pending "it would slow the machine's scheduler"
    end
    sampled.load(support.workload "unseen.bpf.o", true)
    local program = bs.program "on_switch"
    local faults = support.closing(bs.oncpu { program = program, event = "faults" }):start()
    local counters =
      support.closing(bs.counters { program = program, events = "cpu-clock", method = "sample" }):start()
    local session = support.closing(bs.oncpu { program = program, frequency = FREQUENCY }):start()
    local notes = support.eventually(function()
      local notes = sampled.notes(session:read())
      return notes:find "interrupts off" and notes
    end, "the note")
    assert.matches("by the kernel's statistics, on_switch ran [%d,]+ times for [%d.]+ m?s", notes)
    notes = sampled.notes(faults:read())
    assert.matches("caused too few of these events", notes)
    assert.not_matches("interrupts off", notes)
    assert.matches("interrupts off", sampled.notes(counters:read()))
  end)

  for cause, setting in pairs {
    ["hides the addresses of"] = { "kernel/kptr_restrict", "2" },
    ["interprets"] = { "net/core/bpf_jit_enable", "0" },
  } do
    it(("says that the kernel %s a program, and gives its run time"):format(cause), function()
      if not support.guest then
        return pending "it changes a setting of the whole machine"
      end
      support.set_sysctl(unpack(setting))
      local program = sampled.load(support.workload "known.bpf.o") "large"
      local child = support.closing(bs.spawn { programs.driver(program, 1000) })
      local notes = sampled.notes(support.closing(bs.oncpu { program = program, child = child }):run())
      assert.matches(("the kernel %s large"):format(cause), notes)
      assert.matches("large ran 1,000 times", notes)
    end)
  end

  it("refuses what it cannot sample, and leaves nothing open", function()
    local program = sampled.load() "one_hot_line"
    collectgarbage()
    local before = support.open_descriptors()
    local function refusal(options)
      options.program = options.program or program
      return tostring(support.failure(bs.oncpu, options))
    end
    assert.matches("no BPF program matches 'one_hot_lime'", refusal { program = "one_hot_lime" })
    assert.matches("names several events", refusal { event = "cpu-clock,faults" })
    assert.matches("leaves out the kernel", refusal { event = "cpu-clock:u" })
    assert.matches("frequency: expected at least 1", refusal { frequency = 0 })
    assert.matches("unknown option 'frequenzy'", refusal { frequenzy = 10 })
    bs.oncpu({ program = program }):start():close()
    assert.equal(before, support.open_descriptors())
  end)
end)

describe("bs.annotate", function()
  it("shows lines without samples, and instructions that add up to their line", function()
    local annotation = bs.annotate(profile_of(sampled.load() "one_hot_line", 200), { asm = true })
    assert.same({ "one_hot_line", "cool_part" }, { annotation[1].name, annotation[2].name })
    local callees, cold = {}, nil
    for _, line in ipairs(annotation[1].lines) do
      local samples = 0
      for _, instruction in ipairs(line.instructions) do
        samples, callees[#callees + 1] = samples + instruction.samples, instruction.callee
      end
      assert.equal(line.samples, samples)
      cold = cold or ("%s:%d"):format(line.file, line.line) == sampled.line "never" and line
    end
    assert.same({ "bpf_xdp_redirect", "cool_part" }, callees)
    assert.matches("bpf_redirect", cold.source)
  end)

  it("has the whole of a program that has gone only if its code was kept #portable", function()
    local program, unload = sampled.load()
    local hot = program "one_hot_line"
    local kept = profile_of(hot, 200, { keep_code = true })
    local path = support.folder() .. "/hot.pb.gz"
    kept:save(path)
    unload()
    support.eventually(function()
      return not programs.is_loaded(hot.id)
    end, "the program to go")
    assert.matches("call cool_part", tostring(bs.annotate(kept, { asm = true })))

    local loaded = bs.annotate(bs.load(path), { asm = true })
    assert.matches("%d%% +%d+ +SPIN%(value, 2000%)", tostring(loaded))
    assert.not_matches("call cool_part", tostring(loaded))
    assert.matches("one_hot_line can no longer be read", sampled.notes(loaded))
  end)
end)

describe("method sample", function()
  it("estimates a chain's time as its first program's, beside the exact runs", function()
    local program = sampled.load()
    local first, second = program "chain_first", program "chain_second"
    local child = support.closing(bs.spawn { programs.driver(first, sampled.runs_in(first, 0.5)) })
    local options =
      { program = { first, second }, child = child, events = "run-time,cpu-clock", method = "sample" }
    local whole = support.closing(bs.oncpu { program = first, event = "cpu-clock" }):start()
    local result = support.closing(bs.counters(options)):run()
    local rows = {}
    for _, row in ipairs(result.rows) do
      rows[row.program.name .. " " .. row.event] = row
    end
    local row = rows["chain_first cpu-clock"]
    assert.same({ "sample", true, tonumber(child.argv[7]) }, { row.method, row.estimate, row.runs })
    assert.equal("did not run", rows["chain_second cpu-clock"].reason)
    -- A session that samples the same runs has all of the chain, of which the first program is 15%.
    assert.near(1, row.value / whole:stop():read().total, support.guest and 0.5 or 0.2)
  end)

  it("stands in where a program cannot be probed", function()
    local program = sampled.load() "one_hot_line"
    local words = { "stat.lua", "--prog", program.id, "-e", "cpu-clock", programs.driver(program, 20000) }
    local result = support.run(programs.without_fentry(words))
    assert.matches("cpu%-clock.*per run.*estimate from [%d,]+ samples", result.stdout .. result.stderr)
  end)

  it("needs an event that can be sampled", function()
    local options = { program = sampled.load() "one_hot_line", method = "sample", events = "run-time" }
    assert.matches("needs an event other than run%-time", support.failure(bs.counters, options).message)
  end)

  it("reports lost samples in their own interval and in the totals, and not in later intervals", function()
    if support.guest then
      return pending "emulation is too slow to fill a ring"
    end
    local program = sampled.load() "one_hot_line"
    local options = { program = program, method = "sample", events = "cpu-clock" }
    local session = support.closing(bs.counters(options)):start()
    local driver = sampled.keep_running(program)
    local pause = 0.5
    support.eventually(function()
      pause = 2 * pause
      support.stopped_during("sleep " .. pause)
      -- The kernel tells of a loss with the next sample that fits.
      bs.sleep(0.1)
      return sampled.notes(session:take()):find "not read in time"
    end, "a loss")
    driver:close()
    session:stop():take()
    assert.same({}, session:take().warnings)
    assert.matches("not read in time", session:read().warnings[1])
  end)
end)
