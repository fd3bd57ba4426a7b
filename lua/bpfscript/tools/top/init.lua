-- bs.top: what every BPF program costs, interval by interval.

local check = require "bpfscript.util.check"
local cpus = require "bpfscript.system.cpus"
local duration = require "bpfscript.util.duration"
local errors = require "bpfscript.util.errors"
local ledgers = require "bpfscript.tools.top.cost_history"
local lists = require "bpfscript.util.lists"
local programs = require "bpfscript.bpf.programs"
local snapshots = require "bpfscript.tools.top.snapshot"
local wait = require "bpfscript.system.wait"

local top = {}

---@class bs.TopOptions: bs.TopArrangement
---@field program? bs.Selector

local OPTIONS = {
  program = "string|integer|table",
  sort = snapshots.SORTS,
  reverse = "boolean",
  filter = "string",
  by_name = "boolean",
}

-- Owners are found by a look at every process, which may take no more than this share of the time.
local OWNERS_SHARE, OWNERS_SECONDS = 0.01, 10

---@class bs.Top
---@field arrangement bs.TopArrangement
---@field ledger bs.Ledger
---@field package program bs.Selector
---@field package session bs.Session
---@field package time number
---@field package clock number  this process's CPU time at the last interval
---@field package overhead { statistics: number, process: number }
---@field package warnings string[]  of the latest interval
---@field package owners { allowed: number, due: number }  when to look again
local Top = {}
Top.__index = Top

function Top:__tostring()
  return "top of " .. tostring(self.session)
end

---Attachments and owners change, and a measurement's rows have no owners.
---@param self bs.Top
local function describe_again(self)
  local started, strangers = wait.now(), false
  for _, track in pairs(self.ledger.tracks) do
    strangers = strangers or not track.program.holders
  end
  if started < self.owners.allowed or (started < self.owners.due and not strangers) then
    return
  end
  local clock = os.clock()
  for _, program in ipairs(programs.list(self.program)) do
    if self.ledger.tracks[program.id] then
      self.ledger.tracks[program.id].program = program
    end
  end
  self.owners = { allowed = started + (os.clock() - clock) / OWNERS_SHARE, due = started + OWNERS_SECONDS }
end

---@param self bs.Top
---@param interval bs.Counts
local function record(self, interval)
  self.ledger:add(interval)
  describe_again(self)
  local warnings = lists.extend({}, interval.warnings)
  local taken_off, clock, seconds = 0, os.clock(), math.max(interval.seconds, 1e-9)
  for _, row in
    ipairs(interval.rows --[=[@as bs.ProgramRow[]]=])
  do
    taken_off = taken_off
      + (row.value and (row.raw - row.value) * (row.estimate and row.running / row.enabled or 1) or 0)
    warnings[#warnings + 1] = row.status == "not supported" and row.reason or nil
  end
  self.overhead = { statistics = taken_off / 1e9 / seconds, process = (clock - self.clock) / seconds }
  self.time, self.clock, self.warnings = self.time + interval.seconds, clock, warnings
end

---@return bs.TopSnapshot  the latest interval, as it is arranged now
function Top:snapshot()
  return snapshots.new {
    time = self.time,
    seconds = self.ledger.seconds[self.ledger.now],
    rows = snapshots.rows(self.ledger, self.arrangement),
    by_name = self.arrangement.by_name,
    programs = #lists.sorted_keys(self.ledger.tracks),
    cpus = #cpus.online(),
    total = self.ledger:total(),
    warnings = self.warnings,
    overhead = self.overhead,
  }
end

---@param period bs.Duration
---@param length? bs.Duration
---@return fun(): bs.TopSnapshot?
function Top:every(period, length)
  check.self(self, Top, "top")
  local next_interval = self.session:every(period, length)
  self.clock = os.clock()
  return function()
    local interval = next_interval()
    if interval then
      record(self, interval)
      return self:snapshot()
    end
  end
end

---Shows the live view until the user leaves it.
---@param period bs.Duration
---@param length? bs.Duration
---@return boolean shown  false, at once, where there is no terminal that can show it
function Top:show(period, length)
  check.self(self, Top, "top")
  local step, seconds = duration.seconds(period, "show"), duration.seconds(length or math.huge, "show")
  if step == 0 then
    errors.misuse "show: the period must be above zero"
  end
  local screens = require "bpfscript.system.terminal"
  if not screens.available() then
    return false
  end
  self.session:start()
  self.clock = os.clock()
  require("bpfscript.tools.top.view").run(self, function()
    record(self, self.session:take())
    return self:snapshot()
  end, step, seconds)
  self.session:stop()
  return true
end

function Top:close()
  check.self(self, Top, "top")
  self.session:close()
end

---@param options? bs.TopOptions
---@return bs.Top
function top.open(options)
  options = check.options(options, OPTIONS, "bs.top")
  local program = options.program or "all"
  return setmetatable({
    program = program,
    session = require("bpfscript.measure.counters").open {
      program = program,
      events = "run-time",
      method = "stats",
      nesting = true,
      frugal = true,
      forget = true,
    },
    arrangement = lists.copy(options),
    ledger = ledgers.new(),
    time = 0,
    owners = { allowed = 0, due = 0 },
  }, Top)
end

return top
