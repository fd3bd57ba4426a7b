-- Go's own tables, with Debian's Go and conda-forge's newest.
local bs = require "bpfscript"
local conda = require "tests.support.conda"
local point_sites = require "tests.support.point_sites"
local source_lines = require "tests.support.source_lines"
local stacks = require "tests.support.stacks"
local support = require "tests.support"

local SOURCE = source_lines.fixture "inlining.go"
local WITH_C = source_lines.fixture "inlining_cgo.go"
local HOT = "main.main@main main.hot@hot main.step*@step main.mix*@mix"
local ROOT = "runtime.goexit;runtime.main;main.main"
local STRIPPED = "-ldflags=-s -w"

local function build(go, ...)
  local path = support.folder() .. "/app"
  local command = bs.lists.extend({ go, "build", "-o", path }, { ... })
  command[#command + 1], command.env = SOURCE, { CC = "gcc", CGO_ENABLED = "1" }
  support.must(command)
  return path
end

local function assert_hot(path)
  local profile = stacks.record { path, "spin" }
  assert.equal(HOT, source_lines.heaviest(profile, SOURCE, "main.mix"))
  assert.same({ ROOT }, stacks.callers(profile, "main.hot"))
  assert.not_matches("built by a Go", table.concat(profile.notes))
end

-- Compares each frame of the program with what Go itself says of that address in the unstripped twin.
local function assert_like_twin(go, profile, twin)
  local frames, addresses = {}, {}
  for sample in profile:samples() do
    for _, frame in ipairs(sample.stack) do
      if frame.mapping and frame.mapping.path:find "/app$" then
        local known = frames[frame.address] or {}
        frames[frame.address], known[frame.inlined and "inner" or "outer"] = known, frame
      end
    end
  end
  for address in pairs(frames) do
    addresses[#addresses + 1] = address
  end
  assert.is_true(#addresses > 10)
  local script = 'go=$0 twin=$1; shift; printf "%s\\n" "$@" | "$go" tool addr2line "$twin"'
  local command = bs.lists.extend({ "sh", "-c", script, go, twin }, addresses)
  local answers = support.must(command):gmatch "(.-)\n(.-)\n"
  for _, address in ipairs(addresses) do
    local name, position = answers()
    local outer, inner = frames[address].outer, frames[address].inner or frames[address].outer
    assert.equal(name, outer.name)
    assert.equal(position, ("%s:%d"):format(inner.file, inner.line))
  end
end

local function specs(find_go)
  it("has the same names, lines and inlined calls with and without symbols", function()
    local go = find_go(pending)
    local twin, stripped = build(go), build(go, STRIPPED)
    assert_hot(twin)
    assert_hot(stripped)
    local profile = stacks.record { stripped, "churn" }
    assert_like_twin(go, profile, twin)
    -- The collector and the scheduler run on stacks of their own.
    assert.is_true(profile:filter({ frame = "[truncated]" }).total < 0.1 * profile.total)
  end)

  it("shows where a thread waits", function()
    local command = stacks.start_asleep { build(find_go(pending), STRIPPED), "hang" }
    local waits = support.eventually(function()
      local waits = stacks.waits_of(command):filter { frame = "syscall.Nanosleep" }
      return waits.total > 0 and waits
    end, "the nap")
    assert.equal(
      "main.main@main main.hang@hang main.nap*@nap",
      source_lines.heaviest(waits, SOURCE, "main.hang")
    )
  end)

  it("has the same probe points without symbols", function()
    local go = find_go(pending)
    local function offsets(path)
      local point = point_sites.one(("uprobe:%s:main.churn"):format(path))
      return { point.begins[1].offset, point.begins[1].goroutine, #point.ends, point.ends[1].offset }
    end
    assert.same(offsets(build(go)), offsets(build(go, STRIPPED)))
  end)

  for name, flags in pairs {
    ["position-independent"] = { "-buildmode=pie", STRIPPED },
    ["linked by lld"] = { "-buildmode=pie", STRIPPED .. " -linkmode=external -extldflags=-fuse-ld=lld" },
  } do
    it(("is read when it is %s #long"):format(name), function()
      assert_hot(build(find_go(pending), unpack(flags)))
    end)
  end

  it("keeps the callers of C code #long", function()
    local go = find_go(pending)
    assert_hot(build(go, "-buildmode=pie", STRIPPED, WITH_C))
    local profile = stacks.record { build(go, "-buildmode=pie", WITH_C), "c" }
    local callers = stacks.callers(profile, "spin_in_c")
    assert.matches("^" .. ROOT .. ";main.callC;.*runtime.asmcgocall", callers[#callers])
    assert.equal(WITH_C, stacks.frame(profile, "^spin_in_c$").file)
  end)
end

describe("a program of Debian's Go", function()
  specs(function()
    return "go"
  end)

  it("gets native frames and a note if its tables are of an unknown version", function()
    local path = build "go"
    -- Go checks its own tables, so only our way to them can be spoiled.
    support.write(path, (support.read(path):gsub("%.gopclntab%z", ".gofuture_\0")))
    local profile = stacks.record { path, "spin" }
    assert.matches("main.main;main.hot", stacks.all(profile), 1, true)
    assert.matches("app was built by a Go whose tables are not known", table.concat(profile.notes))
  end)
end)

describe("a program of the newest Go #long", function()
  specs(function(skip)
    return conda.program("go-nocgo", "go", skip)
  end)
end)
