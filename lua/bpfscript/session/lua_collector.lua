-- bs.session: makes a collector of the functions that a script gives.

local check = require "bpfscript.util.check"
local duration = require "bpfscript.util.duration"
local errors = require "bpfscript.util.errors"
local lists = require "bpfscript.util.lists"
local session = require "bpfscript.session"
local sums = require "bpfscript.util.sums"
local wait = require "bpfscript.system.wait"

local lua_collector = {}

---@class bs.SessionOptions
---@field title string
---@field result fun(totals: bs.Sums, window: bs.Window, is_interval: boolean): any
---@field collect? fun(seconds: number): bs.Sums?
---@field period? bs.Duration  between calls of `collect`
---@field child? bs.Child
---@field cumulative? boolean
---@field start? fun()
---@field stop? fun()
---@field close? fun()
---@field finished? fun(): any
---@field poll? fun(): watched: any[]?, due: number?

local OPTIONS = {
  title = "string",
  result = "function",
  collect = "function",
  period = "number|string",
  child = "table",
  cumulative = "boolean",
  start = "function",
  stop = "function",
  close = "function",
  finished = "function",
  poll = "function",
}

local MOST_DEPTH = 100

---@class bs.LuaCollector: bs.Collector
---@field package functions bs.SessionOptions
---@field package period number
---@field package gathered bs.Sums  since the session last asked
---@field package gathered_at? number  while it runs
---@field package due number
local Collector = {}
Collector.__index = Collector

---@param figures table
---@param depth integer
local function check_figures(figures, depth)
  if depth > MOST_DEPTH then
    errors.misuse("collect: its tables are nested more than %d deep", MOST_DEPTH)
  end
  for key, value in pairs(figures) do
    if type(value) == "table" then
      check_figures(value, depth + 1)
    elseif type(value) ~= "number" or value ~= value then
      check.type(value, "number|boolean|table", ("collect: the value of '%s'"):format(tostring(key)))
    end
  end
end

---@param self bs.LuaCollector
local function gather(self)
  if not (self.gathered_at and self.functions.collect) then
    return
  end
  local now = wait.now()
  local seconds = now - self.gathered_at
  self.gathered_at = now
  local figures = wait.despite_interrupt(function()
    return self.functions.collect(seconds)
  end)
  figures = check.type(figures, "table|nil", "collect") or {}
  check_figures(figures, 1)
  sums.add(self.gathered, figures)
end

---@param optional function?
local function call(optional)
  if optional then
    return optional()
  end
end

---@param optional function?
local function call_to_end(optional)
  if optional then
    wait.despite_interrupt(optional)
  end
end

function Collector:start()
  call(self.functions.start)
  self.gathered_at = wait.now()
  self.due = self.gathered_at + self.period
end

function Collector:stop()
  errors.finally(function()
    gather(self)
  end, function()
    self.gathered_at = nil
    call_to_end(self.functions.stop)
  end)
end

function Collector:collect()
  gather(self)
  local gathered = self.gathered
  self.gathered = {}
  return gathered
end

-- The script gets a copy, which it may keep in its result.
function Collector:result(totals, window, request)
  local result = self.functions.result(sums.add({}, totals), window, request.is_interval == true)
  if not result then
    errors.misuse "result: expected it to return a value"
  end
  return result
end

function Collector:poll(for_host)
  if wait.now() >= self.due then
    self.due = wait.next_on_grid(self.due, self.period)
    gather(self)
  end
  local watched, due = call(self.functions.poll)
  local descriptors = {}
  due = math.min(self.due, check.type(due, "number|nil", "poll: the time") or math.huge)
  for _, item in ipairs(check.type(watched, "table|nil", "poll") or {}) do
    if type(item) ~= "table" then
      table.insert(descriptors, check.descriptor(item, "poll"))
    elseif for_host then
      -- A host that polls this session knows nothing of the sessions, timers and servers inside it.
      due = math.min(due, wait.poll_one(item, descriptors, true))
    end
  end
  return descriptors, due
end

function Collector:finished()
  return call(self.functions.finished)
end

function Collector:close()
  errors.finally(function()
    if self.gathered_at then
      self.gathered_at = nil
      call_to_end(self.functions.stop)
    end
  end, function()
    call_to_end(self.functions.close)
  end)
end

---@param options bs.SessionOptions
---@return bs.Session
function lua_collector.open(options)
  options = lists.copy(check.options(options, OPTIONS, "bs.session"))
  check.type(options.title, "string", "bs.session: title")
  check.type(options.result, "function", "bs.session: result")
  local period = duration.period(options.period or math.huge, "bs.session: period")
  return session.open(options.title, options, function()
    return setmetatable({ functions = options, period = period, gathered = {} }, Collector)
  end)
end

return lua_collector
