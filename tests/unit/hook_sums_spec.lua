local counts = require "bpfscript.counts"

local function of_program(id, runs, hook)
  local row =
    { event = "run-time", status = "counted", enabled = 10, running = 10, method = "stats", lost = 0 }
  row.program, row.runs, row.value, row.raw = { id = id, name = "p" }, runs, runs * 10, runs * 10
  row.per_run, row.raw_per_run = 10, 10
  for field, value in pairs(hook or {}) do
    row[field] = value
  end
  return row
end

local function result(...)
  return counts.new { rows = { ... }, seconds = 1, method = "stats" }
end

local function hook_of(sum)
  local row = sum.rows[1]
  return { row.hook_per_run, row.hook_per_run_max, row.hook_reason }
end

local UNKNOWN = { hook_reason = "why" }

describe("the cost of hooks in a sum", function()
  it("is the mean over the runs of all intervals", function()
    local sum = result(of_program(1, 1, { hook_per_run = 100 }))
      + result(of_program(1, 0))
      + result(of_program(1, 3, { hook_per_run = 200, hook_per_run_max = 600 }))
    assert.same({ 175, 475 }, hook_of(sum))
  end)

  it("covers the intervals in which it was not known", function()
    local known, unknown = result(of_program(1, 1, { hook_per_run = 100 })), result(of_program(1, 3, UNKNOWN))
    assert.same({ 100 }, hook_of(known + unknown))
    assert.same({ 100 }, hook_of(unknown + known))
    assert.same({ nil, nil, "why" }, hook_of(unknown + result(of_program(1, 0))))
  end)

  it("is spread over the runs of programs that have none", function()
    local sum = result(of_program(1, 1, { hook_per_run = 100 }), of_program(2, 3)):sum_programs()
    assert.same({ 25 }, hook_of(sum))
  end)

  it("is not known if that of one program is not", function()
    local sum = result(of_program(1, 1, { hook_per_run = 100 }), of_program(2, 3, UNKNOWN)):sum_programs()
    assert.same({ nil, nil, "why" }, hook_of(sum))
    assert.matches("hook not known", tostring(sum))
  end)
end)
