-- Adds samples up by a key, for Profile:group and Profile:top.

local keys = require "bpfscript.profile.keys"
local lists = require "bpfscript.util.lists"
local model = require "bpfscript.profile.model"
local rows = require "bpfscript.profile.rows"
local stack_groups = require "bpfscript.profile.stack_groups"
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
}

---@param each_sample fun(): bs.Sample?
---@param read fun(sample: bs.Sample): any
---@param detail? fun(group: bs.Group, sample: bs.Sample)  is given for the ids of threads
---@return bs.Group[]
local function by_key(each_sample, read, detail)
  local list, found = {}, {}
  for sample in each_sample do
    local key, host = read(sample), detail and sample.host
    if key == nil then
      key = model.NONE
    end
    local identity = keys.identity(key, host)
    local group = found[identity]
    if not group then
      group = { key = key, total = 0, share = 0, samples = 0 }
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
---@param by bs.GroupKey  not one of keys.OF_STACKS
---@return bs.Group[]  in no useful order
function groups.sums(profile, by)
  local read = keys.reader(by)
  if by == "host" then
    read = function(sample)
      return sample.host or profile.host
    end
  elseif by == "executable" or by == "command" then
    read = require("bpfscript.profile.process_records").reader(profile, by)
  end
  local each_sample = type(by) == "function" and profile:samples() or model.each(tables.by_labels(profile))
  local list = by_key(each_sample, read, DETAILS[by])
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

---@param profile bs.Profile
---@param by bs.GroupKey
---@param count? integer
---@return bs.Group[]
---@return integer omitted
local function largest(profile, by, count)
  if not keys.OF_STACKS[by] then
    local all = groups.sums(profile, by)
    local list = rows.first(all, count, larger)
    return list, #all - #list
  end
  local function fill_figures(group, grouping, id)
    stack_groups.fill_figures(group, grouping, id)
    group.share = model.share(group.total, profile.total)
    if by == "frame" then
      group.self = select(5, grouping:sums(id))
    end
  end
  return stack_groups.rows(
    tables.summed(profile),
    by --[[@as core.StackKey]],
    { count = count, fill_figures = fill_figures }
  )
end

---@param profile bs.Profile
---@param by bs.GroupKey
---@param count? integer  all unless given
---@return bs.Groups
function groups.of(profile, by, count)
  local name, unit = groups.key_name(by), profile.unit
  local list, omitted = largest(profile, by, count)
  return rows.new(list, {
    omitted = omitted,
    by = name,
    fields = FIELDS,
    render = function(shown)
      return render(shown, name, unit)
    end,
  })
end

return groups
