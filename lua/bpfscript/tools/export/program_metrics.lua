-- The metrics of BPF programs. Ids, tags and attach points change with a reload, so they are no labels.

local counters = require "bpfscript.measure.programs"
local events = require "bpfscript.events"
local label = require("bpfscript.tools.export.totals").label
local lists = require "bpfscript.util.lists"

local programs = {}

local IDLE = { enabled = 0, running = 0 }

---@class bs.ProgramFeed: bs.Feed
---@field options bs.ProgramCounterOptions
local Feed = { name = "programs" }
Feed.__index = Feed

---The session follows reloads by itself.
function Feed:renewed()
  return not self.session and counters.open(self.options) or nil
end

---@param account bs.Account
---@param row bs.ProgramRow
local function book_event(account, row)
  local labels = "," .. label("event", row.event)
  account:set("program_method_info", 1, labels .. "," .. label("method", row.method))
  -- As long as nothing has run, nothing was missed and the count is zero.
  account:add_share("program_counted_ratio", row.runs > 0 and row or IDLE, labels)
  local value = row.value or row.runs == 0 and 0
  if value and row.event == "run-time" then
    account:add("program_run_seconds_total", value / 1e9)
    account:add("program_nested_seconds_total", (row.nested or 0) / 1e9)
  elseif value and row.unit == "msec" then
    account:add("program_clock_seconds_total", value / 1e9, labels)
  elseif value then
    account:add("program_events_total", value * row.scale, labels)
  end
end

---@param books bs.Ledger
---@param result bs.Counts
---@param now number
function Feed.book(_, books, result, now)
  books:reset("program_instances", 0)
  books:reset("program_extensions", 0)
  books:reset "program_method_info"
  local booked = {}
  for _, row in ipairs(result.rows) do
    ---@cast row bs.ProgramRow
    local program = row.program --[[@as bs.Program]]
    if row.status ~= "not supported" then
      local subject = row:subject()
      local done = booked[subject]
      if not done then
        local account =
          books:account(label("prog", program:label()) .. "," .. label("type", program.type), now)
        done = { account = account, events = {} }
        booked[subject] = done
        account:add("program_instances", row.callback and 0 or 1)
        account:add("program_extensions", row.callback and 0 or #program.extensions)
        account:add("program_runs_total", row.runs)
        account:add("program_lost_runs_total", row.lost)
        account:add("program_gaps_total", row.gap and 1 or 0)
      end
      -- An event may have been named twice.
      if not done.events[row.event] then
        done.events[row.event] = true
        book_event(done.account, row)
      end
    end
  end
end

---@param options bs.MetricsOptions
---@return bs.Feed
function programs.feed(options)
  local named = lists.extend({}, lists.of(options.events or {}))
  local parsed = events.parse(named)
  local clocks = lists.filter(parsed, function(event)
    return event.run_time
  end)
  -- A probe keeps the owner from replacing the program by freplace, so there is none that was not asked for.
  local needs_probes = options.duty or #clocks < #parsed
  local method = options.method ~= "auto" and options.method or needs_probes and "auto" or "stats"
  return setmetatable({
    options = {
      program = options.program or "all",
      events = lists.extend({ not clocks[1] and "run-time" or nil }, named),
      method = method,
      nesting = true,
      frugal = true,
      duty = options.duty,
      forget = true,
    },
  }, Feed)
end

return programs
