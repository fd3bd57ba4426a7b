-- bs.bench: the cost of a run of each program in one or two object files, or of loaded programs.

local bs = require "bpfscript"
local bench_result = require "bpfscript.tools.bench.bench_result"
local program_choice = require "bpfscript.tools.bench.program_choice"

local bench = {}

-- Most of the time goes to the system calls around the program, so few samples land in it.
local SAMPLES_PER_SECOND, ENOUGH_SAMPLES, MOST_SECONDS_SAMPLED = 10000, 1500, 5

-- One load's figure can be a fifth off, by where its code lands. So there are several, unless each takes long.
local ENOUGH_LOADS, SLOW_LOAD_SECONDS = 5, 0.5

-- A verdict on a few percent needs many more, as far as they fit in so many seconds of loading. One that is
-- still open then gets up to so many times as long.
local LOADS_TO_JUDGE, MOST_SECONDS_LOADING, MOST_EXTENSION = 100, 10, 5

-- A shared processor changes its speed from one millisecond to the next, so two programs take short turns.
local MOST_RUNS_IN_TURNS = 100

---@class bs.BenchOptions
---@field program? bs.Selector  in files, names or globs
---@field live? boolean  loaded programs may run on their live maps
---@field data? string|string[]  a packet, or several
---@field context? string|table
---@field globals? table<string, any>
---@field setup? fun(object: bs.Object)  called after each load
---@field duration? bs.Duration  for each program
---@field runs? integer  for each program, in place of `duration`
---@field loads? integer  at least
---@field annotate? boolean
---@field fail_above? number|string
---@field floor? number|string
---@field event? string|string[]

local OPTIONS = {
  program = "integer|string|table",
  live = "boolean",
  data = "bytes|table",
  context = "bytes|table",
  globals = "table",
  setup = "function",
  duration = "number|string",
  runs = "integer",
  loads = "integer",
  annotate = "boolean",
  fail_above = "number|string",
  floor = "number|string",
  event = "string|table",
}

---@class bs.BenchPlan
---@field paths string[]
---@field options bs.BenchOptions
---@field loads integer
---@field seconds number  for each program, over all loads
---@field runs number  likewise
---@field groups bs.BenchSubject[][]  programs that run in turns: one, or one of each object
---@field types string[][]  to load, for each object
---@field notes string[]

---Ctrl-C is noticed only in a wait.
---@return boolean
local function goes_on()
  return not bs.interrupted() and bs.sleep(0)
end

---@param plan bs.BenchPlan
---@param group bs.BenchSubject[]
---@param loaded bs.Object[]  none for a program that was loaded already
local function measure_in_turns(plan, group, loaded)
  local fewest, runs = math.huge, math.ceil(plan.runs / plan.loads)
  for _, each in ipairs(group) do
    each:prepare(loaded[each.side], plan.options, group[2] and math.min(runs, MOST_RUNS_IN_TURNS) or runs)
    fewest = math.min(fewest, each.round)
  end
  local deadline, rounds = bs.now() + plan.seconds / plan.loads * #group, 0
  repeat
    for turn = 1, #group do
      group[rounds % 2 == 0 and turn or #group + 1 - turn]:measure_round()
    end
    rounds = rounds + 1
  until not goes_on() or bs.now() >= deadline or rounds * fewest >= runs
end

---Sampling slows the runs, so it comes after they were timed.
---@param each bs.BenchSubject
local function annotate(each)
  local options = { program = each.runner.id, keep_code = true, frequency = SAMPLES_PER_SECOND }
  local profile = bs.with(bs.oncpu(options), function(session)
    session:start()
    local started, next_look = bs.now(), 0
    while goes_on() and bs.now() < started + MOST_SECONDS_SAMPLED do
      each.runner:run(each.round)
      if bs.now() > next_look then
        if session:read().count >= ENOUGH_SAMPLES then
          break
        end
        next_look = bs.now() + 0.25
      end
    end
    return session:stop():read()
  end)
  each.profile, each.annotation = profile, bs.annotate(profile)
end

---@param plan bs.BenchPlan
---@param group bs.BenchSubject[]
---@param loaded bs.Object[]
---@param number integer  of the load
local function measure(plan, group, loaded, number)
  measure_in_turns(plan, group, loaded)
  for _, each in ipairs(group) do
    if plan.options.annotate and number == plan.loads and goes_on() then
      annotate(each)
    end
  end
end

---Where code and maps land in memory moves the cost a little, so noise shows only across loads.
---@param plan bs.BenchPlan
---@param number integer
local function measure_new_load(plan, number)
  local loaded, opened = {}, {}
  local resources = {
    close = function()
      for _, resource in ipairs(opened) do
        resource:close()
      end
    end,
  }
  local function load_and_act()
    local started = bs.now()
    for turn = 1, #plan.paths do
      local side = number % 2 == 1 and turn or #plan.paths + 1 - turn
      loaded[side] = bs.object(plan.paths[side], { types = plan.types[side], globals = plan.options.globals })
      table.insert(opened, loaded[side])
      if plan.options.setup then
        plan.options.setup(loaded[side])
      end
    end
    if number == 1 and bs.now() - started < SLOW_LOAD_SECONDS then
      plan.loads = math.max(plan.loads, ENOUGH_LOADS)
    end
    for _, group in ipairs(plan.groups) do
      local runnable = bs.lists.filter(group, function(each)
        return not each.reason
      end)
      bs.lists.extend(opened, runnable)
      -- Whatever comes of being first must fall on both sides alike, in both orders of loading.
      if runnable[2] and number % 4 >= 2 then
        runnable = { runnable[2], runnable[1] }
      end
      if runnable[1] and goes_on() then
        measure(plan, runnable, loaded, number)
      end
    end
  end
  bs.with(resources, load_and_act)
end

---This also loads the programs that cannot be run.
---@param plan bs.BenchPlan
---@param side integer
local function find_sizes(plan, side)
  local subjects, options = {}, plan.options
  for _, group in ipairs(plan.groups) do
    for _, each in ipairs(group) do
      subjects[each.name] = each.side == side and each or subjects[each.name]
    end
  end
  local names = bs.lists.sorted_keys(subjects)
  local verified =
    bs.verify(plan.paths[side], { programs = names, globals = options.globals, lines = options.annotate })
  bs.lists.extend(plan.notes, verified.notes)
  for _, program in ipairs(verified) do
    subjects[program.name].sizes = program
    if program.failure then
      table.insert(plan.notes, ("the sizes of %s are not known: %s"):format(program.name, program.failure))
    end
  end
end

---@param plan bs.BenchPlan
---@return bs.Bench
local function result_so_far(plan)
  local result, options = bench_result.new(plan.groups, #plan.paths, plan.notes), plan.options
  if options.fail_above then
    local gate = { fail_above = options.fail_above, floor = options.floor, event = options.event }
    result.comparison = bs.compare(result, nil, gate)
  end
  return result
end

---@param plan bs.BenchPlan
local function measure_files(plan)
  local number = 0
  local function go_on_to(last)
    while number < last and not bs.interrupted() do
      number = number + 1
      measure_new_load(plan, number)
    end
  end
  -- The first load tells how many there can be, and reports a rejected program.
  local fewest, started = math.max(plan.loads, ENOUGH_LOADS), bs.now()
  if plan.options.fail_above then
    plan.loads = math.max(fewest, LOADS_TO_JUDGE)
  end
  go_on_to(1)
  if plan.options.fail_above then
    local timing = plan.seconds < math.huge and plan.seconds / plan.loads * 2 * #plan.groups or 0
    local affordable = math.floor(MOST_SECONDS_LOADING / math.max(bs.now() - started - timing, 1e-3))
    plan.loads = math.max(fewest, math.min(plan.loads, affordable))
  end
  for side = 1, #plan.paths do
    find_sizes(plan, side)
  end
  if not plan.types[1][1] and not plan.types[#plan.types][1] then
    return
  end
  go_on_to(plan.loads)
  while plan.options.fail_above and number < MOST_EXTENSION * plan.loads and not bs.interrupted() do
    if not bench_result.is_open(result_so_far(plan)) then
      break
    end
    go_on_to(number + plan.loads)
  end
end

---A loaded program stays where it is, so its "loads" are only stretches of time.
---@param plan bs.BenchPlan
---@param group bs.BenchSubject[]  of one
local function measure_loaded(plan, group)
  local _, failure = bs.errors.try(bs.with, group[1], function()
    for number = 1, plan.loads do
      if goes_on() then
        measure(plan, group, {}, number)
      end
    end
  end)
  -- One that has gone, or that the kernel will not run, does not keep the others from being timed.
  if failure and (group[1].runs > 0 or failure.kind == "permission") then
    error(failure)
  elseif failure then
    group[1].reason, group[1].loads = tostring(failure), {}
  end
end

---@param paths string[]
---@param options bs.BenchOptions
local function check_combination(paths, options)
  if paths[3] or not (paths[1] or options.program) then
    bs.errors.misuse "bs.bench: expected one or two paths, or else a selector as `program`"
  elseif not paths[1] and not options.live then
    bs.errors.misuse "bs.bench: test runs of a loaded program change its live maps; give live = true to allow that"
  elseif paths[1] and options.live then
    bs.errors.misuse "bs.bench: `live` is for loaded programs, and takes no path"
  elseif options.live and (options.globals or options.setup) then
    bs.errors.misuse "bs.bench: `globals` and `setup` are for object files"
  elseif options.fail_above and not paths[2] then
    bs.errors.misuse "bs.bench: `fail_above` needs two paths"
  elseif (options.floor or options.event) and not options.fail_above then
    bs.errors.misuse "bs.bench: `floor` and `event` need `fail_above`"
  end
end

---@param paths? string|string[]
---@param options? bs.BenchOptions
---@return bs.Bench
function bench.run(paths, options)
  options = bs.check.options(options, OPTIONS, "bs.bench")
  local default_seconds = options.runs and math.huge or 1
  local packets = bs.lists.of(options.data or {}) --[[@as bs.Packets]]
  ---@type bs.BenchPlan
  local plan = {
    paths = bs.lists.of(bs.check.type(paths, "string|table|nil", "bs.bench") or {}),
    options = options,
    loads = options.loads or ENOUGH_LOADS,
    seconds = bs.seconds(options.duration or default_seconds, "duration"),
    runs = options.runs or math.huge,
    groups = {},
    types = {},
    notes = bs.lists.extend({}, packets.notes or {}),
  }
  check_combination(plan.paths, options)
  if plan.loads < 1 or plan.runs < 1 or (options.data and not packets[1]) then
    bs.errors.misuse "bs.bench: loads, runs and data need at least one each"
  end
  for _, packet in ipairs(packets) do
    bs.check.type(packet, "bytes", "bs.bench: data")
  end

  if options.live then
    plan.loads = math.max(plan.loads, ENOUGH_LOADS)
    program_choice.from_loaded(plan)
    for _, group in ipairs(plan.groups) do
      measure_loaded(plan, group)
    end
    return result_so_far(plan)
  elseif options.fail_above then
    -- This raises for a bad limit before any time is spent.
    bs.compare(bench_result.new({}, 2, {}), nil, { fail_above = options.fail_above, floor = options.floor })
  end
  program_choice.from_files(plan)
  measure_files(plan)
  return result_so_far(plan)
end

return bench
