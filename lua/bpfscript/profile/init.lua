-- The Profile value. Every operation leaves it as it is and returns a new one.

local check = require "bpfscript.util.check"
local classes = require "bpfscript.util.classes"
local errors = require "bpfscript.util.errors"
local extras = require "bpfscript.profile.extras"
local filter = require "bpfscript.profile.filter"
local groups = require "bpfscript.profile.groups"
local lists = require "bpfscript.util.lists"
local losses = require "bpfscript.util.losses"
local model = require "bpfscript.profile.model"
local tables = require "bpfscript.profile.tables"

local profile = {}

---@class bs.Profile: bs.ProfileAbout
---@field unit string
---@field lost table<string, number>
---@field notes string[]
---@field warnings string[]
---@field complete boolean
---@field total number
---@field count number  of samples and waits
---@field estimated? boolean  `total` is of events, and was scaled up from samples of them
---@field code? table<integer, core.CodeFunction[]>  not public; by program id, where bs.oncpu kept it
---@field tables core.SampleTable[]  not public; none is empty, unless it is the only one
---@field wait_list bs.Wait[]  not public; by time
---@field unfiltered? bs.Profile  not public; what a filter made it from
---@field idleness? bs.Idleness  not public; is worked out on first use
---@field is_of_spans? boolean  not public; though its samples do not say so
---@field render fun(self: bs.Profile, format: string, options?: table): string  init.lua installs it
---@field save fun(self: bs.Profile, target: string|bs.Output, options?: bs.SaveOptions)  likewise
local Profile = classes.Profile
Profile.__index = Profile

local PRINTED = 10

---@param value any
---@return boolean
function profile.is(value)
  return getmetatable(value) == Profile
end

---@param value any
---@param name string
---@return bs.Profile
local function expect_profile(value, name)
  if not profile.is(value) then
    errors.misuse("%s: expected a profile, got %s", name, type(value))
  end
  return value
end

---@return fun(): bs.Sample?
function Profile:samples()
  check.self(self, Profile, "profile")
  return tables.each(tables.summed(self))
end

---@return fun(): bs.Wait?  the long waits, earliest first
function Profile:waits()
  check.self(self, Profile, "profile")
  return model.each(self.wait_list)
end

---@return fun(): bs.Process?
function Profile:processes()
  check.self(self, Profile, "profile")
  return model.each(extras.of(self, "process"))
end

---@return fun(): bs.Span?  the slow spans that were kept, earliest first
function Profile:spans()
  check.self(self, Profile, "profile")
  local spans = require "bpfscript.profile.spans"
  return model.each(spans.list(spans.index(self)))
end

---@param count? integer  all unless given
---@return bs.SpanRows  the same spans, the slowest first
function Profile:slowest(count)
  check.self(self, Profile, "profile")
  return require("bpfscript.profile.span_rows").of(self, count)
end

---@return bs.SpanCounts?  nil if it was recorded without spans
function Profile:span_counts()
  check.self(self, Profile, "profile")
  return require("bpfscript.profile.span_counts").of(self)
end

---@return bs.Profile  the time of the spans that were not slow
function Profile:typical()
  check.self(self, Profile, "profile")
  return require("bpfscript.profile.typical").of(self, "typical")
end

---@return bs.Profile  the waits that unfinished spans were stuck in when the recording ended
function Profile:stuck()
  check.self(self, Profile, "profile")
  return require("bpfscript.profile.typical").of(self, "stuck")
end

---@return bs.Diff  from the mean typical span to the mean slow one
function Profile:slow_against_typical()
  check.self(self, Profile, "profile")
  return require("bpfscript.profile.typical").against_slow(self)
end

---Is cheap, since it joins no tables. So equal samples may count more than once.
---@return integer  how many samples, long waits and other records a recording of it stores
function Profile:size()
  check.self(self, Profile, "profile")
  local size = #self.wait_list + extras.size(self.extras)
  for _, samples in ipairs(self.tables) do
    size = size + samples:size()
  end
  return size
end

---Only long waits have a time, so a span of time holds nothing else.
---@param self bs.Profile
---@param span bs.Filter
---@return bs.Profile
local function between(self, span)
  local parse = require("bpfscript.profile.timestamps").parse
  local from, to = parse(span.from or -math.huge, self.window), parse(span.to or math.huge, self.window)
  if from > to then
    errors.raise("usage", ("the span from %s to %s ends before it begins"):format(span.from, span.to))
  end
  local kept = require("bpfscript.profile.builder").new()
  for wait in self:waits() do
    if wait.time <= to and wait.time + wait.total / 1e9 >= from then
      local sample = lists.copy(wait)
      sample.longest = wait.total
      sample.time, sample.unfinished = nil, nil
      kept:add(sample)
      kept:add_wait(wait)
    end
  end
  return kept:finish(self)
end

---@param conditions bs.Filter|fun(sample: bs.Sample): any
---@return bs.Profile
function Profile:filter(conditions)
  check.self(self, Profile, "profile")
  local kept
  if type(check.type(conditions, "table|function", "filter")) == "function" then
    ---@cast conditions function
    kept = profile.from_tables(self, filter.by_function(self, conditions))
  else
    ---@cast conditions bs.Filter
    local tests = filter.compile(conditions, self)
    local source = (conditions.from or conditions.to) and between(self, conditions) or self
    kept = profile.from_tables(self, filter.by_tests(source, tests))
  end
  kept.extras, kept.unfiltered = extras.filtered(kept, conditions), self.unfiltered or self
  return kept
end

---@param by bs.GroupKey|bs.GroupKey[]
---@return bs.Groups  the largest first
function Profile:group(by)
  check.self(self, Profile, "profile")
  return groups.of(self, by)
end

---@param count? integer  10 unless given
---@param by? bs.GroupKey|bs.GroupKey[]  "stack" unless given
---@return bs.Groups
function Profile:top(count, by)
  check.self(self, Profile, "profile")
  return groups.of(self, by or "stack", count or PRINTED)
end

---@param how bs.MapRules|bs.MapFunction
---@return bs.Profile
function Profile:map(how)
  check.self(self, Profile, "profile")
  return require("bpfscript.profile.map_frames").apply(self, how)
end

---@param name? string  of a function, or a pattern; the innermost frames unless given
---@return bs.Calls
function Profile:callers(name)
  check.self(self, Profile, "profile")
  return require("bpfscript.profile.calls").callers(self, name)
end

---@param name? string  of a function, or a pattern; the outermost frames unless given
---@return bs.Calls
function Profile:callees(name)
  check.self(self, Profile, "profile")
  return require("bpfscript.profile.calls").callees(self, name)
end

---@param count? integer  keeps this many of the longest
---@return bs.Timeline  the long waits, earliest first
function Profile:timeline(count)
  check.self(self, Profile, "profile")
  return require("bpfscript.profile.timeline").of(self, count)
end

---@param options? bs.PathOptions
---@return bs.Profile  whose total is the time that the command, span, process or thread took
function Profile:critical_path(options)
  check.self(self, Profile, "profile")
  return require("bpfscript.profile.critical_path").of(self, options)
end

---@param count? integer  all unless given
---@return bs.Groups  those that a summary lists
function Profile:causes(count)
  check.self(self, Profile, "profile")
  local shown = require("bpfscript.profile.why.idle_threads").shown_labels(self)
  return require("bpfscript.profile.cause_rows").of(self, shown, count)
end

---@param options? integer|bs.SummaryOptions  a number is the `count`
---@return string  what report.lua opens with
function Profile:summary(options)
  check.self(self, Profile, "profile")
  local text_summary, counts = require "bpfscript.profile.text_summary", self:span_counts()
  local layout = text_summary.options(options)
  local summary = text_summary.of(self, layout, counts and "In the slow spans: ")
  local headline = counts and require("bpfscript.profile.span_counts").headline(counts, layout)
  return headline and headline .. "\n\n" .. summary or summary
end

---@param options? { count: integer?, holders: bs.Profile[]? }
---@return bs.Diagnosis  what why.lua prints
function Profile:why(options)
  check.self(self, Profile, "profile")
  return (require("bpfscript.profile.why").diagnose(self, options))
end

---@param ... bs.Profile
---@return bs.Profile
function Profile:merge(...)
  check.self(self, Profile, "profile")
  local all = { self, ... }
  for index = 2, select("#", ...) + 1 do
    expect_profile(all[index], "merge")
  end
  return require("bpfscript.profile.merge").all(all)
end

---@param before bs.Profile
---@param options? { totals: boolean? }  never divide by the windows
---@return bs.Diff  what changed from `before` to this one
function Profile:diff(before, options)
  check.self(self, Profile, "profile")
  options = check.options(options, { totals = "boolean" }, "diff")
  return require("bpfscript.profile.difference").new(expect_profile(before, "diff"), self, options.totals)
end

function Profile:__tostring()
  return tostring(self:top())
end

---@param waits bs.Wait[]
local function sort_by_time(waits)
  local given = {}
  for index, wait in ipairs(waits) do
    given[wait] = index
  end
  table.sort(waits, function(a, b)
    return a.time < b.time or (a.time == b.time and given[a] < given[b])
  end)
end

---@param about bs.ProfileAbout  may be a profile
---@param list core.SampleTable[]  which must not change; a sample may be in several
---@param waits bs.Wait[]  the profile takes this list for its own
---@return bs.Profile
function profile.from_tables(about, list, waits)
  local self = { total = 0, count = 0, wait_list = waits }
  self.tables = lists.filter(list, function(samples)
    return samples:size() > 0
  end)
  for _, name in ipairs(model.ABOUT) do
    self[name] = type(about[name]) == "table" and lists.copy(about[name]) or about[name]
  end
  self.unit = self.unit or model.NANOSECONDS
  self.lost = self.lost or {}
  self.notes = self.notes or {}
  self.warnings = self.warnings or {}
  self.complete = losses.is_complete(self)
  for _, samples in ipairs(self.tables) do
    local total, count, estimated = samples:total()
    self.total, self.count = self.total + total, self.count + count
    if estimated and self.unit ~= model.NANOSECONDS then
      self.estimated = true
    end
  end
  sort_by_time(waits)
  return setmetatable(self, Profile)
end

return profile
