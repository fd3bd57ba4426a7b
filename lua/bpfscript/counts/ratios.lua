-- The figures that perf derives from counts: CPUs utilized, rates, instructions per cycle and miss ratios.

local ratios = {}

---@class bs.Ratio
---@field value number
---@field unit string
---@field decimals integer
---@field percent? boolean

local CLOCK = "clock"
local IS_CLOCK = { ["task-clock"] = true, ["cpu-clock"] = true, ["run-time"] = true }

-- For a generic event: the event that it is divided by, the unit, and the decimals.
local QUOTIENTS = {
  cycles = { CLOCK, "GHz", 3 },
  instructions = { "cycles", "insn per cycle", 2 },
  ["branch-misses"] = { "branches", "of all branches", 2, percent = true },
  ["cache-misses"] = { "cache-references", "of all cache refs", 3, percent = true },
  ["stalled-cycles-frontend"] = { "cycles", "frontend cycles idle", 2, percent = true },
  ["stalled-cycles-backend"] = { "cycles", "backend cycles idle", 2, percent = true },
  ["L1-dcache-load-misses"] = { "L1-dcache-loads", "of all L1-dcache accesses", 2, percent = true },
  ["L1-icache-load-misses"] = { "L1-icache-loads", "of all L1-icache accesses", 2, percent = true },
  ["LLC-load-misses"] = { "LLC-loads", "of all LL-cache accesses", 2, percent = true },
  ["dTLB-load-misses"] = { "dTLB-loads", "of all dTLB cache accesses", 2, percent = true },
  ["iTLB-load-misses"] = { "iTLB-loads", "of all iTLB cache accesses", 2, percent = true },
}
local RATES = { { 1e9, "G/sec" }, { 1e6, "M/sec" }, { 1e3, "K/sec" } }

---Counts are divided only where they are about the same thing, in the same privilege levels on the same PMU.
---@param row bs.CountRow
---@param event string
---@return string
local function key_of(row, event)
  local levels = ""
  if event ~= CLOCK then
    levels = (row.pmu or "") .. (row.modifiers or ""):gsub("[^ukhGHI]", "")
  end
  return ("%s %s %s"):format(event, levels, row:subject())
end

---@param per_second number
---@return bs.Ratio
local function rate(per_second)
  for _, size in ipairs(RATES) do
    if per_second > size[1] then
      return { value = per_second / size[1], unit = size[2], decimals = 3 }
    end
  end
  return { value = per_second, unit = "/sec", decimals = 3 }
end

---A call's run-time includes its sleep, so it is no clock of a CPU.
---@param row bs.CountRow
---@return boolean
local function is_wall_time(row)
  return row.point ~= nil and row.event == "run-time"
end

---@param result bs.Counts
---@return table<bs.CountRow, bs.Ratio>
function ratios.of(result)
  local known, found, rows = {}, {}, {}
  for _, row in ipairs(result.rows) do
    if is_wall_time(row) and row.value and result.seconds > 0 then
      found[row] = { value = row.value / 1e9 / result.seconds, unit = "calls in progress", decimals = 3 }
    elseif not (is_wall_time(row) or row.is_value) then
      table.insert(rows, row)
    end
  end
  for _, row in ipairs(rows) do
    if (row.generic or IS_CLOCK[row.event]) and row.value and row.value > 0 then
      known[key_of(row, IS_CLOCK[row.generic or row.event] and CLOCK or row.generic)] = row.value
    end
  end
  for _, row in ipairs(rows) do
    local quotient = QUOTIENTS[row.generic]
    local divisor = row.value and known[key_of(row, quotient and quotient[1] or CLOCK)]
    if row.value and IS_CLOCK[row.generic or row.event] and result.seconds > 0 then
      found[row] = { value = row.value / 1e9 / result.seconds, unit = "CPUs utilized", decimals = 3 }
    elseif divisor and quotient then
      local value = row.value / divisor * (quotient.percent and 100 or 1)
      found[row] = { value = value, unit = quotient[2], decimals = quotient[3], percent = quotient.percent }
    elseif divisor then
      found[row] = rate(row.value / divisor * 1e9)
    end
  end
  return found
end

return ratios
