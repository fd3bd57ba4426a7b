local bs = require "bpfscript"
local model = require "bpfscript.profile.model"
local random_profiles = require "tests.support.random_profiles"
local support = require "tests.support"

local SEEDS = 25

-- Each check gets two profiles, and must leave both as they were.
local function holds(name, check)
  it(name, function()
    for seed = 1, SEEDS do
      local a, b = random_profiles.make(seed), random_profiles.make(-seed)
      local before = a:render "pprof" .. b:render "pprof"
      local ok, failure = pcall(check, a, b)
      assert(ok, ("seed %d: %s"):format(seed, type(failure) == "table" and failure.message or failure))
      assert(before == a:render "pprof" .. b:render "pprof", "seed " .. seed .. " was changed")
    end
  end)
end

local function sum(rows, field)
  local total = 0
  for _, row in ipairs(rows) do
    total = total + row[field or "total"]
  end
  return total
end

local function totals(profile, by)
  local found = {}
  for _, group in ipairs(profile:group(by)) do
    found[group.key] = group.total
  end
  return found
end

local function having(profile, name)
  return profile:filter(function(sample)
    for _, frame in ipairs(sample.stack) do
      if frame.name == name then
        return true
      end
    end
  end)
end

local function through(profile, name, options)
  local path = support.folder() .. "/" .. name
  profile:save(path)
  return bs.load(path, options)
end

describe("the total of any profile", function()
  holds("is shared out by every key", function(a)
    for by in ("comm pid tid cgroup state activity waker stack prog func line"):gmatch "%S+" do
      local groups = a:group(by)
      assert.equal(a.total, sum(groups))
      assert.equal(a.count, sum(groups, "samples"))
      assert.near(1, sum(groups, "share"), 1e-9)
    end
  end)

  holds("is the sum of the frames' own time, and a frame's total counts recursion once", function(a)
    assert.equal(a.total, sum(a:group "frame", "self"))
    assert.equal(having(a, "read").total, totals(a, "frame").read or 0)
  end)

  holds("is ranked by top as by group", function(a)
    for _, count in ipairs { 0, 1, 3, 100 } do
      assert.equal(tostring(a:group("stack"):top(count)), tostring(a:top(count)))
    end
  end)

  holds("is split by a filter and its opposite", function(a)
    local blocked = a:filter { state = "blocked" }
    local rest = a:filter(function(sample)
      return sample.state ~= "sleeping" and sample.state ~= "uninterruptible"
    end)
    assert.equal(a.total, blocked.total + rest.total)
    assert.same(totals(a, "stack"), totals(blocked:merge(rest), "stack"))
  end)

  holds("is that of the long waits in a span of time", function(a)
    assert.equal(sum(a:timeline()), a:filter({ from = 0 }).total)
  end)

  holds("stays through every kind of map", function(a)
    for _, how in ipairs {
      { drop = { "read", "main" } },
      { fold = "run" },
      { rename = { ["^r"] = "r" } },
      function() end,
      function(frame)
        frame.name = frame.kind
        return frame
      end,
    } do
      local mapped = a:map(how)
      assert.same({ a.total, a.count, #a:timeline() }, { mapped.total, mapped.count, #mapped:timeline() })
      assert.same(totals(a, "tid"), totals(mapped, "tid"))
    end
    assert.same(support.all(a:samples()), support.all(a:map({}):samples()))
  end)

  holds("adds up in a merge, in either order", function(a, b)
    assert.equal(a.total + b.total, a:merge(b).total)
    assert.equal(a.lost.ring + b.lost.ring, a:merge(b).lost.ring)
    assert.same(totals(a:merge(b), "stack"), totals(b:merge(a), "stack"))
  end)

  holds("is on its side of a difference, for each second", function(a, b)
    local diff = a:diff(b)
    assert.near(a.total / a.window.length * 1e9, sum(diff:group "stack", "after"), 1e-3)
    assert.near(b.total / b.window.length * 1e9, sum(diff:group "stack", "before"), 1e-3)
    assert.near(diff.total.change, sum(diff:group "comm", "change"), 1e-3)
    assert.equal(0, a:merge(a):diff(a).total.change)
  end)

  holds("is in each level of the trees of callers and callees", function(a)
    local function check(level, total)
      assert.equal(total, sum(level))
      for _, call in ipairs(level) do
        check(call.children, (call.key == "[root]" or call.key == "[self]") and 0 or call.total)
      end
    end
    for _, tree in ipairs { a.callers, a.callees } do
      check(tree(a), a.total)
      check(tree(a, "read"), having(a, "read").total)
    end
  end)

  holds("comes back from a recording with every field", function(a)
    local loaded = through(a, "a.pb.gz")
    assert.equal(model.VERSION, loaded.version)
    assert.same(support.all(a:samples()), support.all(loaded:samples()))
    loaded.version, loaded.tables = nil, a.tables
    assert.same(a, loaded)
  end)

  holds("comes back from folded stacks", function(a)
    local loaded = through(a, "a.folded", { unit = "ns" })
    assert.equal(a.total, loaded.total)
    assert.same(totals(loaded, "stack"), totals(through(loaded, "b.folded"), "stack"))
  end)
end)
