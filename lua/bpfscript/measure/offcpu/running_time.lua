-- Splits each thread's exact running time among the stacks of its on-CPU samples.

local lists = require "bpfscript.util.lists"

local running_time = {}

local NO_SAMPLES = { { name = "[running]", kind = "marker" } }

---Rows of running time that belong together, and the samples that split them.
---@class bs.RunningShare
---@field rows table[]
---@field time number  of the rows
---@field samples table[]
---@field weight number  of the samples

---@param row table
---@return string  a key made of the row's thread, name and cgroup
local function labels_of(row)
  return ("%d\0%s\0%s"):format(row.tid or 0, row.comm or "", row.cgroup or "")
end

---A thread has a share for each name and cgroup that it had. A sample that fits none goes to its last one.
---@param rows table[]
---@param samples table[]
---@return bs.RunningShare[]
local function shares_of(rows, samples)
  local shares, by_labels, by_tid = {}, {}, {}
  for _, row in ipairs(rows) do
    local labels = labels_of(row)
    local share = by_labels[labels]
    if not share then
      share = { rows = {}, time = 0, samples = {}, weight = 0 }
      shares[#shares + 1] = share
      by_labels[labels] = share
      by_tid[row.tid or 0] = share
    end
    share.rows[#share.rows + 1] = row
    share.time = share.time + row.total
  end
  for _, sample in ipairs(samples) do
    local share = sample.tid and (by_labels[labels_of(sample)] or by_tid[sample.tid])
    if share then
      share.samples[#share.samples + 1] = sample
      share.weight = share.weight + sample.total
    end
  end
  return shares
end

---@param builder bs.ProfileBuilder
---@param row table
---@param share bs.RunningShare
local function add_row(builder, row, share)
  local part = lists.copy(row)
  part.longest, part.estimated, part.count = nil, nil, 0
  if share.weight == 0 then
    local is_lost = row.stack[1] and row.stack[1].name == "[lost]"
    part.stack = is_lost and row.stack or NO_SAMPLES
    builder:add(part)
    return
  end
  -- Rounding the running sum, rather than each part, keeps the total exact.
  local weight, given = 0, 0
  for _, sample in ipairs(share.samples) do
    weight = weight + sample.total
    part.total = math.floor(row.total * (weight / share.weight) + 0.5) - given
    part.stack = sample.stack
    part.count = math.floor(sample.count * row.total / share.time + 0.5)
    given = given + part.total
    builder:add(part)
  end
end

---@param builder bs.ProfileBuilder
---@param rows table[]  of running time, in nanoseconds
---@param samples table[]  in any unit
function running_time.add(builder, rows, samples)
  for _, share in ipairs(shares_of(rows, samples)) do
    for _, row in ipairs(share.rows) do
      add_row(builder, row, share)
    end
  end
end

return running_time
