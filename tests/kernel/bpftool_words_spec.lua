local bs = require "bpfscript"
local programs = require "tests.support.programs"
local support = require "tests.support"

describe("profile.lua with bpftool's syntax", function()
  local program
  before_each(function()
    program = programs.load("known"):program "large"
  end)

  local function profile(words)
    for _, word in ipairs { "--", programs.driver(program, 1000) } do
      words[#words + 1] = word
    end
    return support.run(support.bpfscript { "profile.lua", unpack(words) })
  end

  it("prints run_cnt, then each metric's raw value with the corrected one beside it", function()
    local result = profile { "id", program.id, "run-time" }
    local raw, corrected =
      result.stdout:match "^\n +1000 run_cnt\n +(%d+) run%-time +corrected (%d+), [%d.]+ per run\n$"
    assert.equal(0, result.status)
    assert.is_true(tonumber(raw) > tonumber(corrected) and tonumber(corrected) > 0)
  end)

  it("takes abbreviations, a duration, a pinned path and flags anywhere #portable", function()
    local path = "/sys/fs/bpf/words_" .. program.id
    support.must { "bpftool", "prog", "pin", "id", program.id, path }
    support.defer(function()
      os.remove(path)
    end)
    local rows = bs.json.decode(profile({ "pin", path, "dur", "600", "run-time", "-j" }).stdout)
    assert.same({ 1, "run-time", 1000 }, { #rows, rows[1].metric, rows[1].run_cnt })
    assert.equal(rows[1].value, rows[1].enabled)
  end)

  it("takes more than four metrics, in bpftool's order, and says why one is not counted", function()
    local words =
      { "-j", "id", program.id, "run-time", "dtlb_misses", "itlb_misses", "llc_misses", "l1d_loads" }
    local rows = bs.json.decode(profile(words).stdout)
    local names = require("bpfscript.util.lists").map(rows, function(row)
      assert.is_true((row.value == nil) ~= (row.reason == nil), row.metric)
      return row.metric
    end)
    assert.same({ "l1d_loads", "llc_misses", "itlb_misses", "dtlb_misses", "run-time" }, names)
  end)

  it("names the word that is wrong #portable", function()
    for complaint, words in pairs {
      ["expected id, name, tag or pinned"] = { "prog", "1", "cycles" },
      ["'x' is not a program's id"] = { "id", "x", "cycles" },
      ["'soon' is not a duration"] = { "id", program.id, "duration", "soon", "cycles" },
      ["at least one metric"] = { "id", program.id },
      ["did you mean llc_misses"] = { "id", program.id, "llc_mises" },
      ["--by is for --prog"] = { "id", program.id, "cycles", "--by", "line" },
    } do
      local result = profile(words)
      assert.equal(2, result.status)
      assert.matches(complaint, result.stderr, 1, true)
    end
  end)
end)

describe("bpftool's ratios #portable", function()
  it("are taken of the raw figures, and again of the corrected ones", function()
    local request = require("bpfscript.tools.profile.bpftool_words").parse {
      "id",
      "1",
      "llc_misses",
      "instructions",
      "cycles",
    }
    local rows = {}
    for index, figures in ipairs { { 8000, 2000 }, { 4000, 3000 }, { 8, 3 } } do
      local row = { raw = figures[1], value = figures[2], per_run = figures[2] / 10, runs = 10 }
      row.enabled, row.running = 100, index == 3 and 50 or 100
      rows[index] = { metric = request.metrics[index], row = row }
    end
    local shown = require("bpfscript.tools.profile.bpftool_report").text(rows)
    assert.matches("8000 cycles +# +800.00 cycles per run +corrected 2000, 200.00 per run\n", shown)
    assert.matches(
      "4000 instructions +# +0.50 insns per cycle +corrected 3000, 300.00 per run, 1.50 insns",
      shown
    )
    assert.matches(
      " 4 llc_misses +# +2000.00 LLC misses per million insns +%(50.00%%%) +corrected 3, ",
      shown
    )
  end)
end)
