local bs = require "bpfscript"
local support = require "tests.support"

local PATH = support.workload "stored.bpf.o"
local LONG, CUT = "a_map_with_a_very_long_name", "a_map_with_a_ve"

local function contents(map, name_of)
  local found = {}
  for key, value in map:entries() do
    key = name_of and name_of(key) or key
    assert(found[key] == nil, "a key came twice")
    found[key] = value
  end
  return found
end

local function route_name(key)
  return ("%s/%d"):format(table.concat({ key.address:byte(1, 4) }, "."), key.length)
end

local function names_of(maps)
  local names = bs.lists.map(maps, function(map)
    -- Some compilers keep constants in further sections.
    return not map.name:find "^%.rodata%." and map.name or nil
  end)
  table.sort(names)
  return names
end

local object, program

local function load()
  object = support.closing(bs.object(PATH))
  program = object:program "count"
  object:run { program = "count", runs = 3 }
end

-- The object's map, as any other process would get it.
local function running(name, writable)
  return bs.map(object:map(name).id, { writable = writable })
end

describe("finding maps #portable", function()
  before_each(load)

  it("gives a program's maps their full names, unless two definitions fit", function()
    local maps = bs.maps { program = program }
    assert.same({
      CUT,
      LONG,
      "a_map_with_a_very_long_ring",
      "by_cpu",
      "routes",
      "stored.bss",
      "stored.data",
      "stored.rodata",
    }, names_of(maps))
    assert.matches("^ *ID  NAME +TYPE +KEY  VALUE  MAX ENTRIES  USED BY\n", tostring(maps))
    assert.matches(" routes +lpm_trie +8 +4 +1024  count, churn\n", tostring(maps))
    assert.same({ "churn", "count" }, names_of(program:map("routes"):programs()))
  end)

  it("selects by id, name, glob, type, program, pin and value", function()
    local routes = object:map "routes"
    local pin = ("/sys/fs/bpf/routes_%d"):format(routes.id)
    support.must { "bpftool", "map", "pin", "id", tostring(routes.id), pin }
    support.defer(function()
      os.remove(pin)
    end)
    for _, selector in ipairs {
      routes.id,
      tostring(routes.id),
      routes,
      pin,
      { pin, routes.id },
      { program = program.id, type = "lpm_trie" },
      { program = program, name = "rou*" },
    } do
      assert.equal(routes.id, bs.map(selector).id)
    end
    for _, selector in ipairs { "routes", "type:lpm_trie", "program:" .. program.id, "all" } do
      assert.equal(1, #bs.lists.filter(bs.maps(selector), function(map)
        return map.id == routes.id
      end), selector)
    end
    assert.same({}, bs.maps { id = routes.id, type = "hash" })
  end)

  it("says why a selector gives no one map", function()
    for _, case in ipairs {
      { { program = program, name = "rutes" }, "not_found", "did you mean routes" },
      { { program = program, name = "zzz" }, "not_found", "by_cpu" },
      { { program = program, name = "a_map_with_a_very_like_twin" }, "not_found", "full name of " .. CUT },
      { { program = program, name = "a_map*" }, "ambiguous", "3 BPF maps match: map " .. CUT },
      { "program:no_such_program", "not_found", "no BPF program matches" },
      { "/sys/fs/bpf/absent", "not_found", "nothing is pinned there" },
      { PATH, "bad_data", "is not a pinned BPF map" },
      { "type:hsah", "bad_data", "is not a type of map" },
      { "dev:lo", "bad_data", "does not select a map" },
    } do
      local failure = support.failure(bs.map, case[1])
      assert.equal(case[2], failure.kind)
      assert.matches(case[3], tostring(failure), 1, true)
    end
  end)

  it("names the capability that it lacks", function()
    local code = 'require("bpfscript").maps()'
    local result = support.run { "setpriv", "--bounding-set=-sys_admin", support.binary, "-e", code }
    assert.matches("cannot list BPF maps: missing CAP_SYS_ADMIN", result.stderr)
  end)

  it("keeps no map alive, not even in the middle of a loop", function()
    local before, map = support.open_descriptors(), running(LONG)
    local next_entry = map:entries()
    assert.equal("shop", next_entry().comm)
    assert.is_true(support.open_descriptors() <= before)
    object:close()
    support.eventually(function()
      return not bs.maps(map.id)[1]
    end)
    assert.equal("not_found", support.failure(map.get, map, {}).kind)
  end)
end)

describe("a running program's map", function()
  before_each(load)

  it("has exact keys and values by its own BTF, and is read-only unless asked", function()
    local map = program:map(LONG)
    local key, value = map:entries()()
    assert.same({ address = bs.integer "0xffff888000000001", comm = "shop" }, key)
    assert.same({ balance = bs.integer "-9007199254740993", state = 7, mac = "\2\0\0\0" }, value)
    assert.same(value, map:get(key))
    assert.is_nil(map:get { address = key.address - 1, comm = "shop" })
    assert.matches("is read%-only", support.failure(map.set, map, key, {}))
    assert.matches("is read%-only", support.failure(map.delete, map, key))
    map.writable = true
    assert.equal("permission", support.failure(map.delete, map, key).kind)

    map = program:map(LONG, { writable = true })
    map:set(key, { balance = value.balance * 2, state = "CLOSED" })
    local dumped = support.must { "bpftool", "map", "dump", "id", tostring(map.id) }
    assert.matches('"balance": %-18014398509481986,%s*"state": "CLOSED"', dumped)
    assert.matches("its enum has no OPNE", support.failure(map.set, map, key, { state = "OPNE" }))
    assert.is_true(map:delete(key))
  end)

  it("has global variables by name", function()
    assert.same(
      { 3, 9, 1 },
      { program:map(".bss"):get "runs", program:map(".data"):get "limit", program:map(".rodata"):get "step" }
    )
    local variables = program:map(".bss", { writable = true })
    variables:set("setting", 5)
    assert.same({ [0] = { runs = 3, setting = 5 } }, contents(variables))
    assert.matches("did you mean runs", support.failure(variables.get, variables, "rums").hint)
    local constants = program:map(".rodata", { writable = true })
    assert.matches("it is frozen", support.failure(constants.set, constants, "step", 2).message)
  end)

  it("may be per CPU, or have no BTF", function()
    object:map("by_cpu"):set(5, 6)
    object:map("by_cpu"):set(7, 8)
    local last_cpu = tonumber(support.read("/sys/devices/system/cpu/possible"):match "(%d+)\n")
    local by_cpu = contents(running "by_cpu")
    assert.same(
      { last_cpu + 1, 6, 6, 8 },
      { #by_cpu[5], by_cpu[5][1], by_cpu[5][last_cpu + 1], by_cpu[7][last_cpu + 1] }
    )
    object:map("untyped"):set("a\0\0", bs.integer(2 ^ 63) + 1)
    assert.same({ ["a\0\0"] = bs.integer "0x8000000000000001" }, contents(running "untyped"))
  end)

  it("may hold maps or programs, in some of its slots", function()
    local inner = object:map "a_map_with_a_very_like_twin"
    inner:set(1, 42)
    running("tables", true):set(6, inner.id)
    running("stages", true):set(5, program)
    assert.same({ [6] = inner.id }, contents(running "tables"))
    assert.same({ [0] = 0, 42 }, contents(bs.map(running("tables"):get(6))))
    assert.same({ [5] = program.id }, contents(running "stages"))
  end)

  it("gives each entry once over many batches, while the loop deletes them", function()
    local many, routes, large = object:map "many", object:map "routes", object:map "large"
    for key = 1, 17000 do
      many:set(key, key * 3)
    end
    for key = 1, 16 do
      large:set(key, ("\1"):rep(160000))
      routes:set({ length = 8 + key, address = "10.0.0.0" }, key)
    end
    assert.equal(16, #contents(running "large"))
    assert.equal(16, running("routes"):get { length = 32, address = "10.0.0.9" })
    assert.equal(4, contents(running "routes", route_name)["10.0.0.0/12"])
    for map, expected in pairs { [many] = 3 * 17000 * 17001 / 2, [routes] = 16 * 17 / 2 } do
      local sum = 0
      for key, value in running(map.name):entries() do
        sum = sum + value
        map:delete(key)
      end
      assert.equal(expected, sum)
      assert.is_nil(map:entries()())
    end
  end)

  it("gives all of a trie although the kernel passes over keys now and then #portable", function()
    local routes = object:map "routes"
    for third = 1, 20 do
      routes:set({ length = 24, address = ("10.%d.0.0"):format(third) }, third)
    end
    local code = "local sum = 0 for _, value in bs.map(arg[1]):entries() do sum = sum + value end print(sum)"
    local words = { "-e", code, routes.id, env = support.lacking "steady_trie" }
    assert.equal("210\n", support.must(support.bpfscript(words)))
  end)

  it("leaves a queue and a ring to their owner", function()
    object:map("waiting"):set(nil, 7)
    object:map("waiting"):set(nil, 8)
    local queue, ring = running "waiting", running "a_map_with_a_very_long_ring"
    assert.equal("unsupported", support.failure(queue.entries, queue).kind)
    assert.same({ 7, 7 }, { queue:get(), queue:get() })
    assert.equal("unsupported", support.failure(ring.entries, ring).kind)
    assert.equal("unsupported", support.failure(ring.get, ring).kind)
  end)

  it("does not keep an entry of an LRU map by reading it", function()
    local owned, read = object:map "recent", running "recent"
    -- A new entry waits in a list of its CPU, and cannot be evicted until that CPU has added more.
    support.stay_on_cpu(support.cpus()[1])
    local key = 0
    owned:set(key, 1)
    -- A program that looked it up this often would keep it for ever.
    while read:get(0) and key < 40000 do
      for _ = 1, 512 do
        key = key + 1
        owned:set(key, 1)
      end
      read:entries()
    end
    assert.is_nil(read:get(0))
  end)
end)

describe("a map that its owner keeps changing", function()
  local OWNER = [[
    local object = require("bpfscript").object(arg[1])
    for third = 0, 255 do
      object:map("routes"):set({ length = 24, address = ("10.%d.0.0"):format(third) }, 1)
      object:map("many"):set(third, 1)
    end
    print(object:program("churn").id)
    io.stdout:flush()
    while true do object:run { program = "churn", runs = 20000 } end
  ]]

  it("has each lasting entry once, whole values under a spin lock, and loses no update to a write", function()
    local owner = support.start(support.bpfscript { "-e", OWNER, PATH })
    local churn = bs.program(tonumber(support.eventually(function()
      return owner:stdout():match "(%d+)\n"
    end)))
    local routes, many, locked = churn:map "routes", churn:map "many", churn:map "locked"
    local variables = churn:map(".bss", { writable = true })
    local changes, last = 0, 0
    support.eventually(function()
      local by_prefix, by_key = contents(routes, route_name), contents(many)
      for third = 0, 255 do
        assert(by_prefix[("10.%d.0.0/24"):format(third)] == 1 and by_key[third] == 1, third)
      end
      for round = 1, 20 do
        local one, listed = locked:get(0), contents(locked)[0]
        assert(one.first == one.last and listed.first == listed.last, "a value was torn")
        variables:set("setting", round)
        assert(variables:get "runs" >= listed.last - 1, "an update was undone")
        changes, last = changes + (listed.last ~= last and 1 or 0), listed.last
      end
      return changes >= (support.guest and 2 or 50)
    end)
  end)
end)

describe("a program array whose owner has gone", function()
  -- At real-time priority on one CPU, the kernel's worker runs only while the script sleeps.
  local VISITOR = [[
    for _ = 1, 12 do
      local object = bs.object(...)
      print(object:map("stages").id)
      local _, program = require("bpfscript.core.maps").open_program(object:program("chain_first").id)
      object:close()
      bs.sleep(0.05)
      bs.programs()
      bs.maps()
      bs.sleep(0.05)
      program:close()
    end
  ]]

  -- Without a pause between visits, every one leaks. A guest that stalls during a pause still leaks some.
  it("can be freed after it was listed twice", function()
    if not support.guest then
      return pending "needs a guest, where no other process lists maps"
    end
    local path = support.workload "sampled.bpf.o"
    local ids = support.must { "chrt", "-f", 1, "taskset", "-c", 0, support.binary, "-e", VISITOR, path }
    support.eventually(function()
      local present = bs.lists.set(require("bpfscript.core.maps").ids())
      for id in ids:gmatch "%d+" do
        if not present[tonumber(id)] then
          return true
        end
      end
    end, "an array to be freed")
  end)
end)
