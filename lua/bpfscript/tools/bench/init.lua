-- bs.bench: the cost of a run of each program in one or two object files.

local bs = require "bpfscript"
local check = require "bpfscript.util.check"
local duration = require "bpfscript.util.duration"
local errors = require "bpfscript.util.errors"
local files = require "bpfscript.bpf.object_file"
local lists = require "bpfscript.util.lists"
local objects = require "bpfscript.bpf.object"
local packets = require "bpfscript.bpf.packets"
local results = require "bpfscript.tools.bench.bench_result"
local subject = require "bpfscript.tools.bench.subject"
local wait = require "bpfscript.system.wait"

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
---@field packets string[]
---@field loads integer
---@field seconds number  for each program, over all loads
---@field runs number  likewise
---@field groups bs.BenchSubject[][]  programs that run in turns: one, or one of each object
---@field types table<string, boolean>[]  to load, for each object

---@param glob string
---@param name string
---@return boolean
local function matches(glob, name)
  local pattern = glob:gsub("%p", "%%%0"):gsub("%%%*", ".*"):gsub("%%%?", ".")
  return name:find("^" .. pattern .. "$") ~= nil
end

---@param file bs.ObjectFile
---@param globs string[]
---@param matched table<string, boolean>  gains the globs that match
---@return core.ObjectProgram[]
local function chosen(file, globs, matched)
  local found = lists.filter(file.programs, function(program)
    local hits = lists.filter(globs, function(glob)
      return matches(check.type(glob, "string", "program"), program.name)
    end)
    for _, glob in ipairs(hits) do
      matched[glob] = true
    end
    return hits[1] or not globs[1]
  end)
  -- This raises, with the names that there are.
  return found[1] and found or { file:program(globs[1]) }
end

---Programs pair by name. Where each object has only one, those two do.
---@param plan bs.BenchPlan
local function choose_programs(plan)
  local globs, matched, sides, by_name = lists.of(plan.options.program or {}), {}, {}, {}
  for side, path in ipairs(plan.paths) do
    sides[side] = bs.with(files.open(path), function(file)
      return chosen(file, globs, matched)
    end)
  end
  for _, glob in ipairs(globs) do
    if not matched[glob] then
      errors.raise("not_found", ("no program named %s in %s"):format(glob, table.concat(plan.paths, " or ")))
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
      local new = subject.new(plan.paths[side], side, program, plan.options.context)
      table.insert(by_name[key], new)
      plan.types[side][new.type] = not new.reason
    end
  end
end

---@return boolean
local function goes_on()
  return not wait.interrupted() and wait.block { deadline = 0 } == "deadline"
end

---@param plan bs.BenchPlan
---@param group bs.BenchSubject[]
---@param loaded bs.ObjectFile[]
local function measure_in_turns(plan, group, loaded)
  local fewest, runs = math.huge, math.ceil(plan.runs / plan.loads)
  for _, each in ipairs(group) do
    each:prepare(loaded[each.side], plan.packets, runs)
    fewest = math.min(fewest, each.round)
  end
  local deadline, rounds = wait.now() + plan.seconds / plan.loads * #group, 0
  repeat
    for turn = 1, #group do
      group[rounds % 2 == 0 and turn or #group + 1 - turn]:measure_round()
    end
    rounds = rounds + 1
  until not goes_on() or wait.now() >= deadline or rounds * fewest >= runs
end

---Sampling slows the runs, so it comes after they were timed.
---@param each bs.BenchSubject
local function annotate(each)
  local options = { program = each.id, keep_code = true, frequency = SAMPLES_PER_SECOND }
  local profile = bs.with(bs.oncpu(options), function(session)
    session:start()
    local started, next_look = wait.now(), 0
    while goes_on() and wait.now() < started + MOST_SECONDS_SAMPLED do
      each:exercise()
      if wait.now() > next_look then
        if session:read().count >= ENOUGH_SAMPLES then
          break
        end
        next_look = wait.now() + 0.25
      end
    end
    return session:stop():read()
  end)
  each.profile, each.annotation = profile, bs.annotate(profile)
end

---Where code and maps land in memory moves the cost a little, so noise shows only across loads.
---@param plan bs.BenchPlan
---@param number integer
---@param action fun(group: bs.BenchSubject[], loaded: bs.ObjectFile[])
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
    local started = wait.now()
    for turn = 1, #plan.paths do
      local side = number % 2 == 1 and turn or #plan.paths + 1 - turn
      loaded[side] = files.open(plan.paths[side])
      opened[#opened + 1] = loaded[side]
      loaded[side]:load(plan.types[side], plan.options.globals)
      if plan.options.setup then
        plan.options.setup(objects.of(loaded[side]))
      end
    end
    if number == 1 and wait.now() - started < SLOW_LOAD_SECONDS then
      plan.loads = math.max(plan.loads, ENOUGH_LOADS)
    end
    for _, group in ipairs(plan.groups) do
      local runnable = lists.filter(group, function(each)
        return not each.reason
      end)
      lists.extend(opened, runnable)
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
  options = check.options(options, OPTIONS, "bs.bench")
  local loads, given = options.loads or ENOUGH_LOADS, lists.of(options.data or packets.DEFAULT)
  local seconds = duration.seconds(options.duration or options.runs and math.huge or 1, "duration")
  ---@type bs.BenchPlan
  local plan = {
    paths = lists.of(check.type(paths, "string|table", "bs.bench")),
    options = options,
    packets = given,
    loads = loads,
    seconds = seconds,
    runs = options.runs or math.huge,
    groups = {},
    types = {},
  }
  if not plan.paths[1] or plan.paths[3] then
    errors.misuse "bs.bench: expected one or two paths"
  elseif loads < 1 or plan.runs < 1 or not given[1] then
    errors.misuse "bs.bench: loads, runs and data need at least one each"
  end
  for _, packet in ipairs(given) do
    check.type(packet, "bytes", "bs.bench: data")
  end
  choose_programs(plan)

  local number = 0
  while number < plan.loads and not wait.interrupted() do
    number = number + 1
    with_new_load(plan, number, function(group, loaded)
      measure_in_turns(plan, group, loaded)
      for _, each in ipairs(options.annotate and number == plan.loads and group or {}) do
        if goes_on() then
          annotate(each)
        end
      end
    end)
  end
  return results.new(plan.groups, #plan.paths, (given --[[@as bs.Packets]]).notes or {})
end

return bench
