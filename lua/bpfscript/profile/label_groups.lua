-- Adds samples up by what their labels say, or a script's function does.

local keys = require "bpfscript.profile.keys"
local model = require "bpfscript.profile.model"
local tables = require "bpfscript.profile.tables"

local label_groups = {}

---@param group bs.Group
---@param sample bs.Sample
function label_groups.charge(group, sample)
  group.total, group.samples = group.total + sample.total, group.samples + sample.count
  if sample.estimated then
    group.estimated = true
  end
  if sample.longest then
    group.longest = math.max(group.longest or 0, sample.longest)
  end
end

---A thread has several names if it calls exec or renames itself. It goes by the one with most of its time, and a
---process by that of its main thread, or else of its first thread that has a name.
---@param label_sums core.LabelSums[]
---@param by "pid"|"tid"
---@return fun(group: bs.Group, sample: bs.Sample)
local function namer(label_sums, by)
  local names, totals, most = {}, {}, {}
  for _, labels in ipairs(label_sums) do
    if labels[by] and labels.comm then
      local id = keys.identity(labels[by], labels.host)
      names[id] = names[id] or labels.comm
      if labels[by] == labels.tid then
        local key = ("%s\0%s"):format(id, labels.comm)
        totals[key] = (totals[key] or 0) + labels.total
        if totals[key] > (most[id] or -math.huge) then
          names[id], most[id] = labels.comm, totals[key]
        end
      end
    end
  end
  return function(group, sample)
    group.comm = group.comm or sample[by] and names[keys.identity(sample[by], sample.host)]
  end
end

---@param group bs.Group
---@param sample bs.Sample
local function add_waker_ids(group, sample)
  local waker = keys.waker_of(sample) or {}
  group.waker_pid, group.waker_tid = waker.pid, waker.tid
end

---@param read fun(sample: bs.Sample): any
---@param by? bs.GroupKey  what `read` stands for
---@param detail? fun(group: bs.Group, sample: bs.Sample)  for the keys that stand for threads
---@return fun(sample: bs.Sample): bs.Group  gives a sample's group, and does not charge it
---@return bs.Group[]  those that it has given so far
local function finder(read, by, detail)
  local list, found = {}, {}
  local function find(sample)
    local key, host = read(sample), detail and sample.host
    if key == nil then
      key = model.NONE
    end
    local waker = by == "waker" and keys.waker_of(sample)
    local identity = keys.identity(waker and keys.thread_name(waker) or key, host)
    local group = found[identity]
    if not group then
      group = { key = key, total = 0, share = 0, samples = 0 }
      if host then
        group.host = host
      end
      found[identity] = group
      list[#list + 1] = group
    end
    if detail then
      detail(group, sample)
    end
    return group
  end
  return find, list
end

---@param profile bs.Profile
---@param by bs.GroupKey  not one of keys.OF_STACKS
---@param label_sums? core.LabelSums[]  the profile's, if they are at hand
---@return fun(sample: bs.Sample): bs.Group  gives a sample's group, and does not charge it
---@return bs.Group[]  those that it has given so far
function label_groups.finder(profile, by, label_sums)
  local read = keys.reader(by)
  if by == "host" then
    read = function(sample)
      return sample.host or profile.host
    end
  elseif by == "executable" or by == "command" then
    read = require("bpfscript.profile.process_records").reader(profile, by)
  elseif by == "pid" or by == "tid" then
    return finder(read, by, namer(label_sums or tables.by_labels(profile), by --[[@as "pid"|"tid"]]))
  end
  return finder(read, by, by == "waker" and add_waker_ids or nil)
end

---@param each_sample fun(): bs.Sample?
---@param find fun(sample: bs.Sample): bs.Group
---@param list bs.Group[]  which `find` fills
---@return bs.Group[] list
local function charged(each_sample, find, list)
  for sample in each_sample do
    label_groups.charge(find(sample), sample)
  end
  return list
end

---@param each_sample fun(): bs.Sample?
---@param read fun(sample: bs.Sample): any
---@return bs.Group[]  in no useful order, and without shares
function label_groups.by_reader(each_sample, read)
  return charged(each_sample, finder(read))
end

---@param profile bs.Profile
---@param needs_stacks boolean
---@return fun(): bs.Sample?
function label_groups.each(profile, needs_stacks)
  return needs_stacks and profile:samples() or model.each(tables.by_labels(profile))
end

---@param profile bs.Profile
---@param by bs.GroupKey  not one of keys.OF_STACKS
---@return bs.Group[]  in no useful order, and without shares
function label_groups.sums(profile, by)
  if type(by) == "function" then
    return label_groups.by_reader(profile:samples(), keys.reader(by))
  end
  local label_sums = tables.by_labels(profile)
  return charged(model.each(label_sums), label_groups.finder(profile, by, label_sums))
end

---The order of rows with equal figures.
---@param a bs.Group|bs.Change
---@param b bs.Group|bs.Change
---@return boolean
function label_groups.before(a, b)
  if a.key ~= b.key then
    return keys.before(a.key, b.key)
  elseif a.host ~= b.host then
    return (a.host or "") < (b.host or "")
  end
  return (a.waker_tid or 0) < (b.waker_tid or 0)
end

---@param a bs.Group
---@param b bs.Group
---@return boolean
function label_groups.larger(a, b)
  return a.total > b.total or (a.total == b.total and label_groups.before(a, b))
end

return label_groups
