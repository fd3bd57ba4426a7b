-- Totals under labels that outlast the programs and cgroups that they are about, and their Prometheus text.

local buffer = require "string.buffer"
local lists = require "bpfscript.util.lists"
local text = require "bpfscript.util.text"

local ledger = {}

-- A name that ends in _total is a counter's; the others are gauges.
local HELP = {
  program_runs_total = "Runs of the BPF programs of this name and type.",
  program_run_seconds_total = "Time in those runs, less the cost of measuring it.",
  program_nested_seconds_total = "The part of that time that is in another exported program's too.",
  program_extensions = "freplace programs that they hold, and whose time is part of theirs.",
  program_events_total = "Events in those runs, less the cost of measuring them.",
  program_clock_seconds_total = "Clock events in those runs, less the cost of measuring them.",
  program_lost_runs_total = "Runs that could not be measured, and were costed at the mean of the others.",
  program_gaps_total = "Reads before which runs may have been missed.",
  program_counted_ratio = "Share of the last minute or two in which the event was counted.",
  program_instances = "Programs of this name and type in the last read.",
  program_method_info = "How the event is measured.",
  cgroup_events_total = "Events in the cgroup and those below it.",
  cgroup_clock_seconds_total = "Clock events in the cgroup and those below it.",
  cgroup_counted_ratio = "Share of the cgroup's CPU time of the last minute or two in which the event was counted.",
  last_read_timestamp_seconds = "When the counters were last read without an error.",
  read_errors_total = "Reads that failed.",
}

local RATIO_SECONDS = 60

---Everything about one program name, one cgroup or one source.
---@class bs.Account
---@field labels string  as they are written
---@field seen number  when it was last in a read
---@field values table<string, table<string, number>>  by metric, then by its further labels as written
---@field times table<string, number[]>  by labels: enabled and running in this minute, then in the one before
---@field turned number  when this minute began
local Account = {}
Account.__index = Account

---@param name string
---@param value string
---@return string
function ledger.label(name, value)
  return ('%s="%s"'):format(name, (text.printable(value):gsub('[\\"]', "\\%0")))
end

---@param metric string
---@param value number
---@param labels? string  each with a comma before it
function Account:set(metric, value, labels)
  self.values[metric] = self.values[metric] or {}
  self.values[metric][labels or ""] = value
end

---@param metric string
---@param amount number
---@param labels? string
function Account:add(metric, amount, labels)
  self:set(metric, ((self.values[metric] or {})[labels or ""] or 0) + math.max(amount, 0), labels)
end

---@param metric string
---@param row { enabled: number, running: number }
---@param labels string
function Account:add_share(metric, row, labels)
  local times = self.times[labels] or { 0, 0, 0, 0 }
  self.times[labels], times[1], times[2] = times, times[1] + row.enabled, times[2] + row.running
  local enabled = times[1] + times[3]
  self:set(metric, enabled > 0 and math.min(1, (times[2] + times[4]) / enabled) or 1, labels)
end

---@class bs.Ledger
---@field package accounts table<string, bs.Account>
local Ledger = {}
Ledger.__index = Ledger

---@param labels string
---@param now number
---@return bs.Account
function Ledger:account(labels, now)
  local account = self.accounts[labels]
    or setmetatable({ labels = labels, values = {}, times = {}, turned = now }, Account)
  if now >= account.turned + RATIO_SECONDS then
    account.turned = now
    for _, times in pairs(account.times) do
      times[1], times[2], times[3], times[4] = 0, 0, times[1], times[2]
    end
  end
  self.accounts[labels], account.seen = account, now
  return account
end

---@param metric string
---@param value? number  nil takes its series away
function Ledger:reset(metric, value)
  for _, account in pairs(self.accounts) do
    account.values[metric] = account.values[metric] and value and { [""] = value }
  end
end

---@param time number
function Ledger:forget_before(time)
  for labels, account in pairs(self.accounts) do
    self.accounts[labels] = account.seen >= time and account or nil
  end
end

---@return string
function Ledger:render()
  local written, order = buffer.new(), lists.sorted_keys(self.accounts)
  for _, metric in ipairs(lists.sorted_keys(HELP)) do
    local kind = metric:find "_total$" and "counter" or "gauge"
    local heading = ("# HELP bpfscript_%s %s\n# TYPE bpfscript_%s %s\n"):format(
      metric,
      HELP[metric],
      metric,
      kind
    )
    for _, labels in ipairs(order) do
      local series = self.accounts[labels].values[metric]
      for _, more in ipairs(series and lists.sorted_keys(series) or {}) do
        local value = series[more]
        written:put(heading, "bpfscript_", metric, "{", labels, more, "} ")
        written:putf(value % 1 == 0 and "%.0f\n" or "%.15g\n", value)
        heading = ""
      end
    end
  end
  return written:tostring()
end

---@return bs.Ledger
function ledger.new()
  return setmetatable({ accounts = {} }, Ledger)
end

return ledger
