-- The difference of two profiles. Stacks are matched by their names, since addresses and ids change between runs.

local causes = require "bpfscript.profile.causes"
local check = require "bpfscript.util.check"
local classes = require "bpfscript.util.classes"
local groups = require "bpfscript.profile.groups"
local key_columns = require "bpfscript.profile.key_columns"
local keys = require "bpfscript.profile.keys"
local label_groups = require "bpfscript.profile.label_groups"
local lists = require "bpfscript.util.lists"
local merge = require "bpfscript.profile.merge"
local one_sided = require "bpfscript.profile.one_sided"
local rows = require "bpfscript.profile.rows"
local sample_table = require "bpfscript.core.sample_table"
local stack_groups = require "bpfscript.profile.stack_groups"
local tables = require "bpfscript.profile.tables"
local text = require "bpfscript.util.text"

local difference = {}

---Figures are for each second of the window where the diff is `per_second`.
---@class bs.Change
---@field key string|number|boolean
---@field keys? (string|number|boolean)[]
---@field before number
---@field after number
---@field change number  `after - before`
---@field relative? number  `change / before`, unless `before` is 0
---@field samples_before number  counts as they were recorded, to judge noise by
---@field samples_after number
---@field comm? string
---@field host? string
---@field source? string
---@field stack? bs.Frame[]

---@class bs.Changes: bs.Rows
---@field [integer] bs.Change

---@class bs.DiffSample
---@field stack bs.Frame[]
---@field comm? string
---@field state? bs.State
---@field before number
---@field after number

---@class bs.Diff
---@field before bs.Profile
---@field after bs.Profile
---@field unit string
---@field estimated? boolean  as in a profile, for either side
---@field complete boolean  both sides are
---@field per_second boolean  false if either profile has no window, when totals are compared as they are
---@field spans? { before: number, after: number }  if figures are for each span: how many each side has
---@field total { before: number, after: number, change: number, relative: number? }
---@field comparable? table<string, bs.Profile>  not public
---@field samples_of_both? core.SampleTable  not public
---@field render fun(self: bs.Diff, format: string, options?: table): string  init.lua installs it
---@field save fun(self: bs.Diff, target: string|bs.Output, options?: bs.SaveOptions)  likewise
local Diff = classes.Diff
Diff.__index = Diff

local SIDES = { "after", "before" }
local FIELDS =
  { "before", "after", "change", "relative", "samples_before", "samples_after", "comm", "source", "host" }
local PRINTED = 10

---@param self bs.Diff
---@param side "before"|"after"
---@return number  what that side's totals are divided by
local function divisor(self, side)
  return self.per_second and self[side].window.length / 1e9 or self.spans and self.spans[side] or 1
end

---@param value bs.Profile|bs.Diff
---@return string  what follows its amounts
function difference.suffix(value)
  if not difference.is(value) then
    return ""
  end
  return value.per_second and "/s" or value.spans and "/span" or ""
end

---@param self bs.Diff
---@return { before: number, after: number }
function difference.divisors(self)
  return { before = divisor(self, "before"), after = divisor(self, "after") }
end

---@param self bs.Diff
---@param side "before"|"after"
---@return bs.Profile  whose causes match those of the other side
local function with_comparable_causes(self, side)
  if not self.comparable then
    local before, after = one_sided.align_causes(self.before, self.after)
    self.comparable = { before = causes.comparable(before, after), after = causes.comparable(after, before) }
  end
  return self.comparable[side]
end

---In one table, equal names have equal ids. It has only the labels that both sides recorded.
---@param self bs.Diff
---@return core.SampleTable  in which the earlier side's samples are marked
function difference.both_sides(self)
  if not self.samples_of_both then
    local both = sample_table.new()
    local dropped = one_sided.labels(self.before, self.after)
    for _, side in ipairs(SIDES) do
      for _, samples in ipairs(with_comparable_causes(self, side).tables) do
        both:add_all(samples, { is_before = side == "before", labels = one_sided.without(samples, dropped) })
      end
    end
    self.samples_of_both = both:finish()
  end
  return self.samples_of_both
end

---@param pair table  with `before` and `after`
---@return table pair
local function with_change(pair)
  pair.change = pair.after - pair.before
  if pair.before ~= 0 then
    pair.relative = pair.change / pair.before
  end
  return pair
end

---@param pair { before: number, after: number, change: number, relative: number? }
---@param self bs.Diff
---@return string[]
local function cells(pair, self)
  local sign = pair.change > 0 and "+" or ""
  local suffix = difference.suffix(self)
  local relative = pair.change ~= 0 and "new" or ""
  if pair.relative then
    relative = sign .. text.percent(pair.relative)
  end
  return {
    rows.amount(pair.before, self.unit, self.before.estimated) .. suffix,
    rows.amount(pair.after, self.unit, self.after.estimated) .. suffix,
    sign .. rows.amount(pair.change, self.unit) .. suffix,
    relative,
  }
end

---@param self bs.Diff
---@param by core.StackKey
---@param count? integer
---@return bs.Change[]
---@return integer omitted
local function changes_by_stacks(self, by, count)
  local divisors = difference.divisors(self)
  local function fill_figures(row, grouping, id)
    local after, samples_after = grouping:sums(id)
    local before, samples_before = grouping:before(id)
    row.before, row.after = before / divisors.before, after / divisors.after
    row.samples_before, row.samples_after = samples_before, samples_after
    with_change(row)
  end
  return stack_groups.rows(
    difference.both_sides(self),
    by,
    { count = count, divisors = divisors, fill_figures = fill_figures }
  )
end

---@param self bs.Diff
---@param by bs.GroupKey|bs.GroupKey[]
---@param count? integer
---@return bs.Change[]
---@return integer omitted
local function changes_by_samples(self, by, count)
  local list, found = {}, {}
  -- A waker's id changes between runs.
  local stable = lists.map(lists.of(by), function(key)
    return key == "waker" and "waker_comm" or key
  end)
  for _, side in ipairs(SIDES) do
    local profile = lists.set(lists.of(by))["cause"] and with_comparable_causes(self, side) or self[side]
    for _, group in ipairs((groups.sums(profile, stable[2] and stable or stable[1]))) do
      local key = group.keys and table.concat(lists.map(group.keys, tostring), "\0") or group.key
      local identity = keys.identity(key, group.host)
      local row = found[identity]
      if not row then
        row =
          { key = group.key, keys = group.keys, before = 0, after = 0, samples_before = 0, samples_after = 0 }
        for _, name in ipairs(keys.DETAILS) do
          row[name] = group[name]
        end
        found[identity] = row
        list[#list + 1] = row
      end
      row[side] = group.total / divisor(self, side)
      row["samples_" .. side] = group.samples
    end
  end
  local largest = rows.first(lists.map(list, with_change), count, function(a, b)
    if math.abs(a.change) ~= math.abs(b.change) then
      return math.abs(a.change) > math.abs(b.change)
    end
    return label_groups.before(a, b)
  end)
  return largest, #list - #largest
end

---@param self bs.Diff
---@param by bs.GroupKey|bs.GroupKey[]
---@param count? integer  all unless given
---@return bs.Changes
local function changes(self, by, count)
  by = keys.checked(by)
  local list, omitted = (keys.OF_STACKS[by] and changes_by_stacks or changes_by_samples)(self, by, count)
  local function cells_of(row)
    return cells(row, self)
  end
  local function figures()
    return { self.spans and ">TYPICAL" or ">BEFORE", self.spans and ">SLOW" or ">AFTER", ">CHANGE", ">" },
      cells_of
  end
  return key_columns.rows(list, by, { fields = FIELDS, figures = figures, omitted = omitted })
end

---@param by bs.GroupKey|bs.GroupKey[]
---@return bs.Changes  the largest change first, whichever its sign
function Diff:group(by)
  check.self(self, Diff, "diff")
  return changes(self, by)
end

---@param count? integer  10 unless given
---@param by? bs.GroupKey|bs.GroupKey[]  "stack" unless given
---@return bs.Changes
function Diff:top(count, by)
  check.self(self, Diff, "diff")
  return changes(self, by or "stack", count or PRINTED)
end

---@param conditions bs.Filter|fun(sample: bs.Sample): any
---@return bs.Diff
function Diff:filter(conditions)
  check.self(self, Diff, "diff")
  return difference.new(
    self.before:filter(conditions),
    self.after:filter(conditions),
    not self.per_second,
    self.spans
  )
end

---Each stack with its figure on both sides, apart for each thread name and state.
---@return fun(): bs.DiffSample?
function Diff:samples()
  check.self(self, Diff, "diff")
  local samples, divisors = difference.both_sides(self), difference.divisors(self)
  local function label_key(labels)
    return (labels.state or "") .. "\0" .. (labels.comm or "")
  end
  local grouping =
    stack_groups.new(samples, "stack", { label_key = label_key, divisors = divisors }):leave_open()
  local id, frames = 0, {}
  return function()
    if id == grouping:size() then
      return nil
    end
    id = id + 1
    local sample = samples:sample(grouping:origin(id), frames)
    local before, after = grouping:before(id) / divisors.before, grouping:sums(id) / divisors.after
    return { stack = sample.stack, comm = sample.comm, state = sample.state, before = before, after = after }
  end
end

---@param options? integer|bs.SummaryOptions  a number is the `count`
---@return string
function Diff:summary(options)
  check.self(self, Diff, "diff")
  options = require("bpfscript.profile.text_summary").options(options)
  local count, layout = options.count, { columns = options.columns, whole_stacks = options.whole_stacks }
  local figures = cells(self.total, self)
  local headline = self.spans and "%s typical, %s slow: %s %s" or "%s before, %s after: %s %s"
  local parts = { headline:format(unpack(figures)) }
  -- Against a recording without causes, each would be new.
  if causes.are_in(self.before) and causes.are_in(self.after) then
    parts[2] = self:filter({ cause = "" }):top(count, "cause"):text(layout)
  end
  table.insert(parts, self:top(count):text(layout))
  return table.concat(parts, "\n\n")
end

function Diff:__tostring()
  return self:summary()
end

---@param labels core.LabelSums
---@return boolean?
local function has_root(labels)
  return labels.is_rooted
end

---@param sample bs.Sample
---@return boolean
local function is_recorded(sample)
  return (sample.state or sample.tid) ~= nil
end

---Beside a recording, which has its threads apart from its frames, the first names of folded stacks are threads.
---@param profile bs.Profile
---@param other bs.Profile
---@return bs.Profile
local function comparable_with(profile, other)
  local has_roots = lists.filter(tables.by_labels(profile), has_root)[1]
  if not (has_roots and lists.filter(tables.by_labels(other), is_recorded)[1]) then
    return profile
  end
  local samples = tables.copy(profile.tables, { drops_roots = true })
  return require("bpfscript.profile").from_tables(profile, { samples }, lists.extend({}, profile.wait_list))
end

---@param profile bs.Profile
---@return boolean
local function has_duration(profile)
  return profile.window ~= nil and profile.window.length > 0
end

---@param before bs.Profile
---@param after bs.Profile
---@param totals? boolean  never divide by the windows
---@param spans? { before: number, after: number }  with `totals`, divide by these
---@return bs.Diff
function difference.new(before, after, totals, spans)
  merge.check_units(after, before, "compare")
  before, after = comparable_with(before, after), comparable_with(after, before)
  local per_second = not totals and has_duration(before) and has_duration(after)
  local self =
    setmetatable({ before = before, after = after, unit = after.unit, per_second = per_second }, Diff)
  self.spans = spans
  self.complete = before.complete and after.complete
  self.estimated = before.estimated or after.estimated
  self.total = with_change {
    before = before.total / divisor(self, "before"),
    after = after.total / divisor(self, "after"),
  }
  return self
end

---@param value any
---@return boolean
function difference.is(value)
  return getmetatable(value) == Diff
end

return difference
