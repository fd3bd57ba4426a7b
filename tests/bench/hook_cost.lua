-- How far a program's body and hook together lie from the slowdown that a workload measures for itself.
local bench = require "tests.bench.support"
local bs = require "bpfscript"
local hooks = require "tests.support.hooks"
local support = require "tests.support"

local TURNS, ROUNDS = 21, 50

-- A process tries each kind of hook only once, so each figure comes from a new one.
local function reported(programs, work)
  local ids = table.concat(
    bs.lists.map(programs, function(program)
      return program.id
    end),
    ","
  )
  local output = support.folder() .. "/rows"
  support.must(support.bpfscript {
    "stat.lua",
    "--prog",
    ids,
    "-e",
    "run-time",
    "-j",
    "-o",
    output,
    hooks.workload,
    work,
    ROUNDS,
  })
  local sum = 0
  for _, row in ipairs(support.json_lines(support.read(output))) do
    sum = sum + row["per-run"] + (row["hook-per-run"] or 0)
  end
  return sum
end

for _, name in ipairs(bs.lists.sorted_keys(hooks.CASES)) do
  local case = hooks.CASES[name]
  if hooks.can_attach(case) then
    -- A virtual machine's speed changes by more than a tracepoint costs, so both sides are medians of the same turns.
    local slowdowns, figures = {}, {}
    for turn = 1, TURNS do
      local bare = hooks.hit(case.work, ROUNDS)
      local programs, session = hooks.attach_case(case)
      slowdowns[turn] = hooks.hit(case.work, ROUNDS) - bare
      figures[turn] = reported(programs, case.work)
      session:close()
    end
    local slowdown = bench.median(slowdowns)
    bench.limit {
      {
        work = ("Error in body and hook, against a slowdown of %d ns: %s"):format(slowdown, name),
        unit = "%",
        target = 25,
        ceiling = not case.at and 50 or nil,
      },
      rounds = 1,
      measure = function()
        return 100 * math.abs(bench.median(figures) / slowdown - 1)
      end,
    }
  end
end
