local builder = require "bpfscript.profile.builder"
local example_profiles = require "tests.support.example_profiles"
local support = require "tests.support"

local function of(...)
  local profile = builder.new()
  for _, names in ipairs { ... } do
    profile:add { stack = example_profiles.stack(names), total = 1e9 }
  end
  return profile:finish()
end

local function listed(rows)
  local words = {}
  for index, row in ipairs(rows) do
    words[index] = ("%s=%g"):format(row.key, row.total / 1e9)
  end
  return table.concat(words, " ")
end

describe("profile:filter", function()
  it("wants every condition, and one value of each", function()
    local server = example_profiles.server()
    assert.equal(9e9, server:filter({ state = { "running", "blocked" } }).total)
    assert.equal(2e9, server:filter({ state = "running", frame = "^parse$" }).total)
    assert.equal(1e9, server:filter({ prog = "filter", comm = "server" }).total)
    assert.equal(0, server:filter({ prog = "filter", comm = "logger" }).total)
  end)

  it("finds text that is no valid pattern", function()
    assert.equal(1e9, of("operator[](int", "lots"):filter({ frame = "[](" }).total)
    assert.equal(1e9, of("[lost]", "lots"):filter({ frame = "[lost]" }).total)
  end)

  it("takes a cgroup with those below it", function()
    local profile = builder.new()
    for total, cgroup in ipairs { "/a", "/a/b", "/ab" } do
      profile:add { stack = {}, total = total, cgroup = cgroup }
    end
    assert.equal(3, profile:finish():filter({ cgroup = "/sys/fs/cgroup/a/" }).total)
  end)

  it("names a wrong key at the caller's line", function()
    assert.matches("unknown option 'com'.*comm", support.failure(of("a").filter, of "a", { com = "x" }))
  end)
end)

describe("profile:map", function()
  it("drops, folds and renames", function()
    local profile = of("main;ssl_a;ssl_b;read", "main;ssl_c;read", "main;gc;mark;walk")
    assert.equal("main;read=2 main;gc;mark;walk=1", listed(profile:map({ drop = "^ssl" }):group "stack"))
    local mapped = profile:map { rename = { ["^ssl_"] = "ssl" }, fold = "gc" }
    assert.equal("main;ssl;read=2 main;gc=1", listed(mapped:group "stack"))
  end)

  it("keeps true recursion", function()
    local mapped = of("a;f;f;g"):map(function(frame)
      return frame.name ~= "a"
    end)
    assert.equal("f;f;g=1", listed(mapped:group "stack"))
  end)

  it("refuses a result that is no frame", function()
    local failure = support.failure(of("a").map, of "a", function()
      return 5
    end)
    assert.matches("the function's result: expected", failure)
  end)
end)

describe("callers and callees", function()
  local profile = of("main;a;read", "main;b;read;k:copy", "main;b;pthread_join", "read")

  it("take a function's own name before a pattern", function()
    assert.equal("[root]=1 a=1 b=1", listed(profile:callers "read"))
    assert.equal("b=2 [root]=1 a=1", listed(profile:callers "rea"))
    assert.equal("[self]=2 copy=1", listed(profile:callees "read"))
  end)

  it("print as a tree", function()
    local expected = {
      "  TIME  SHARE  CALLEE",
      "2.00 s  50.0%  b",
      "1.00 s  25.0%    pthread_join",
      "1.00 s  25.0%    read",
      "1.00 s  25.0%      copy",
      "1.00 s  25.0%  a",
      "1.00 s  25.0%    read",
    }
    assert.equal(table.concat(expected, "\n"), tostring(profile:callees "main"))
  end)

  it("print small branches as one line, and stop in a stack of any depth", function()
    assert.matches("199 ms +99.5%%  %[199 more%]$", tostring(example_profiles.large(200):callers()))
    assert.is_true(#tostring(of(("f;"):rep(1e5)):callers()) < 1e7)
  end)
end)

describe("profile:merge", function()
  it("refuses different units", function()
    local events = builder.new():finish { unit = "events", event = "cycles" }
    local failure = support.failure(events.merge, of "a", events)
    assert.equal("cannot merge a profile in nanoseconds with one in events (cycles)", failure.message)
  end)
end)
