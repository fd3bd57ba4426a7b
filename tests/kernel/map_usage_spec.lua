local bs = require "bpfscript"
local core = require "bpfscript.core.maps"
local exported = require "tests.support.exported"
local programs = require "tests.support.programs"
local support = require "tests.support"

-- A record of the ring has a header of eight bytes.
local RECORD_BYTES = 16

local object, program

local function fill(runs)
  object:run { program = "fill", runs = runs }
end

local function load()
  object = programs.load "filling"
  program = object:program "fill"
  fill(750)
end

local function by_name(usages)
  local found = {}
  for _, usage in ipairs(usages) do
    found[usage.name] = usage
  end
  return found
end

describe("the usage of maps", function()
  before_each(load)

  it("has the entries of each kind that can fill up, and leaves them there", function()
    local usages = bs.map_usage { program = program }
    local found, entries = by_name(usages), {}
    for name, usage in pairs(found) do
      entries[name] = usage.entries
    end
    assert.same({
      flows = 750,
      sparse_flows = 750,
      flows_by_cpu = 750,
      recent_flows = 750,
      prefixes = 750,
      backlog = 750,
      records = 750 * RECORD_BYTES,
    }, entries)
    assert.same({ 0.75, { program.id }, true }, { found.flows.share, found.flows.programs, usages.complete })
    assert.equal(support.has_linux "6.6" and "kernel" or "walk", found.flows.method)
    assert.same({ "kernel", "kernel" }, { found.prefixes.method, found.backlog.method })
    assert.same({ true }, { found.recent_flows.evicts, found.flows.evicts })
    assert.same({}, { found.slots.share, found.slots.reason, found.slots.method })
    assert.equal(0, object:map("backlog"):get())

    -- A bucket takes 16 bytes, and an entry from 32 to 64, depending on the kernel.
    assert.near(1024 * 16 + 1000 * 48, found.flows.memory, 20000)
    assert.near(800000, found.slots.memory, 5000)
    assert.is_true(found.records.memory >= 65536)
    assert.equal(not support.has_linux "6.4" or nil, found.flows.memory_estimate)
  end)

  it("follows deletions, and stops at the limit", function()
    fill(2500)
    object:map("flows"):delete(7)
    local found = by_name(bs.map_usage { program = program })
    assert.same({ 999, 1, 1, 1, 3250 }, {
      found.flows.entries,
      found.sparse_flows.share,
      found.backlog.share,
      found.prefixes.share,
      found.recent_flows.entries,
    })
    assert.matches(
      "^map flows %(id %d+, hash%): 999 of 1,000 entries %(99%%%), [%d.]+ KiB$",
      tostring(found.flows)
    )
  end)

  it("comes from a walk of the keys for stack traces", function()
    assert.equal(0, object:map("stacks"):usage().entries)
    local kept = object:run({ program = "keep_stack" }).retval == 0 and 1 or 0
    local usage = object:map("stacks"):usage()
    assert.same({ kept, "walk" }, { usage.entries, usage.method })
  end)
end)

describe("a monitor of maps", function()
  it("keeps up with a map, and drops it when it is gone", function()
    if support.guest and support.guest ~= "6.1" then
      pending "1% of an emulated CPU is slow, and one kernel that needs walks is enough"
    end
    -- Its values are so large that a walk takes a step for each.
    local stored = programs.load "stored"
    local map = stored:map "large"
    local session = support.closing(bs.map_monitor { map = map }):start()
    for key = 1, 2 do
      map:set(key, ("\0"):rep(map.value_size))
    end
    local function await(condition, what)
      return support.eventually(function()
        bs.sleep(0.05)
        return condition(session:read()[1])
      end, what)
    end
    await(function(usage)
      return usage.entries == 2
    end, "a new count")
    stored:close()
    await(function(usage)
      return not usage
    end, "the map to go")
  end)

  it("leaves out a map that it may not open, and says so #portable", function()
    load()
    local ids, describe_map = { object:map("flows").id, object:map("slots").id }, core.describe
    support.defer(function()
      core.describe = describe_map
    end)
    function core.describe(id)
      return id == ids[1] and bs.errors.raise("permission", "denied") or describe_map(id)
    end
    local function given()
      return ids
    end
    local usages = support.closing(bs.map_monitor { map = given }):run(0)
    assert.same({ 1, ids[2], false }, { #usages, usages[1].id, usages.complete })
    assert.same({ "some maps were not counted: denied" }, usages.warnings)
  end)

  it("does not end a wait if its work in there fails #portable", function()
    local is_waiting, failures = false, 0
    -- Each round takes more than a slice, so the one that the second result asks for is left to a wait.
    local function given()
      if is_waiting then
        failures = failures + 1
        bs.errors.raise("limit", "no descriptors")
      end
      local started = os.clock()
      repeat
      until os.clock() > started + 0.005
      return {}
    end
    local session = support.closing(bs.map_monitor { map = given }):start()
    support.eventually(function()
      is_waiting = false
      session:read()
      session:read()
      is_waiting = true
      bs.sleep(0.7)
      return failures > 0
    end, "a round in a wait")
    is_waiting = false
  end)

  it("lets its figures age once it has stopped #portable", function()
    load()
    local session = support.closing(bs.map_monitor { map = object:map "flows" }):start()
    support.eventually(function()
      return session:read()[1].age
    end, "a count")
    local age = session:stop():read()[1].age
    bs.sleep(0.05)
    assert.is_true(session:read()[1].age >= age + 0.04)
  end)
end)

describe("the tools show the usage of maps: #portable", function()
  before_each(load)

  it("list.lua", function()
    local function list(...)
      return support.must(support.bpfscript { "list.lua", "--maps", ... })
    end
    local text = list("--prog", program.id)
    assert.matches("\n *%d+  flows +hash +750 +1,000 +75%% +~?[%d.]+ KiB  %a+[^\n]*  fill\n", text)
    assert.matches("  slots +array +%- +100,000 +%- ", text)
    assert.matches("  recent_flows +lru_hash +750 +100,000 +<1%% evicts ", text)
    assert.matches("  flows +hash +750 ", list(exported.OURS))
    local rows = support.json_lines(list("-j", object:map("flows").id))
    assert.same({ 1, 750, 1000, 0.75 }, { #rows, rows[1].entries, rows[1]["max-entries"], rows[1].share })
    local missing = support.run(support.bpfscript { "list.lua", "--maps", "no_such_thing" })
    assert.matches("no BPF map matches 'no_such_thing'", missing.stderr)
  end)

  it("top.lua, which names those near their limit and lets no LRU map hide them", function()
    local function top(...)
      return support.must(
        support.bpfscript { "top.lua", "--prog", program.id, "--duration", "10ms", "-I", "10", ... }
      )
    end
    -- The first count is cut short on a busy machine.
    support.eventually(function()
      return top():find " 75%% +[%d.]+ MiB "
    end, "the column")
    fill(100000)
    local snapshot = support.eventually(function()
      local latest = support.closing(bs.top { program = program, sort = "full" }):run(0)
      return latest.rows[1].maps[7].share and latest
    end, "all counts")
    local maps = snapshot.rows[1].maps
    assert.same({ 1, "recent_flows" }, { snapshot.rows[1].full, maps[7].name })
    assert.matches("maps near their limit: flows %(1,000 of 1,000%), ", tostring(snapshot))
    local first = support.json_lines(snapshot:json())[1].maps[1]
    assert.same({ "flows", 1000, 1000 }, { first.name, first.entries, first["max-entries"] })
  end)

  it("bs.top, which leaves no program of its own loaded once it has stopped", function()
    support.closing(bs.top { program = program }):run(0)
    assert.same(
      {},
      { unpack(bs.programs { pid = tonumber(exported.OURS:match "%d+"), name = "bpfscript_maps*" }) }
    )
  end)

  it("the exporter, where the fullest of a name counts", function()
    local empty = programs.load "filling"
    local selected = { program, empty:program "fill" }
    local session = support.closing(bs.metrics { program = selected }):start()
    local FLOWS, SLOTS = '{map="flows",type="hash"}', '{map="slots",type="array"}'
    local values = support.eventually(function()
      local latest = exported.parse(session:take().text)
      return latest["map_max_entries" .. FLOWS] == 2000 and latest["map_memory_bytes" .. SLOTS] and latest
    end, "the maps")
    assert.same(
      { 750, 0.75, 2 },
      { values["map_entries" .. FLOWS], values["map_full_ratio" .. FLOWS], values["map_instances" .. FLOWS] }
    )
    assert.is_nil(values["map_full_ratio" .. SLOTS])
    assert.not_matches("map_", support.closing(bs.metrics { program = program, maps = false }):run(0).text)
    object:close()
    support.eventually(function()
      return exported.parse(session:take().text)["map_full_ratio" .. FLOWS] == 0
    end, "the full map to go")
  end)
end)
