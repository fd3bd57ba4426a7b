-- Reads the sample tables that hold a profile's samples.

local lists = require "bpfscript.util.lists"
local sample_table = require "bpfscript.core.sample_table"
local table_views = require "bpfscript.core.table_views"

local tables = {}

---@param list core.SampleTable[]
---@param changes core.TableChanges
---@return core.SampleTable  a finished copy of their samples
function tables.copy(list, changes)
  local sum = sample_table.new()
  for _, samples in ipairs(list) do
    sum:add_all(samples, changes)
  end
  return sum:finish()
end

---A profile may have many tables, some on disk. They are joined only when something needs equal samples as one.
---@param profile bs.Profile
---@return core.SampleTable  with each sample once
function tables.summed(profile)
  local list = profile.tables
  profile.tables = { #list == 1 and list[1]:summed() or tables.copy(list, {}) }
  return profile.tables[1]
end

---@param list core.SampleTable[]
---@return core.SampleTable[]  with those in memory as one. Those on disk may not fit there.
function tables.joined_in_memory(list)
  local in_memory, on_disk = {}, {}
  for _, samples in ipairs(list) do
    table.insert(samples:is_on_disk() and on_disk or in_memory, samples)
  end
  return in_memory[2] and lists.extend(on_disk, { tables.copy(in_memory, {}) }) or list
end

---@param samples core.SampleTable
---@return fun(): bs.Sample?
function tables.each(samples)
  local id, size, frames = 0, samples:size(), {}
  return function()
    id = id + 1
    return id <= size and samples:shared_sample(id, frames) or nil
  end
end

---@param samples core.SampleTable
---@param is_wanted fun(frame: bs.Frame): any
---@param part_of_name? string  frames that lack it are not asked about, which is much quicker
---@return integer[]  the ids of those of its samples' frames
function tables.frames_where(samples, is_wanted, part_of_name)
  return lists.filter(table_views.used_frames(samples, part_of_name), function(id)
    return is_wanted(samples:frame(id))
  end)
end

---Is cheap, since it looks at no stack and joins no tables.
---@param profile bs.Profile
---@return core.LabelSums[]  in which equal labels may recur
function tables.by_labels(profile)
  local all = {}
  for _, samples in ipairs(profile.tables) do
    lists.extend(all, samples:by_labels())
  end
  return all
end

---@param profile bs.Profile
---@param change fun(copy: bs.Sample)  is given each distinct set of labels, and each long wait
---@return bs.Profile
function tables.relabelled(profile, change)
  local sum = sample_table.new()
  for _, samples in ipairs(profile.tables) do
    local labels = samples:by_labels()
    for _, copy in ipairs(labels) do
      change(copy)
    end
    sum:add_all(samples, { labels = labels })
  end
  local waits = lists.map(profile.wait_list, function(wait)
    local copy = lists.copy(wait)
    change(copy)
    return copy
  end)
  return require("bpfscript.profile").from_tables(profile, { sum:finish() }, waits)
end

return tables
