-- How samples divide a program's runs and time among payers, and how the rows of payers add up.
local bs = require "bpfscript"
local counts = require "bpfscript.counts"
local lists = require "bpfscript.util.lists"
local payer_shares = require "bpfscript.measure.programs.payer_shares"
local payers = require "bpfscript.measure.programs.payers"
local support = require "tests.support"

local CLOCK, FAULTS = { name = "run-time" }, { name = "page-faults" }
local PROGRAM = { id = 7, name = "lb" }
function PROGRAM.label()
  return "lb"
end

-- 1,000 runs that took 1 s, which calls for `expected` samples.
local function divide(who, expected, samples)
  local subject, groups = { program = PROGRAM }, {}
  for group, count in pairs(samples) do
    local faults = { raw = 1000 - count, samples = 1000 - count }
    groups[group] =
      { time = { raw = count * 250, samples = count }, events = { [FAULTS] = faults }, names = {} }
  end
  local events = {
    [CLOCK] = { eligible = 1000, measured = 1000, raw = 1e9, overhead = 0 },
    [FAULTS] = { eligible = 1000, measured = 1000, raw = 1000, overhead = 0, samples = 1000 },
  }
  local counted = {
    groups = { all = { runs = 1000, lost = 0, events = events } },
    shares = { expected = expected, least_expected = expected, groups = groups },
  }
  who.keys_groups = true
  local divided = payer_shares.divide(who, { subject }, { subjects = { [subject] = counted } })
  return divided.subjects[subject], divided.losses
end

describe("the shares of payers", function()
  it("divide runs and time, and leave each its own samples of other events", function()
    local groups = divide({ split = "comm" }, 1200, { a = 750, b = 250 }).groups
    assert.same({ "a", "b" }, lists.sorted_keys(groups))
    assert.same(
      { 750, 0.75e9, 250 },
      { groups.a.runs, groups.a.events[CLOCK].raw, groups.a.events[FAULTS].raw }
    )
  end)

  it("do not give threads the time that samples cannot see", function()
    local divided, record = divide({ split = "comm" }, 4000, { a = 750, b = 250 })
    assert.same({ 187.5, 750 }, { divided.groups.a.runs, divided.groups[payers.UNKNOWN].runs })
    assert.matches("no sample shows who pays for some time of lb", record.notes[2])
    assert.equal(1000, divide({ split = "comm" }, 0.1, {}).groups[payers.UNKNOWN].runs)
  end)

  it("give targets their part, and a gap if some time is nobody's", function()
    local samples = { [payers.TARGETS] = 250, [payers.OTHERS] = 750 }
    local divided = divide({ has_targets = true }, 1000, samples)
    assert.same({ payers.TARGETS }, lists.sorted_keys(divided.groups))
    assert.same({ 250 }, { divided.groups[payers.TARGETS].runs, divided.gap })
    assert.is_true(divide({ has_targets = true }, 4000, samples).gap)
  end)
end)

describe("the rows of payers", function()
  local function result(...)
    local rows = lists.map({ ... }, function(row)
      row.event, row.program, row.runs, row.lost = "run-time", PROGRAM, row.value, 0
      row.status, row.enabled, row.running = "counted", 1, 1
      return row
    end)
    return counts.new { rows = rows, seconds = 1, method = "probe" }
  end

  it(
    "add up over intervals, with new shares, and keep a thread apart from the interrupt it is named after",
    function()
      local sum = result { value = 0 }
        + result({ key = "[softirq]", value = 10 }, { key = "[softirq]", comm = "[softirq]", value = 30 })
        + result { key = "[softirq]", value = 80 }
      local rows = lists.map(sum:ranked().rows, function(row)
        return { row.value, row.share, row.comm }
      end)
      assert.same({ { 90, 0.75 }, { 30, 0.25, "[softirq]" } }, rows)
    end
  )

  it("keep the method of an estimate when exact ones are added", function()
    local sampled = result { key = "a", value = 1, method = "sample", estimate = true }
    local row = (sampled + result { key = "a", value = 1, method = "probe" }).rows[1]
    assert.same({ "sample", true }, { row.method, row.estimate })
  end)

  it("are skipped by a comparison if only one side has them, unless none is in both", function()
    local function file(...)
      local lines = lists.map({ ... }, function(key)
        local row = { ["counter-value"] = "9", unit = "ns", event = "run-time", prog = "lb", key = key }
        row.runs, row["per-run"] = 1, 9
        return bs.json.encode(row) .. "\n"
      end)
      return support.write(support.folder() .. "/rows", table.concat(lines))
    end
    local verdicts = lists.map(bs.compare(file("a", "b"), file("a", "c")).rows, function(row)
      return row.verdict
    end)
    assert.same({ "same", "skipped", "skipped" }, verdicts)
    assert.equal("error", bs.compare(file "b", file "c").verdict)
  end)
end)
