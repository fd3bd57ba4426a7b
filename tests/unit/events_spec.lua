local column = require("tests.support.counting").column
local events = require "bpfscript.events"
local support = require "tests.support"
local trees = require "tests.support.sysfs_trees"

local function encoded(text)
  local words = {}
  for index, event in ipairs(events.parse(text)) do
    words[index] = ("%s %d %s"):format(event.name, event.type, event.config)
  end
  return words
end

describe("events on a server", function()
  before_each(function()
    trees.use(trees.server())
  end)

  for text, expected in pairs {
    ["cpu-cycles"] = "0 0x0",
    ["branch-misses:u"] = "0 0x5",
    cs = "1 0x3",
    ["L1-dcache-load-misses"] = "3 0x10000",
    ["LLC-stores"] = "3 0x102",
    ["dtlb-prefetch-misses"] = "3 0x10203",
    r1A8 = "4 0x1a8",
    rffffffffffffffff = "4 0xffffffffffffffff",
    ["cpu/event=0x3c,umask=1,edge/"] = "4 0x4013c",
    ["cpu/event=0x1c2/k"] = "4 0x1000000c2",
    ["cpu/r1a8/"] = "4 0x1a8",
    ["cpu/umask=2,mem-loads/"] = "4 0x2cd",
    ["MEM-LOADS"] = "4 0x1cd",
  } do
    it("encodes " .. text, function()
      assert.same({ text .. " " .. expected }, encoded(text))
    end)
  end

  it("takes labels, spaces and second configs", function()
    local parsed = events.parse " cs/name=mine/u , cpu/mem-loads, ldlat=30, name='a,b'/ "
    assert.same({ "mine", "a,b" }, column(parsed, "name"))
    assert.equal("0x1e", parsed[2].config1)
  end)

  it("applies a group's modifiers to its members", function()
    local parsed = events.parse { "{cycles,instructions:k}:u,cs:Dpp", "{faults}" }
    assert.same({ 1, 1, [4] = 2 }, column(parsed, "group"))
    assert.same({ true, false }, column(parsed, "exclude_kernel"))
    assert.same({ false, false }, column(parsed, "exclude_user"))
    assert.same({ true, 2 }, { parsed[3].pinned, parsed[3].precise_ip })
  end)

  it("finds an uncore event on every PMU of its kind, with unit and CPUs", function()
    for _, text in ipairs { "cas_count_read", "imc/cas_count_read/", "uncore_imc_*/cas_count_read/" } do
      local parsed = events.parse(text)
      assert.same({ 20, 22, 30 }, column(parsed, "type"))
      assert.same({ "MiB", 2 ^ -14, { 0, 2 } }, { parsed[3].unit, parsed[3].scale, parsed[3].cpus })
    end
  end)

  for text, expected in pairs {
    cycels = "did you mean cycles?",
    ["instrutions:u"] = "did you mean instructions?",
    cas_count_raed = "did you mean cas_count_read?",
    ["cpu/umsk=1/"] = "did you mean umask?",
    ["cpu/umask=256/"] = "fits in 8 bits",
    ["cpu/event=1"] = "a slash is not matched",
    ["{cs,faults"] = "a brace is not matched",
    ["{cs,{faults}}"] = "cannot hold another",
    ["cs,,faults"] = "a name is missing",
    ["cs:W"] = "the modifier 'W' is not supported",
    ["cs:pppp"] = "three times at most",
    ["mem:0x1000:w"] = "breakpoints are not supported",
  } do
    it("explains " .. text, function()
      local failure = support.failure(events.parse, text)
      assert.matches(expected, failure.message .. " " .. (failure.hint or ""), 1, true)
    end)
  end

  it("refuses lists past its limits", function()
    assert.equal("limit", support.failure(events.parse, ("cs,"):rep(10000) .. "cs").kind)
    assert.equal("limit", support.failure(events.parse, ("x"):rep(2 ^ 20 + 1)).kind)
  end)
end)

describe("events on a hybrid processor", function()
  before_each(function()
    trees.use(trees.hybrid())
  end)

  it("are on both kinds of core, unless one is named", function()
    assert.same({
      "cpu_core/instructions/u 0 0x400000001",
      "cpu_atom/instructions/u 0 0xa00000001",
      "cpu_core/r3c/ 4 0x3c",
      "cpu_atom/r3c/ 10 0x3c",
      "cpu_atom/LLC-loads/ 3 0xa00000002",
      "cs 1 0x3",
    }, encoded "instructions:u,r3c,cpu_atom/LLC-loads/,cs")
    assert.same({ { 0, 1 }, { 2, 3 } }, column(events.parse "cycles", "cpus"))
  end)

  it("make a group on each", function()
    assert.same({ 1, 2, 1, 2 }, column(events.parse "{cycles,instructions}", "group"))
  end)
end)

describe("vendor events", function()
  it("are encoded by libpfm4, in its spelling and in perf's", function()
    if require("ffi").arch ~= "x64" then
      return pending "this libpfm4 has no Intel tables"
    end
    trees.use(trees.server())
    local code = [[for _, event in ipairs(require("bpfscript.events").parse(...)) do
      print(event.type, event.config, event.exclude_kernel) end]]
    local list = "MEM_LOAD_RETIRED:L3_MISS,mem_load_retired.l3_miss:u"
    local output = support.must(support.bpfscript { "-e", code, list, env = { LIBPFM_FORCE_PMU = "skl" } })
    assert.matches("^4\t0x%x*20d1\tnil\n4\t0x%x*20d1\ttrue\n$", output)
  end)
end)
