-- Adds samples up by a key, for Profile:group and Profile:top.

local key_columns = require "bpfscript.profile.key_columns"
local key_lists = require "bpfscript.profile.key_lists"
local keys = require "bpfscript.profile.keys"
local label_groups = require "bpfscript.profile.label_groups"
local lists = require "bpfscript.util.lists"
local model = require "bpfscript.profile.model"
local rows = require "bpfscript.profile.rows"
local stack_groups = require "bpfscript.profile.stack_groups"
local tables = require "bpfscript.profile.tables"
local text = require "bpfscript.util.text"

local groups = {}

---@class bs.Group
---@field key string|number|boolean
---@field keys? (string|number|boolean)[]  by several keys; `key` is then these as text
---@field total number
---@field share number  of the profile's total, from 0 to 1
---@field samples number  the count of samples or waits
---@field estimated? boolean  `samples` is an estimate
---@field longest? number
---@field self? number  by frame: the part of `total` in which the frame is the leaf
---@field comm? string  by pid or tid
---@field host? string  by pid or tid, in a profile of several hosts
---@field waker_pid? integer  by waker
---@field waker_tid? integer
---@field source? string  by line
---@field stack? bs.Frame[]  by stack

---@class bs.Groups: bs.Rows
---@field [integer] bs.Group

local FIELDS = {
  "total",
  "share",
  "samples",
  "estimated",
  "longest",
  "self",
  "comm",
  "waker_pid",
  "waker_tid",
  "source",
  "host",
}

---@param shown bs.Group[]
---@param unit string
---@return string[] headings
---@return fun(group: bs.Group): string[]
local function figures(shown, unit)
  local has_waits = lists.filter(shown, function(group)
    return group.longest
  end)[1]
  local headings = { rows.heading(unit), ">SHARE", has_waits and ">COUNT" or ">SAMPLES" }
  headings[#headings + 1] = has_waits and ">LONGEST"
  headings[#headings + 1] = shown[1].self and ">SELF"
  local function cells_of(group)
    local cells =
      { rows.amount(group.total, unit, group.estimated), text.percent(group.share), rows.count(group, unit) }
    cells[#cells + 1] = has_waits and (group.longest and text.time(group.longest) or "")
    cells[#cells + 1] = group.self and rows.amount(group.self, unit, group.estimated)
    return cells
  end
  return headings, cells_of
end

---@param profile bs.Profile
---@param by bs.GroupKey|bs.GroupKey[]  as keys.checked gave it, but not one of keys.OF_STACKS alone
---@param count? integer  the result has at least so many of the largest; all if nil
---@return bs.Group[]  in no useful order, and without shares
---@return integer size  how many there are in all
function groups.sums(profile, by, count)
  if type(by) == "table" then
    return key_lists.sums(profile, by, count)
  end
  local list = label_groups.sums(profile, by)
  return list, #list
end

---@param profile bs.Profile
---@param by bs.GroupKey|bs.GroupKey[]
---@param count? integer
---@return bs.Group[]
---@return integer omitted
local function largest(profile, by, count)
  if not keys.OF_STACKS[by] then
    local all, size = groups.sums(profile, by, count)
    local list = rows.first(all, count, label_groups.larger)
    for _, group in ipairs(list) do
      group.share = model.share(group.total, profile.total)
    end
    return list, size - #list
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
---@param by bs.GroupKey|bs.GroupKey[]
---@param count? integer  all unless given
---@return bs.Groups
function groups.of(profile, by, count)
  by = keys.checked(by)
  local unit, list, omitted = profile.unit, largest(profile, by, count)
  return key_columns.rows(list, by, {
    omitted = omitted,
    fields = FIELDS,
    figures = function(shown)
      return figures(shown, unit)
    end,
  })
end

return groups
