-- Adds counts up, over time or over programs, and takes their mean. A sum carries the scatter of its parts and
-- not the parts themselves, so its size does not grow with their number.

local counts = require "bpfscript.counts"
local lists = require "bpfscript.util.lists"
local losses = require "bpfscript.util.losses"

local arithmetic = {}

local PER_RUN = { "per_run", "raw_per_run" }
local RUN_TOTALS = { "runs", "lost", "raw", "nested", "samples" }
local AVERAGED = { "enabled", "running", "runs", "lost", "raw", "nested" }

---Adds `more[field]` to `sum[field]`, and joins their scatter by Chan's formula.
---@param sum bs.CountRow|bs.CountsFields
---@param more bs.CountRow|bs.Counts
---@param field "value"|"seconds"
local function add_with_scatter(sum, more, field)
  local parts, more_parts = sum.parts or 1, more.parts or 1
  local distance = more[field] / more_parts - sum[field] / parts
  local between = distance ^ 2 * parts * more_parts / (parts + more_parts)
  sum.squares = (sum.squares or 0) + (more.squares or 0) + between
  sum.parts = parts + more_parts
  sum[field] = sum[field] + more[field]
end

---Turns `sum[field]` into the mean of its parts, with its standard error as a share of it.
---@param sum bs.CountRow|bs.CountsFields
---@param field "value"|"seconds"
local function divide_by_parts(sum, field)
  local parts = sum.parts or 1
  sum[field] = sum[field] and sum[field] / parts
  sum.variance = 0
  if parts > 1 and sum[field] ~= 0 then
    sum.variance = math.sqrt(sum.squares / (parts - 1) / parts) / math.abs(sum[field])
  end
  sum.parts, sum.squares = nil, nil
end

---Adds the figures that only rows about programs and points have.
---@param sum bs.ProgramRow|table
---@param more bs.ProgramRow|table
local function add_runs(sum, more)
  local runs = sum.runs + more.runs
  for _, key in ipairs(PER_RUN) do
    if sum[key] and more[key] and runs > 0 then
      sum[key] = (sum[key] * sum.runs + more[key] * more.runs) / runs
    else
      sum[key] = sum[key] or more[key]
    end
  end
  for _, key in ipairs(RUN_TOTALS) do
    if more[key] then
      sum[key] = (sum[key] or 0) + more[key]
    end
  end
  if sum.histogram and more.histogram then
    sum.histogram = require("bpfscript.counts.histogram").merge(sum.histogram, more.histogram)
  else
    sum.histogram = sum.histogram or more.histogram
  end
  sum.gap = sum.gap or more.gap
  sum.estimate = sum.estimate or more.estimate
  if sum.value and runs > 0 then
    sum.reason = nil
  end
end

---Call it while `sum` has only its own runs.
---@param sum bs.ProgramRow|table
---@param more bs.ProgramRow|table
local function add_hooks(sum, more)
  local function mean(own, other)
    return ((own or 0) * sum.runs + (other or 0) * more.runs) / math.max(sum.runs + more.runs, 1e-9)
  end
  if sum.hook_per_run_max or more.hook_per_run_max then
    sum.hook_per_run_max =
      mean(sum.hook_per_run_max or sum.hook_per_run, more.hook_per_run_max or more.hook_per_run)
  end
  if sum.hook_per_run or more.hook_per_run then
    sum.hook_per_run = mean(sum.hook_per_run, more.hook_per_run)
  end
  sum.hook_shared = sum.hook_shared or more.hook_shared
  sum.hook_reason = sum.hook_reason or more.hook_reason
  if sum.hook_reason then
    sum.hook_per_run, sum.hook_per_run_max, sum.hook_shared = nil, nil, nil
  end
end

---The runs of a program whose hook was known only later, or earlier, cost what the others did.
---@param row bs.ProgramRow|table
---@param other bs.ProgramRow|table  of the same program
---@return bs.ProgramRow|table
local function with_hook_of(row, other)
  if not (row.hook_reason and other.hook_per_run) then
    return row
  end
  local copy = lists.copy(row)
  copy.hook_per_run, copy.hook_per_run_max, copy.hook_reason = other.hook_per_run, other.hook_per_run_max, nil
  return copy
end

---@param row bs.CountRow
---@return boolean  whether it is about one key, CPU or thread of a probe point, or one payer of a program
local function is_keyed(row)
  return (row.key or row.point and (row.cpu or row.tid)) ~= nil
end

---@return fun(row: bs.CountRow): string  a key for each row of one result; an event may be asked for twice
local function row_keys()
  local repeats = {}
  return function(row)
    local key = row.event .. "\0" .. row:subject()
    repeats[key] = (repeats[key] or 0) + 1
    return repeats[key] .. " " .. key
  end
end

---A sum with an estimate in it is one too, and its methods say of what kind.
---@param sum bs.ProgramRow|table
---@param more bs.ProgramRow|table
local function keep_estimates_method(sum, more)
  if more.estimate and not sum.estimate then
    sum.method, sum.runs_method = more.method, more.runs_method
  end
end

---@param earlier bs.CountRow?
---@param row bs.CountRow
---@return bs.CountRow  which has the names of the later row, since a thread can change its own
local function row_sum(earlier, row)
  local sum = lists.copy(earlier and with_hook_of(row, earlier) or row)
  sum.variance = nil
  if not earlier then
    return sum
  end
  sum.enabled = sum.enabled + earlier.enabled
  sum.running = sum.running + earlier.running
  sum.warning = sum.warning or earlier.warning
  if sum.value and earlier.value then
    add_with_scatter(sum, earlier, "value")
  elseif earlier.value then
    sum.status, sum.reason = earlier.status, earlier.reason
    sum.value, sum.parts, sum.squares = earlier.value, earlier.parts, earlier.squares
  end
  if sum.runs then
    keep_estimates_method(sum, earlier)
    add_hooks(sum, with_hook_of(earlier, row))
    add_runs(sum, earlier)
  end
  return sum
end

---Where no key occurred, a point or program has a row without a key, which says so. A sum with keys drops it.
---@param rows bs.CountRow[]
---@return bs.CountRow[]
local function without_placeholders(rows)
  local has_keys = {}
  local function target_of(row)
    if row.point then
      return row.point .. "\0" .. (row.cgroup or "")
    end
    return ("%s\0%s"):format(row.program and row.program.id, row.func)
  end
  for _, row in ipairs(rows) do
    if is_keyed(row) then
      has_keys[target_of(row)] = true
    end
  end
  return lists.filter(rows, function(row)
    return not row.runs or row.runs > 0 or is_keyed(row) or not has_keys[target_of(row)]
  end)
end

---@param all bs.Counts[]
---@return bs.Counts
function arithmetic.sum(all)
  local first, record = all[1], losses.new()
  local sum = { rows = {}, seconds = first.seconds, parts = first.parts, squares = first.squares, lost = 0 }
  local positions, methods, removed = {}, {}, {}
  for index, result in ipairs(all) do
    local key_of = row_keys()
    for _, row in ipairs(result.rows) do
      local key = key_of(row)
      local position = positions[key] or #sum.rows + 1
      positions[key] = position
      sum.rows[position] = row_sum(sum.rows[position], row)
    end
    if index > 1 then
      add_with_scatter(sum, result, "seconds")
    end
    if result.runs then
      sum.runs = (sum.runs or 0) + result.runs
    end
    for method in result.method:gmatch "[^+]+" do
      if method ~= "none" then
        table.insert(methods, method)
      end
    end
    if result.removed then
      sum.removed = lists.unique(lists.extend(removed, result.removed))
    end
    sum.lost = sum.lost + result.lost
    record:add(result)
  end
  sum.rows = without_placeholders(sum.rows)
  sum.method = methods[1] and table.concat(lists.unique(methods), "+") or "none"
  return counts.new(record:write_to(sum))
end

---@param result bs.Counts
---@return bs.Counts
function arithmetic.mean(result)
  local mean, parts = arithmetic.sum { result }, result.parts
  for _, row in ipairs(mean.rows) do
    -- A key has no row in a result in which it did not occur, and counts as zero there.
    local absences = parts - (row.parts or 1)
    if absences > 0 and row.value and is_keyed(row) then
      local zeros = { value = 0, parts = absences } --[[@as table]]
      add_with_scatter(row, zeros, "value")
    end
    divide_by_parts(row, "value")
    for _, key in ipairs(AVERAGED) do
      row[key] = row[key] and row[key] / parts
    end
  end
  divide_by_parts(mean, "seconds")
  mean.runs = mean.runs and mean.runs / parts
  mean.repeats = parts
  return counts.new(mean)
end

---@param result bs.Counts
---@return bs.Counts  a copy that does not know its parts
function arithmetic.as_one(result)
  local copy = arithmetic.sum { result }
  copy.parts, copy.squares = nil, nil
  for _, row in ipairs(copy.rows) do
    row.parts, row.squares = nil, nil
  end
  return copy
end

---@param row bs.ProgramRow|table  loses the part of its figures that is in another row's too
local function drop_nested(row)
  if row.nested and row.value > 0 then
    local own = 1 - row.nested / row.value
    row.value = row.value - row.nested
    row.raw = math.floor(row.raw * own + 0.5)
    row.per_run, row.raw_per_run = row.per_run * own, row.raw_per_run * own
    row.nested = nil
  end
end

---@param sum bs.ProgramRow|table
---@param row bs.ProgramRow|table  of another program
local function add_program(sum, row)
  if sum.value and not row.value then
    sum.status, sum.reason = row.status, row.reason
  end
  -- A sum with a part missing would pass for the whole.
  sum.value = sum.value and row.value and sum.value + row.value
  add_hooks(sum, row)
  add_runs(sum, row)
  if not sum.value then
    sum.raw, sum.per_run, sum.raw_per_run = nil, nil, nil
  end
  sum.warning = sum.warning or row.warning
end

---@param result bs.Counts
---@return bs.Counts
function arithmetic.sum_programs(result)
  -- The scatter of a sum over programs does not follow from that of each program.
  local copy, key_of = arithmetic.as_one(result), row_keys()
  local rows, by_key = {}, {}
  for _, row in
    ipairs(copy.rows --[=[@as bs.ProgramRow[]]=])
  do
    local repetition = key_of(row):match "^%d+"
    drop_nested(row)
    if row.callback then
      row.func, row.callback = nil, nil
    end
    row.program, row.hook_shared = nil, nil
    local key = ("%s %s\0%s"):format(repetition, row.event, row:subject())
    if by_key[key] then
      add_program(by_key[key], row)
    else
      by_key[key] = row
      table.insert(rows, row)
    end
  end
  copy.rows, copy.repeats = without_placeholders(rows), result.repeats
  return counts.new(copy)
end

return arithmetic
