-- The runner must send each spec somewhere, and must be able to fail.
local bs = require "bpfscript"
local files = require "bpfscript.core.files"
local support = require "tests.support"

describe("the runner", function()
  local folder, env
  before_each(function()
    folder = support.folder()
    env = { BPFSCRIPT_TIMES = folder .. "/times" }
  end)

  -- Gives the jobs in their order, each as its place and busted's arguments.
  local function plan(...)
    local jobs = {}
    for number in
      support.must({ "luajit", "tests/runner/plan.lua", env = env, folder, ... }):gmatch "(%d+) [^\n]*"
    do
      jobs[#jobs + 1] = support.read(("%s/%d.job"):format(folder, number)):gsub("\n", " ")
    end
    return jobs
  end

  -- Each job is { place, status, { spec's name, its status }... }. One without `died` finishes.
  local function summary(suite, jobs)
    local lines = {}
    for number, job in ipairs(jobs) do
      local results = {}
      for index = 3, #job do
        local result =
          { file = "x_spec.lua", name = job[index][1], status = job[index][2], message = "why", seconds = 2 }
        results[#results + 1] = bs.json.encode(result) .. "\n"
      end
      if not job.died then
        results[#results + 1] = '{"status":"finished"}\n'
      end
      lines[number] = ("%d %s together\n"):format(number, job[1])
      support.write(
        ("%s/%d.job"):format(folder, number),
        ("%s\n%s\n"):format(job[1], job.file or "x_spec.lua")
      )
      support.write(("%s/%d.status"):format(folder, number), job[2] .. "\n")
      support.write(("%s/%d.json"):format(folder, number), table.concat(results))
    end
    support.write(folder .. "/plan", table.concat(lines))
    return support.run { "luajit", "tests/runner/summary.lua", folder, suite, env = env }
  end

  local function assert_fails(text, result)
    assert.equal(1, result.status)
    assert.matches(text, result.stdout, 1, true)
  end

  local PASSING = { "machine", 0, { "a", "passed" } }

  it("gives each general guest every kernel spec file that it does not leave out, once", function()
    local jobs = plan "test"
    for _, job in ipairs(plan "rest") do
      if not job:find "%-%-tags=long" then
        jobs[#jobs + 1] = job
      end
    end
    local left_out = {}
    for _, place in ipairs(require "tests.runner.places") do
      left_out[place.name] = place.but
    end
    assert.is_nil(left_out["6.1"])
    for _, guest in ipairs { "5.10", "6.1", "6.12", "newest" } do
      local given = bs.lists.map(left_out[guest] or {}, function(path)
        return path:match "[^/]*$"
      end)
      for _, job in ipairs(jobs) do
        if job:match "%S+" == guest then
          for name in job:gmatch "tests/kernel/(%S+)" do
            given[#given + 1] = name
          end
        end
      end
      local all = files.list "tests/kernel"
      table.sort(given)
      table.sort(all)
      assert.same(all, given)
    end
  end)

  it("starts with the file that took longest", function()
    local kept =
      { ["tests/unit/text_spec.lua"] = { a = 20, b = 20 }, ["tests/unit/docs_spec.lua"] = { a = 30 } }
    support.write(env.BPFSCRIPT_TIMES, bs.json.encode { machine = kept })
    local jobs = plan "tests/unit"
    assert.matches("text_spec", jobs[1])
    assert.matches("docs_spec", jobs[2])
  end)

  it("starts with the long specs if only their files' other specs have been timed", function()
    local kept = { ["tests/kernel/failing_spec.lua"] = { short = 1 } }
    support.write(env.BPFSCRIPT_TIMES, bs.json.encode { machine = kept, sanitizers = kept })
    local is_past_long = false
    for _, job in ipairs(plan "rest") do
      local is_long = job:find "%-%-tags=long" ~= nil
      assert.is_false(is_long and is_past_long, job)
      is_past_long = not is_long
    end
    assert.is_true(is_past_long)
  end)

  it("keeps the time of each spec that passed, and of none that is gone", function()
    support.write(env.BPFSCRIPT_TIMES, '{"machine":{"x_spec.lua":{"a":9,"renamed":9}}}')
    assert.equal(0, summary("test", { PASSING }).status)
    assert.same(
      { machine = { ["x_spec.lua"] = { a = 2 } } },
      bs.json.decode(support.read(env.BPFSCRIPT_TIMES))
    )
  end)

  it("fails for a failed spec, a job that died, a bad status and a place that ran nothing", function()
    assert_fails("FAILED [6.1] x_spec.lua: b", summary("test", { PASSING, { "6.1", 1, { "b", "failed" } } }))
    assert_fails(
      "timed out in this",
      summary("test", { PASSING, { "6.1", 124, { "b", "started" }, died = true } })
    )
    assert_fails("ended with status 1", summary("test", { { "sanitizers", 1, { "a", "passed" } } }))
    assert_fails("it ran no spec", summary("test", { PASSING, { "6.1", 0 } }))
  end)

  it("fails make test for a spec that every place skipped", function()
    local skipping = { "machine", 0, { "a", "skipped" } }
    assert_fails("no place ran this spec", summary("test", { skipping }))
    assert.equal(0, summary("test", { skipping, { "6.1", 0, { "a", "passed" } } }).status)
    assert.equal(0, summary("check", { skipping }).status)
    local gone = { "6.1.0-50", 77, died = true, file = "other_spec.lua" }
    assert_fails("no place ran this spec", summary("test", { skipping, gone }))
  end)

  it("shows a kernel that cannot be fetched as a skip, unless none can", function()
    local skipping, gone = { "machine", 0, { "a", "skipped" } }, { "5.10", 77, died = true }
    local result = summary("test", { skipping, gone, { "6.1", 0, { "b", "passed" } } })
    assert.equal(0, result.status)
    assert.matches("SKIPPED [5.10] every spec\n  its kernel cannot be fetched", result.stdout, 1, true)
    assert_fails("no kernel at all", summary("test", { PASSING, gone, { "6.1", 77, died = true } }))
  end)
end)
