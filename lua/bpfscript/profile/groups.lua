-- Adds samples up by a key, for Profile:group and Profile:top.

local keys = require "bpfscript.profile.keys"
local lists = require "bpfscript.util.lists"
local model = require "bpfscript.profile.model"
local new_table = require "table.new"
local rows = require "bpfscript.profile.rows"
local tables = require "bpfscript.profile.tables"
local text = require "bpfscript.util.text"

local groups = {}

---@class bs.Group
---@field key string|number|boolean
---@field total number
---@field share number  of the profile's total, from 0 to 1
---@field samples number  the count of samples or waits
---@field estimated? boolean  `samples` is an estimate
---@field longest? number
---@field self? number  by frame: the part of `total` in which the frame is the leaf
---@field comm? string  by pid or tid
---@field host? string  by pid or tid, in a profile of several hosts
---@field source? string  by line
---@field stack? bs.Frame[]  by stack

---@class bs.ExampleGroup: bs.Group
---@field example bs.Sample

---@class bs.Groups: bs.Rows
---@field [integer] bs.Group

local FIELDS = { "total", "share", "samples", "estimated", "longest", "self", "comm", "source", "host" }

---@param group bs.Group
---@param sample bs.Sample
local function charge(group, sample)
  group.total, group.samples = group.total + sample.total, group.samples + sample.count
  if sample.estimated then
    group.estimated = true
  end
  if sample.longest then
    group.longest = math.max(group.longest or 0, sample.longest)
  end
end

---@type table<string, fun(group: bs.Group, sample: bs.Sample)>
local DETAILS = {
  pid = function(group, sample)
    -- A process is named after its main thread, or else after the first thread that has a name.
    if sample.pid and sample.comm and (sample.pid == sample.tid or not group.comm) then
      group.comm = sample.comm
    end
  end,
  tid = function(group, sample)
    group.comm = sample.tid and sample.comm or group.comm
  end,
  line = function(group, sample)
    if not group.source and group.key ~= model.NONE then
      group.source = keys.charged_frame(sample).source
    end
  end,
  stack = function(group, sample)
    group.stack = group.stack or model.frames(sample)
  end,
}

---@param samples bs.Sample[]
---@param by bs.GroupKey
---@param detail? fun(group: bs.Group, sample: bs.Sample)
---@return bs.Group[]
local function by_key(samples, by, detail)
  local read = keys.reader(by)
  local is_id = by == "pid" or by == "tid"
  local list, found = {}, {}
  for _, sample in ipairs(samples) do
    local key = read(sample)
    if key == nil and by ~= "helper" then
      key = model.NONE
    end
    if key ~= nil then
      local host = is_id and sample.host or nil
      local identity = keys.identity(key, host)
      local group = found[identity]
      if not group then
        group = new_table(0, 8)
        group.key = key
        group.total, group.share, group.samples = 0, 0, 0
        if host then
          group.host = host
        end
        found[identity] = group
        list[#list + 1] = group
      end
      charge(group, sample)
      if detail then
        detail(group, sample)
      end
    end
  end
  return list
end

local NO_STACK = { stack = { { name = model.NONE } } }

---Charges each sample to every function on its stack, once however often that recurs.
---@param samples bs.Sample[]
---@return bs.Group[]
local function by_frame(samples)
  local list, found, last = {}, {}, {}
  for index, sample in ipairs(samples) do
    local framed = model.leaf(sample) and sample or NO_STACK
    for depth = model.outermost(framed), #framed.stack do
      local name = model.frame_at(framed, depth).name
      if not found[name] then
        found[name] = { key = name, total = 0, share = 0, samples = 0, self = 0 }
        list[#list + 1] = found[name]
      end
      if last[name] ~= index then
        last[name] = index
        charge(found[name], sample)
      end
    end
    local leaf = found[model.leaf(framed).name]
    leaf.self = leaf.self + sample.total
  end
  return list
end

---@param shown bs.Group[]
---@param by string
---@param unit string
---@return string
local function render(shown, by, unit)
  local has_waits = lists.filter(shown, function(group)
    return group.longest
  end)[1]
  local headings = { rows.heading(unit), ">SHARE", has_waits and ">COUNT" or ">SAMPLES" }
  if has_waits then
    headings[#headings + 1] = ">LONGEST"
  end
  if by == "frame" then
    headings[#headings + 1] = ">SELF"
  end
  headings[#headings + 1] = by:upper()
  local lines = lists.map(shown, function(group)
    local cells =
      { rows.amount(group.total, unit, group.estimated), text.percent(group.share), rows.count(group, unit) }
    if has_waits then
      cells[#cells + 1] = group.longest and text.time(group.longest) or ""
    end
    if group.self then
      cells[#cells + 1] = rows.amount(group.self, unit, group.estimated)
    end
    cells[#cells + 1] = rows.label(group)
    return cells
  end)
  return text.table(headings, lines)
end

---@param by bs.GroupKey
---@return string
function groups.key_name(by)
  return type(by) == "string" and by or "key"
end

---@param profile bs.Profile
---@param by bs.GroupKey
---@return bs.Group[]  in no useful order
function groups.sums(profile, by)
  local samples = keys.OF_LABELS[by] and tables.by_labels(profile) or profile.sample_list
  if by == "host" then
    by = function(sample)
      return sample.host or profile.host
    end
  end
  local list = by == "frame" and by_frame(samples) or by_key(samples, by, DETAILS[by])
  for _, group in ipairs(list) do
    group.share = model.share(group.total, profile.total)
  end
  return list
end

---@param a bs.Group
---@param b bs.Group
---@return boolean
local function larger(a, b)
  if a.total ~= b.total then
    return a.total > b.total
  elseif a.key == b.key then
    return (a.host or "") < (b.host or "")
  end
  return keys.before(a.key, b.key)
end

---Stacks of equal weight stay in the profile's order: there are many, and their keys are slow to compare.
---@param a bs.Group
---@param b bs.Group
---@return boolean
local function heavier(a, b)
  return a.total > b.total
end

---@param samples bs.Sample[]
---@param count integer
---@param by bs.GroupKey
---@return bs.ExampleGroup[] largest  without their shares
---@return integer omitted
function groups.largest(samples, count, by)
  local list = by_key(samples, by, function(group, sample)
    ---@cast group bs.ExampleGroup
    group.example = sample
  end)
  local largest = rows.first(list, count, larger) --[=[@as bs.ExampleGroup[]]=]
  return largest, #list - #largest
end

---@param profile bs.Profile
---@param by bs.GroupKey
---@param count? integer  all unless given
---@return bs.Groups
function groups.of(profile, by, count)
  local all = groups.sums(profile, by)
  local name, unit = groups.key_name(by), profile.unit
  local list = rows.first(all, count, by == "stack" and heavier or larger)
  return rows.new(list, {
    omitted = #all - #list,
    by = name,
    fields = FIELDS,
    render = function(shown)
      return render(shown, name, unit)
    end,
  })
end

return groups
