-- bs.metrics: a session whose result is running totals, in Prometheus's text format.

local bs = require "bpfscript"
local metric_store = require "bpfscript.tools.export.metric_store"

local export = {}

---@class bs.MetricsOptions
---@field program? bs.Selector  every program, unless `cgroup` or `at` is given
---@field maps? boolean  false leaves out the programs' maps
---@field cgroup? string|string[]  a list as --for-each-cgroup takes it, or names
---@field at? string|string[]  probe points; the seven options below are about them
---@field by? string|string[]
---@field value? string
---@field where? string
---@field hist? boolean
---@field pid? integer|integer[]
---@field max_points? integer
---@field max_keys? integer  the most keys that have series of their own
---@field events? string|string[]
---@field method? "auto"|"probe"|"stats"|"fentry"|"kprobe"
---@field duty? number
---@field attr_map? string
---@field listen? string|integer  [HOST:]PORT
---@field wait? boolean  it is no error if a target is not there yet
---@field forget? bs.Duration  how long the totals of what is gone are kept

local POINT_OPTIONS = {
  by = "string|table",
  value = "string",
  where = "string",
  hist = "boolean",
  pid = "integer|table",
  max_points = "integer",
  max_keys = "integer",
}
local OPTIONS = {
  at = "string|table",
  program = "string|integer|table",
  maps = "boolean",
  cgroup = "string|table",
  events = "string|table",
  method = { "auto", "probe", "stats", "fentry", "kprobe" },
  duty = "number",
  attr_map = "string",
  listen = "string|integer",
  wait = "boolean",
  forget = "number|string",
}
for name, types in pairs(POINT_OPTIONS) do
  OPTIONS[name] = types
end

local IS_POINT_METHOD = { fentry = true, kprobe = true }

local DEFAULT_FORGET = 15 * 60
local CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
-- Warnings can hold figures, so those of a long session have no other bound.
local MOST_WARNINGS = 20

-- Counts from bursts are scaled to the time between two reads, so that must hold some bursts.
local SECONDS_FOR_BURSTS = 0.9

---Keeps a counter session open on one kind of target, and adds its results to the metrics.
---@class bs.MetricSource
---@field name string
---@field session? bs.Session
---@field replacement fun(self: any, strict: boolean?): bs.Session?  to take the place of `session`, if one should
---@field add fun(self: any, store: bs.MetricStore, result: bs.Counts|bs.MapUsages, now: number)
---@field notes? string[]  of the last read
---@field method? string  likewise
---@field failure? bs.Error  of the last attempt to open a session, or of the read that ended one

---@class bs.Metrics
---@field text string
---@field notes string[]  what cannot be counted or went wrong, as of this read
---@field warnings string[]  what the totals have missed since the start
---@field complete boolean
---@field method string
local Metrics = {}

function Metrics:__tostring()
  return self.text
end

---@class bs.Exporter
---@field sources bs.MetricSource[]
---@field store bs.MetricStore
---@field warnings string[]
---@field forget number
---@field spacing number  the least time between two reads
---@field taken number  the time of the last
---@field strict? boolean  every target must be there at the next start
---@field running? boolean

---@param self bs.Exporter
---@param warnings string[]
local function add_warnings(self, warnings)
  if warnings[1] then
    self.warnings = { unpack(bs.lists.unique(bs.lists.extend(self.warnings, warnings)), 1, MOST_WARNINGS) }
  end
end

---@param self bs.Exporter
---@param source bs.MetricSource
---@return bs.MetricGroup  one that is never forgotten
local function health(self, source)
  return self.store:group(metric_store.label("source", source.name), math.huge)
end

---@param self bs.Exporter
---@param source bs.MetricSource
---@param failure bs.Error
local function count_failure(self, source, failure)
  health(self, source):add("read_errors_total", 1)
  add_warnings(self, { failure.message })
end

---@param self bs.Exporter
---@param source bs.MetricSource
local function add_interval(self, source)
  local result = source.session:take()
  source:add(self.store, result, bs.now())
  -- Maps have no rows, and their methods are not those of counts.
  source.method = result.rows and result.method
  source.notes = bs.lists.unique(bs.lists.map(result.rows or {}, function(row)
    if row.status == "not supported" then
      return ("%s is left out: %s"):format(row.event, row.reason)
    end
  end))
  bs.lists.extend(source.notes, result.warnings)
  for _, name in ipairs(result.removed or {}) do
    table.insert(source.notes, ("cgroup %s was removed; its counts end there"):format(name))
  end
  add_warnings(self, result.warnings)
  health(self, source):set("last_read_timestamp_seconds", math.floor(bs.wall_clock() * 1e3) / 1e3)
end

---Closing can wait for a lock, and a scrape that is answered meanwhile must not find the closed session.
---@param source bs.MetricSource
---@param new? bs.Session
local function replace(source, new)
  local old = source.session
  source.session = new
  if old then
    old:close()
  end
end

---A session that fails is dropped and later opened anew: the totals are in the store.
---@param self bs.Exporter
---@param source bs.MetricSource
local function take(self, source)
  local _, failure = bs.errors.try(add_interval, self, source)
  if failure then
    count_failure(self, source, failure)
    source.failure = failure
    replace(source, nil)
  end
end

---@param self bs.Exporter
local function take_all(self)
  if bs.now() - self.taken >= self.spacing or not self.running then
    self.taken = bs.now()
    for _, source in ipairs(self.sources) do
      if source.session then
        take(self, source)
      end
    end
    self.store:forget_before(self.taken - self.forget)
  end
end

---@param self bs.Exporter
---@param source bs.MetricSource
local function renew(self, source)
  local new = source:replacement(self.strict)
  local old = source.session
  if not new then
    return
  end
  -- In this order nothing is counted twice, and the moment that neither counts is short.
  local _, failure = bs.errors.try(function()
    if old then
      old:stop()
    end
    new:start()
  end)
  if old then
    take(self, source)
  end
  if failure then
    replace(source, nil)
    new:close()
    error(failure)
  end
  replace(source, new)
end

---@param self bs.Exporter
local function renew_all(self)
  for _, source in ipairs(self.sources) do
    local _, failure = bs.errors.try(renew, self, source)
    local is_awaited = bs.errors.is(failure, "not_found") and not self.strict
    if failure and not is_awaited and not self.running then
      error(failure)
    end
    source.failure = failure
    health(self, source):add("read_errors_total", 0)
    if failure and not is_awaited then
      count_failure(self, source, failure)
    end
  end
end

---@param self bs.Exporter
local function stop(self)
  self.running = false
  for _, source in ipairs(self.sources) do
    if source.session then
      bs.errors.try(source.session.stop, source.session)
      take(self, source)
    end
    replace(source, nil)
  end
end

---@param self bs.Exporter
local function start(self)
  local ok, failure = pcall(renew_all, self)
  if not ok then
    stop(self)
    error(failure, 0)
  end
  self.running = true
  self.strict = false
end

---@param self bs.Exporter
---@return bs.Metrics
local function read(self)
  take_all(self)
  local notes, methods = {}, {}
  for _, source in ipairs(self.sources) do
    bs.lists.extend(notes, source.notes or {})
    if source.failure then
      table.insert(notes, source.failure.message)
    end
    if source.method then
      table.insert(methods, source.method)
    end
  end
  return setmetatable({
    text = self.store:render(),
    notes = bs.lists.unique(notes),
    warnings = bs.lists.copy(self.warnings),
    complete = not self.warnings[1],
    method = table.concat(methods, "+"),
  }, Metrics)
end

---@param options bs.MetricsOptions
---@return string[]  the events that were named, and run-time
local function events_of_runs(options)
  local named, has_run_time = bs.lists.extend({}, bs.lists.of(options.events or {})), false
  -- A mistake shows now, even if no target is there yet.
  for _, event in ipairs(bs.parse_events(named)) do
    has_run_time = has_run_time or event.run_time == true
    if event.tool then
      bs.errors.raise("unsupported", ("%s is not a counter, and cannot be used here"):format(event.tool))
    end
  end
  return has_run_time and named or bs.lists.extend({ "run-time" }, named)
end

---@param options bs.MetricsOptions
local function check_combinations(options)
  for _, name in ipairs(bs.lists.sorted_keys(POINT_OPTIONS)) do
    if options[name] and not options.at then
      bs.errors.misuse("bs.metrics: %s needs at", name)
    end
  end
  local is_of_points_alone = options.at and not options.program
  if IS_POINT_METHOD[options.method] and not options.at then
    bs.errors.raise("usage", ("the method %s is only for probe points"):format(options.method))
  elseif is_of_points_alone and options.method == "stats" then
    bs.errors.raise("usage", "the method stats is only for BPF programs")
  elseif is_of_points_alone and options.duty then
    bs.errors.raise(
      "usage",
      "points cannot be probed in bursts, which would miss the calls that outlast them"
    )
  end
end

---@param options bs.MetricsOptions
---@return bs.Exporter
local function new_exporter(options)
  check_combinations(options)
  local sources, events, method = {}, events_of_runs(options), options.method or "auto"
  if options.program or not (options.cgroup or options.at) then
    local of_programs = IS_POINT_METHOD[method] and "auto" or method
    local programs = require("bpfscript.tools.export.program_metrics").new(options, events, of_programs)
    table.insert(sources, programs)
    if options.maps ~= false then
      table.insert(sources, require("bpfscript.tools.export.map_metrics").new(programs))
    end
  end
  if options.at then
    -- A point that has no end has no run-time either, so the default is left to bs.counters.
    local named = bs.lists.of(options.events or {})[1] and events
    local of_points = method == "stats" and "auto" or method
    table.insert(sources, require("bpfscript.tools.export.point_metrics").new(options, named, of_points))
  end
  if options.cgroup then
    table.insert(sources, require("bpfscript.tools.export.cgroup_metrics").new(options))
  end
  return {
    sources = sources,
    store = metric_store.new(),
    warnings = {},
    forget = bs.seconds(options.forget or DEFAULT_FORGET, "bs.metrics: forget"),
    spacing = options.duty and SECONDS_FOR_BURSTS or 0,
    taken = -math.huge,
    strict = not options.wait,
  }
end

---@param self bs.Exporter
---@param address string|integer
---@return bs.Server
local function serve(self, address)
  local function page()
    take_all(self)
    return self.store:render()
  end
  return bs.serve(address, page, { path = "/metrics", content_type = CONTENT_TYPE })
end

---@class bs.MetricsSession: bs.Session
---@field url? string  where it is served
---@field package finalizer? userdata

---@param options? bs.MetricsOptions
---@return bs.MetricsSession
function export.open(options)
  options = bs.check.options(options, OPTIONS, "bs.metrics")
  local self = new_exporter(options)
  local server = options.listen and serve(self, options.listen)
  local names = bs.lists.map(self.sources, function(source)
    return source.name
  end)
  local session = bs.session {
    title = "metrics of " .. table.concat(names, " and "),
    start = function()
      start(self)
    end,
    stop = function()
      stop(self)
    end,
    close = function()
      if server then
        server:close()
      end
    end,
    poll = function()
      local inner = bs.lists.map(self.sources, function(source)
        return source.session
      end)
      if server then
        table.insert(inner, server)
      end
      return inner
    end,
    result = function(_, _, is_interval)
      if is_interval and self.running then
        renew_all(self)
      end
      return read(self)
    end,
  }
  ---@cast session bs.MetricsSession
  if server then
    session.url = server.url
    -- A server outlives the script's hold on it, but must not outlive a session that was dropped.
    session.finalizer = newproxy(true)
    getmetatable(session.finalizer).__gc = function()
      server:close()
    end
  end
  return session
end

return export
