local bs = require "bpfscript"
local example_profiles = require "tests.support.example_profiles"
local support = require "tests.support"

describe("the text of a flame graph", function()
  local function filters(value)
    local found = {}
    for line in value:render("svg"):gsub("&quot;", '"'):gmatch ">([^<>]*iltered by [^<]*)<" do
      found[#found + 1] = line
    end
    return found
  end

  it("names each filter, also after saving and merging", function()
    local server, path = example_profiles.server(), support.folder() .. "/part.pb.gz"
    assert.same({}, filters(server:filter {}))
    server:filter({ state = "running", comm = { "server", "logger" } }):filter(tostring):save(path)
    local expected = {
      'Filtered by keeping only threads named "server", "logger"; '
        .. 'keeping only time in the state "running"; a Lua function',
    }
    assert.same(expected, filters(bs.load { path, path }))
  end)

  it("says in words what a filter left out", function()
    local server = example_profiles.server()
    local idle = "leaving out the waits of idle threads"
    local frames = 'leaving out stacks with a frame that matches "%d"'
    assert.same(
      { ("Filtered by keeping only the process 7; %s; %s"):format(frames, idle) },
      filters(server:filter { pid = 7, exclude = { idle = true, frame = "%d" } })
    )
    assert.same({ "Filtered by " .. idle }, filters(server:filter { idle = false, exclude = {} }))
  end)

  it("says which side of a difference was filtered", function()
    local server, only = example_profiles.server(), { comm = "server" }
    assert.same(
      { 'Filtered by keeping only threads named "server"' },
      filters(server:diff(server):filter(only))
    )
    assert.same(
      { 'Before, filtered by keeping only threads named "server"' },
      filters(server:diff(server:filter(only)))
    )
  end)

  local function one(sample)
    sample.stack, sample.total = sample.stack or { "main" }, 1e9
    return bs.profile({ sample }, { unit = "ns" })
  end

  it("has the wakers and causes of a difference if both sides have them, or one never waited", function()
    local waker = { comm = "cc1", stack = {} }
    local after = one { state = "sleeping", waker = waker, cause = "timer" }
    for _, before in ipairs { after, one { state = "running" } } do
      assert.matches("woken by cc1.*timer", after:diff(before):render "svg")
    end
    local without_causes = after:diff(one { state = "sleeping", waker = waker }):render "svg"
    assert.matches("[sleeping, woken by cc1] (1.00 s → 1.00 s, 0.0%)", without_causes, 1, true)
    assert.not_matches("timer", without_causes)
  end)

  it("matches the causes of a recording with wakers and one without", function()
    local waker = { comm = "producer", stack = {} }
    local after = one { state = "sleeping", waker = waker, cause = "futex jobs, woken by producer/12" }
    local diff = after:diff(one { state = "sleeping", cause = "futex jobs" })
    assert.matches("futex jobs (1.00 s → 1.00 s, 0.0%)", diff:render "svg", 1, true)
    assert.same({ 1, "futex jobs" }, { #diff:group "cause", diff:group("cause")[1].key })
  end)

  it("calls no source line new because the other recording has none", function()
    local function at(line)
      return one { stack = { { name = "main", kind = "user", file = line and "a.c", line = line } } }
    end
    assert.matches("a.c:2", at(2):diff(at(1)):render "html", 1, true)
    assert.not_matches("a.c:2", at(2):diff(at(nil)):render "html", 1, true)
  end)
end)
