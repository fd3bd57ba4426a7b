-- The result of bs.top: a row for each program, the total, and what measuring cost.

local bs = require "bpfscript"
local top_columns = require "bpfscript.tools.top.top_columns"
local top_maps = require "bpfscript.tools.top.top_maps"

local snapshot = {}

---@class bs.TopSnapshot
---@field time number  since measuring began
---@field seconds number
---@field rows bs.TopRow[]
---@field programs integer  whatever the filter hides, like the total
---@field cpus integer
---@field by_name? boolean
---@field by_owner? boolean
---@field total bs.TopRates  in which time that two rows share counts once
---@field method string
---@field warnings string[]  what could not be measured
---@field complete boolean
---@field overhead { statistics: number, process: number }  shares of one CPU
local Snapshot = {}
Snapshot.__index = Snapshot

---@param total bs.TopRates
---@return string
local function hook_percent(total)
  local share = total.hook_cpu or 0
  return total.hook_is_least and (">%.2f"):format(share * 100) or top_columns.percent(share)
end

---@return string[]  the lines above the table
function Snapshot:summary()
  local total, overhead, percent = self.total, self.overhead, top_columns.percent
  return {
    ("total: %s, %s%% of a CPU (%s%% of %s), %s runs/s%s"):format(
      bs.text.plural(self.programs, "program"),
      percent(total.cpu),
      percent(total.cpu / self.cpus),
      bs.text.plural(self.cpus, "CPU"),
      top_columns.rate(total.runs_per_second),
      total.hook_cpu and ("; hooks %s%%"):format(hook_percent(total)) or ""
    ),
    ("overhead: %s%% of a CPU in this process, at least %s%% in run statistics"):format(
      percent(overhead.process),
      percent(overhead.statistics)
    ),
  }
end

local MARKS = {
  { "tail_calls", "+ includes the programs that it reaches by tail calls" },
  { "extensions", "+ includes the freplace programs that it holds" },
  { "estimate", "~ estimated from a burst" },
  { "hook_is_least", "> by the cheapest of its hooks" },
  { "hook_reason", "? CPU% lacks a hook whose cost is not known" },
}

---@return string?  the warnings, and the meaning of the marks that rows have
function Snapshot:legend()
  local parts = bs.lists.map(self.warnings, bs.text.printable)
  parts[#parts + 1] = top_maps.nearly_full(self.rows)
  for _, mark in ipairs(MARKS) do
    local marked = bs.lists.filter(self.rows, function(row)
      return row[mark[1]]
    end)
    if marked[1] then
      table.insert(parts, mark[2])
    end
  end
  return parts[1] and table.concat(parts, "; ")
end

function Snapshot:__tostring()
  local columns = bs.lists.filter(top_columns.in_order(self.by_owner), function(column)
    return column.heading ~= "HISTORY"
  end)
  local headings = bs.lists.map(columns, function(column)
    return column.heading
  end)
  local lines = self:summary()
  lines[3] = bs.text.table(
    headings,
    bs.lists.map(self.rows, function(row)
      return bs.lists.map(columns, function(column)
        return column.show(row)
      end)
    end)
  )
  lines[4] = self:legend()
  return table.concat(lines, "\n")
end

local JSON_ORDER =
  { "interval", "prog", "prog-id", "prog-ids", "type", "cpu-percent", "runs", "runs-per-second" }

---@return string  an object for each row, then one for the total, without a final newline
function Snapshot:json()
  local function encode(rates, object)
    object.interval = bs.json.fixed(self.time, 6)
    object.runs = rates.runs
    object["cpu-percent"] = bs.json.fixed(rates.cpu * 100, 6)
    object["per-run"] = bs.json.fixed(rates.per_run, 3)
    object["hook-per-run"] = bs.json.fixed(rates.hook_per_run, 3)
    object["hook-cpu-percent"] = bs.json.fixed(rates.hook_cpu and rates.hook_cpu * 100, 6)
    object["hook-is-least"], object["hook-reason"] = rates.hook_is_least, rates.hook_reason
    object["runs-per-second"] = bs.json.fixed(rates.runs_per_second, 3)
    return bs.json.encode(object, JSON_ORDER)
  end
  local lines = bs.lists.map(self.rows, function(row)
    local object = {
      prog = row.name,
      type = row.type,
      attach = row.attach,
      owner = row.owner,
      ["tail-calls"] = row.tail_calls,
      extensions = row.extensions,
      estimate = row.estimate or nil,
      maps = top_maps.json(row.maps),
    }
    if self.by_name or self.by_owner then
      object["prog-ids"] = row.ids
    else
      object["prog-id"] = row.ids[1]
    end
    return encode(row, object)
  end)
  lines[#lines + 1] = encode(self.total, {
    programs = self.programs,
    cpus = self.cpus,
    warnings = self.warnings[1] and self.warnings,
    ["process-percent"] = bs.json.fixed(self.overhead.process * 100, 6),
    ["statistics-percent"] = bs.json.fixed(self.overhead.statistics * 100, 6),
  })
  return table.concat(lines, "\n")
end

---@param fields table  becomes the snapshot
---@return bs.TopSnapshot
function snapshot.new(fields)
  return setmetatable(fields, Snapshot)
end

return snapshot
