-- bs.metrics: a session whose result is running totals, in Prometheus's text format.

local check = require "bpfscript.util.check"
local duration = require "bpfscript.util.duration"
local errors = require "bpfscript.util.errors"
local ledger = require "bpfscript.tools.export.totals"
local lists = require "bpfscript.util.lists"
local session = require "bpfscript.session"
local wait = require "bpfscript.system.wait"
local wall_clock = require("bpfscript.core.wait").wall_clock

local metrics = {}

---@class bs.MetricsOptions
---@field program? bs.Selector  every program, unless `cgroup` is given
---@field cgroup? string|string[]  a list as --for-each-cgroup takes it, or names
---@field events? string|string[]
---@field method? "auto"|"probe"|"stats"
---@field duty? number
---@field attr_map? string
---@field listen? string|integer  [HOST:]PORT
---@field wait? boolean  it is no error if a target is not there yet
---@field forget? bs.Duration  how long the totals of what is gone are kept

local OPTIONS = {
  program = "string|integer|table",
  cgroup = "string|table",
  events = "string|table",
  method = { "auto", "probe", "stats" },
  duty = "number",
  attr_map = "string",
  listen = "string|integer",
  wait = "boolean",
  forget = "number|string",
}

local DEFAULT_FORGET = 15 * 60

-- Counts from bursts are scaled to the time between two reads, so that must hold some bursts.
local SECONDS_FOR_BURSTS = 0.9

---Keeps a counter session open on one kind of target, and books its results.
---@class bs.Feed
---@field name string
---@field session? bs.Session
---@field renewed fun(self: any, strict: boolean?): bs.Session?  to take the place of `session`, if one should
---@field book fun(self: any, books: bs.Ledger, result: bs.Counts, now: number)
---@field notes? string[]  of the last read
---@field failure? bs.Error  of the last attempt to open a session, or of the read that ended one

---@class bs.Metrics
---@field text string
---@field notes string[]  what cannot be counted or went wrong, as of this read
local Metrics = {}

function Metrics:__tostring()
  return self.text
end

---@class bs.MetricsCollector: bs.Collector
---@field feeds bs.Feed[]
---@field books bs.Ledger
---@field server? bs.MetricsServer
---@field forget number
---@field spacing number  the least time between two reads
---@field taken number  the time of the last
---@field strict? boolean  every target must be there at the next start
---@field running? boolean
local Collector = {}
Collector.__index = Collector

---@param self bs.MetricsCollector
---@param feed bs.Feed
---@return bs.Account  one that is never forgotten
local function health(self, feed)
  return self.books:account(ledger.label("source", feed.name), math.huge)
end

---@param self bs.MetricsCollector
---@param feed bs.Feed
---@param from bs.Session
local function book(self, feed, from)
  local result = from:take()
  feed:book(self.books, result, wait.now())
  feed.notes = lists.unique(lists.map(result.rows, function(row)
    return row.status == "not supported" and ("%s is left out: %s"):format(row.event, row.reason) or nil
  end))
  lists.extend(feed.notes, result.warnings or {})
  health(self, feed):set("last_read_timestamp_seconds", math.floor(wall_clock() * 1e3) / 1e3)
end

---Closing can wait for a lock, and a scrape that is answered meanwhile must not find the closed session.
---@param feed bs.Feed
---@param successor? bs.Session
local function replace(feed, successor)
  local old = feed.session
  feed.session = successor
  if old then
    old:close()
  end
end

---A session that fails is dropped and later opened anew: the totals are in the books.
---@param self bs.MetricsCollector
---@param feed bs.Feed
local function take(self, feed)
  local _, failure = errors.try(book, self, feed, feed.session)
  if failure then
    health(self, feed):add("read_errors_total", 1)
    feed.failure = failure
    replace(feed, nil)
  end
end

---@param self bs.MetricsCollector
local function take_all(self)
  if wait.now() - self.taken >= self.spacing or not self.running then
    self.taken = wait.now()
    for _, feed in ipairs(self.feeds) do
      if feed.session then
        take(self, feed)
      end
    end
    self.books:forget_before(self.taken - self.forget)
  end
end

---@param self bs.MetricsCollector
---@param feed bs.Feed
local function renew(self, feed)
  local new = feed:renewed(self.strict)
  local old = feed.session
  if not new then
    return
  end
  -- In this order nothing is counted twice, and the moment that neither counts is short.
  local _, failure = errors.try(function()
    return old and old:stop(), new:start()
  end)
  if old then
    take(self, feed)
  end
  replace(feed, not failure and new or nil)
  if failure then
    new:close()
    error(failure)
  end
end

---@param self bs.MetricsCollector
local function renew_all(self)
  for _, feed in ipairs(self.feeds) do
    local _, failure = errors.try(renew, self, feed)
    local is_awaited = errors.is(failure, "not_found") and not self.strict
    if failure and not is_awaited and not self.running then
      error(failure)
    end
    feed.failure = failure
    health(self, feed):add("read_errors_total", failure and not is_awaited and 1 or 0)
  end
end

function Collector:start()
  local ok, failure = pcall(renew_all, self)
  if not ok then
    self:stop()
    error(failure, 0)
  end
  self.running, self.strict = true, false
end

function Collector:stop()
  self.running = false
  for _, feed in ipairs(self.feeds) do
    if feed.session then
      errors.try(feed.session.stop, feed.session)
      take(self, feed)
    end
    replace(feed, nil)
  end
end

---@return bs.Metrics
function Collector:read()
  take_all(self)
  local notes = {}
  for _, feed in ipairs(self.feeds) do
    lists.extend(notes, feed.notes or {})
    notes[#notes + 1] = feed.failure and feed.failure.message
  end
  return setmetatable({ text = self.books:render(), notes = lists.unique(notes) }, Metrics)
end

function Collector.collect()
  return {}
end

function Collector:result(_, _, is_interval)
  if is_interval and self.running then
    renew_all(self)
  end
  return self:read()
end

---A host that polls this session knows nothing of the sessions inside it.
function Collector:poll()
  local descriptors, due = {}, math.huge
  local function wait_for(more, more_due)
    lists.extend(descriptors, more or {})
    due = math.min(due, more_due or due)
  end
  if self.server then
    wait_for(self.server:poll(function()
      take_all(self)
      return self.books:render()
    end))
  end
  for _, feed in ipairs(self.feeds) do
    if feed.session then
      due = math.min(due, wait.poll_one(feed.session, descriptors))
    end
  end
  return descriptors, due
end

function Collector:close()
  for _, feed in ipairs(self.feeds) do
    replace(feed, nil)
  end
  if self.server then
    self.server:close()
  end
end

---@class bs.MetricsSession: bs.Session
---@field url? string  where it is served

---@param options? bs.MetricsOptions
---@return bs.MetricsSession
function metrics.open(options)
  options = check.options(options, OPTIONS, "bs.metrics")
  local feeds, server = {}, nil
  feeds[#feeds + 1] = (options.program or not options.cgroup)
      and require("bpfscript.tools.export.program_metrics").feed(options)
    or nil
  feeds[#feeds + 1] = options.cgroup and require("bpfscript.tools.export.cgroup_metrics").feed(options)
  local forget = duration.seconds(options.forget or DEFAULT_FORGET, "bs.metrics: forget")
  local names = lists.map(feeds, function(feed)
    return feed.name
  end)
  local opened = session.open("metrics of " .. table.concat(names, " and "), {}, function()
    server = options.listen and require("bpfscript.system.http").open(options.listen)
    return setmetatable({
      feeds = feeds,
      books = ledger.new(),
      server = server,
      forget = forget,
      spacing = options.duty and SECONDS_FOR_BURSTS or 0,
      taken = -math.huge,
      strict = not options.wait,
    }, Collector)
  end) --[[@as bs.MetricsSession]]
  opened.url = server and server.url
  return opened
end

return metrics
