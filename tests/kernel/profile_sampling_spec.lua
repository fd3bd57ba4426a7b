local programs = require "tests.support.programs"
local sampled = require "tests.support.sampled"
local support = require "tests.support"

local function profile(words)
  return support.run(support.bpfscript { "profile.lua", unpack(words) })
end

-- Samples so many seconds of a program's runs.
local function sample(name, seconds, flags)
  local program = sampled.load()(name)
  local words = { "--prog", program.id, "-F", support.guest and 1000 or 10000, unpack(flags) }
  for _, word in ipairs { "--", programs.driver(program, sampled.runs_in(program, seconds)) } do
    words[#words + 1] = word
  end
  local result = profile(words)
  assert.equal(0, result.status, result.stderr)
  return result
end

describe("profile.lua --prog", function()
  it("gives an object for each key, largest first, and notes apart #portable", function()
    local rows = support.json_lines(sample("chain_first", 1, { "--by", "prog", "-j" }).stdout)
    assert.same(
      { "chain_second", "chain_third", "chain_first" },
      { rows[1].prog, rows[2].prog, rows[3].prog }
    )
    assert.near(1, rows[1].share + rows[2].share + rows[3].share, 1e-9)
    assert.near(rows[1].share, rows[1].total / (rows[1].total + rows[2].total + rows[3].total), 1e-9)
    assert.is_true(rows[1].samples > rows[2].samples)
  end)

  it("opens with programs, then lines, then helpers #portable", function()
    local shown = sample("calls_helper", 0.3, {}).stdout
    assert.matches("^[%d,]+ samples of .*PROG\n.*calls_helper\n.*LINE\n[^\n]*/%* update.*HELPER\n", shown)
  end)

  it("prints the source with shares in the margin, and machine code only when asked", function()
    local source = sample("one_hot_line", 0.3, { "--annotate" }).stdout
    assert.matches("\n %d%d%.%d%% +" .. sampled.line("hot"):match "%d+$" .. " +SPIN", source)
    assert.not_matches("call cool_part", source)
    assert.matches("call cool_part", sample("one_hot_line", 0.3, { "--asm" }).stdout)
  end)

  it("saves the samples where the file's ending names a format #portable", function()
    local path = support.folder() .. "/hot.pb.gz"
    assert.matches("samples of", sample("chain_first", 0.3, { "-o", path }).stdout)
    assert.equal("chain_second", require("bpfscript").load(path):group("prog")[1].key)
    assert.equal(2, profile({ "--prog", "all", "-j", "-o", path }).status)
  end)

  it("says when the samples are too few #portable", function()
    -- So short a run can get no sample at all, which has a note of its own.
    local notes = support.eventually(function()
      local said = sample("one_hot_line", 0.015, {}).stderr
      return not said:find "no sample fell" and said
    end, "a sample")
    assert.matches("note: too few samples %(%d+%)", notes)
  end)

  it("reports at Ctrl-C, and passes on a command's status #portable", function()
    local program = sampled.load() "one_hot_line"
    local command = support.start(support.bpfscript { "profile.lua", "--prog", program.id })
    support.eventually(function()
      return command:stderr():find "until Ctrl%-C"
    end)
    local result = command:finish(2)
    assert.equal(0, result.status)
    assert.matches("^0 samples", result.stdout)
    assert.equal(3, profile({ "--prog", program.id, "--", "sh", "-c", "exit 3" }).status)
  end)

  it("explains wrong flags #portable", function()
    assert.matches("^With %-%-prog it samples; with bpftool's syntax it counts", profile({ "--help" }).stdout)
    for complaint, words in pairs {
      ["--prog"] = {},
      ["must be one of"] = { "--prog", "all", "--by", "lines" },
      ["cannot be combined"] = { "--prog", "all", "--asm", "-j" },
      ["not a whole number"] = { "--prog", "all", "-F", "0" },
    } do
      local result = profile(words)
      assert.equal(2, result.status)
      assert.matches(complaint, result.stderr, 1, true)
    end
  end)
end)
