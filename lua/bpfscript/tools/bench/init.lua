-- bs.bench: the cost of a run of each program in one or two object files.

local bs = require "bpfscript"
local bench_result = require "bpfscript.tools.bench.bench_result"
local subject = require "bpfscript.tools.bench.subject"

local bench = {}

-- Most of the time goes to the system calls around the program, so few samples land in it.
local SAMPLES_PER_SECOND, ENOUGH_SAMPLES, MOST_SECONDS_SAMPLED = 10000, 1500, 5

-- One load's figure can be a fifth off, by where its code lands. So there are several, unless each takes long.
local ENOUGH_LOADS, SLOW_LOAD_SECONDS = 5, 0.5

---@class bs.BenchOptions
---@field program? string|string[]  names or globs
---@field data? string|string[]  a packet, or several
---@field context? string
---@field globals? table<string, any>
---@field setup? fun(object: bs.Object)  called after each load
---@field duration? bs.Duration  for each program
---@field runs? integer  for each program, in place of `duration`
---@field loads? integer  at least
---@field annotate? boolean

local OPTIONS = {
  program = "string|table",
  data = "bytes|table",
  context = "bytes",
  globals = "table",
  setup = "function",
  duration = "number|string",
  runs = "integer",
  loads = "integer",
  annotate = "boolean",
}

---@class bs.BenchPlan
---@field paths string[]
---@field options bs.BenchOptions
---@field loads integer
---@field seconds number  for each program, over all loads
---@field runs number  likewise
---@field groups bs.BenchSubject[][]  programs that run in turns: one, or one of each object
---@field types string[][]  to load, for each object

---@param path string
---@param globs string[]
---@param matched table<string, boolean>  gains the globs that match
---@return bs.FileProgram[]  at least one
local function chosen(path, globs, matched)
  local found, names = {}, {}
  for _, program in ipairs(bs.programs_in(path)) do
    local is_wanted = not globs[1]
    for _, glob in ipairs(globs) do
      if bs.text.matches(program.name, bs.check.type(glob, "string", "program")) then
        matched[glob] = true
        is_wanted = true
      end
    end
    if is_wanted then
      table.insert(found, program)
    end
    table.insert(names, program.name)
  end
  if not names[1] then
    bs.errors.raise("not_found", path .. " has no programs")
  elseif not found[1] then
    table.sort(names)
    local message = ("%s has no program named %s"):format(path, globs[1])
    bs.errors.raise("not_found", message, "it has " .. table.concat(names, ", "))
  end
  return found
end

---Programs pair by name. Where each object has only one, those two do.
---@param plan bs.BenchPlan
local function choose_programs(plan)
  local globs, matched, sides, by_name = bs.lists.of(plan.options.program or {}), {}, {}, {}
  for side, path in ipairs(plan.paths) do
    sides[side] = chosen(path, globs, matched)
  end
  for _, glob in ipairs(globs) do
    if not matched[glob] then
      bs.errors.raise(
        "not_found",
        ("no program named %s in %s"):format(glob, table.concat(plan.paths, " or "))
      )
    end
  end
  local is_one_each = #sides[1] == 1 and #sides[#sides] == 1
  for side, programs in ipairs(sides) do
    -- Tail calls stay within a type, so the other types need not load.
    plan.types[side] = {}
    for _, program in ipairs(programs) do
      local key = is_one_each and "" or program.name
      if not by_name[key] then
        by_name[key] = {}
        table.insert(plan.groups, by_name[key])
      end
      table.insert(by_name[key], subject.new(plan.paths[side], side, program))
      if program.runnable then
        table.insert(plan.types[side], program.type)
      end
    end
  end
end

---Ctrl-C is noticed only in a wait.
---@return boolean
local function goes_on()
  return not bs.interrupted() and bs.sleep(0)
end

---@param plan bs.BenchPlan
---@param group bs.BenchSubject[]
---@param loaded bs.Object[]
local function measure_in_turns(plan, group, loaded)
  local fewest, runs = math.huge, math.ceil(plan.runs / plan.loads)
  for _, each in ipairs(group) do
    each:prepare(loaded[each.side], plan.options, runs)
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

---Where code and maps land in memory moves the cost a little, so noise shows only across loads.
---@param plan bs.BenchPlan
---@param number integer
---@param action fun(group: bs.BenchSubject[], loaded: bs.Object[])
local function with_new_load(plan, number, action)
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
      if runnable[1] and goes_on() then
        action(runnable, loaded)
      end
    end
  end
  bs.with(resources, load_and_act)
end

---@param paths string|string[]
---@param options? bs.BenchOptions
---@return bs.Bench
function bench.run(paths, options)
  options = bs.check.options(options, OPTIONS, "bs.bench")
  local default_seconds = options.runs and math.huge or 1
  local packets = bs.lists.of(options.data or {}) --[[@as bs.Packets]]
  ---@type bs.BenchPlan
  local plan = {
    paths = bs.lists.of(bs.check.type(paths, "string|table", "bs.bench")),
    options = options,
    loads = options.loads or ENOUGH_LOADS,
    seconds = bs.seconds(options.duration or default_seconds, "duration"),
    runs = options.runs or math.huge,
    groups = {},
    types = {},
  }
  if not plan.paths[1] or plan.paths[3] then
    bs.errors.misuse "bs.bench: expected one or two paths"
  elseif plan.loads < 1 or plan.runs < 1 or (options.data and not packets[1]) then
    bs.errors.misuse "bs.bench: loads, runs and data need at least one each"
  end
  for _, packet in ipairs(packets) do
    bs.check.type(packet, "bytes", "bs.bench: data")
  end
  choose_programs(plan)

  local number = 0
  while number < plan.loads and not bs.interrupted() do
    number = number + 1
    with_new_load(plan, number, function(group, loaded)
      measure_in_turns(plan, group, loaded)
      if options.annotate and number == plan.loads then
        for _, each in ipairs(group) do
          if goes_on() then
            annotate(each)
          end
        end
      end
    end)
  end
  return bench_result.new(plan.groups, #plan.paths, packets.notes or {})
end

return bench
