-- The probes that mark the spans of an off-CPU recording, and what they add to its profiles.

local errors = require "bpfscript.util.errors"
local lists = require "bpfscript.util.lists"
local model = require "bpfscript.profile.model"
local point_probes = require "bpfscript.measure.points.point_probes"
local recorder = require "bpfscript.measure.sampling.recorder"
local span_counts = require "bpfscript.profile.span_counts"
local table_views = require "bpfscript.core.table_views"
local text = require "bpfscript.util.text"
local typical = require "bpfscript.profile.typical"

local span_probes = {}

local MARKS = "uprobe:bpfscript_span_begin..uprobe:bpfscript_span_end"
local MORE_MEMORY = "raise --slower or --memory"

---@class bs.SpanProbes
---@field probes bs.PointProbes
---@field package request bs.PointRequest
---@field package point string  as it was given
---@field package slower integer
---@field package label? integer  its step
local Spans = {}
Spans.__index = Spans

---@param point bs.ResolvedPoint
---@return boolean  both its ends are in the program's own code, which can be trusted to pair them
local function can_nest(point)
  return not lists.filter(lists.extend(lists.extend({}, point.begins), point.ends), function(site)
    return site.hook ~= "uprobe"
  end)[1]
end

---Finds the points and checks the label. It loads nothing yet.
---@param own bs.OffCpuOptions
---@param targets bs.Targets
---@param settings core.RecorderOptions  gets those of spans
---@return bs.SpanProbes
function span_probes.new(own, targets, settings)
  local is_marks = own.span == "marks"
  local options = { at = is_marks and MARKS or own.span, child = own.child, inherit = own.inherit }
  local label = own.label or is_marks and "str(arg0)" or nil
  if is_marks and targets.kind ~= "tasks" then
    errors.raise(
      "usage",
      "the span 'marks' needs a process or a command",
      MARKS:gsub("uprobe:", "%0PATH:") .. " takes any target"
    )
  end
  local resolved = point_probes.resolve(options, targets, { untyped = not label })
  for _, point in ipairs(resolved) do
    if not point.ends[1] then
      local why = point.why_unfinished and ": " .. point.why_unfinished or ""
      errors.raise(
        "usage",
        ("%s has no end, so it is no span%s"):format(point.name, why),
        "A..B is a span from one point to another"
      )
    end
  end
  local steps = point_probes.compile(options, resolved, { label and { what = "label", text = label } })
  local self = setmetatable({ point = own.span, label = steps.outputs[1] }, Spans)
  self.slower = recorder.nanoseconds(own.slower or 0, "bs.offcpu: slower")
  self.request = {
    options = options,
    targets = targets,
    points = resolved,
    steps = steps,
    events = {},
    is_untimed = true,
    settings = {
      records_spans = true,
      spans_nest = #resolved == 1 and can_nest(resolved[1]),
      slower = self.slower,
      value = self.label,
    },
  }
  settings.spans, settings.slower = true, self.slower
  settings.has_text_labels = self.label and steps.steps[self.label].type == "text"
  return self
end

---@param handle core.Recorder
function Spans:load(handle)
  local settings = self.request.settings
  settings.thread_map, settings.ring_map, settings.sum_map = handle:span_maps()
  self.probes = point_probes.open(self.request)
end

---The probes are active only while the recorder runs.
---@param handle core.Recorder  which has started, and is stopped if the probes cannot be attached
function Spans:start(handle)
  local ok, failure = pcall(self.probes.start, self.probes)
  if not ok then
    handle:stop()
    error(failure, 0)
  end
end

---@param handle core.Recorder  is stopped too
function Spans:stop(handle)
  self.probes:deactivate()
  errors.finally(function()
    handle:stop()
  end, function()
    self.probes:detach()
  end)
end

function Spans:close()
  if self.probes then
    self.probes:close()
  end
end

---@param spans core.RecordedSpans
---@param record bs.Losses
local function report_losses(spans, record)
  local function warn(cause, count, noun, consequence)
    record:count(cause, count)
    record:warn(count > 0 and ("%s %s"):format(text.plural(count, noun), consequence) or nil)
  end
  if spans.unfinished > 0 then
    local consequence = "showed no end before the thread or the recording ended; that time is left out"
    record:note(("%s %s"):format(text.plural(spans.unfinished, "span"), consequence))
  end
  warn(
    "moved_spans",
    spans.moved,
    "span",
    "ended in another thread; a request that changes threads has no span"
  )
  warn(
    "spans",
    spans.unkept,
    "slow span",
    "could not be kept singly, the slowest being preferred; the profile has that time; " .. MORE_MEMORY
  )
  warn(
    "spans",
    spans.unsent,
    "slow span",
    "found the ring full, and that time is under [lost]; " .. MORE_MEMORY
  )
  warn("span_stacks", spans.stacks, "stack", "of open spans found no room; raise --memory")
end

---@param self bs.SpanProbes
---@param kept core.KeptSpan
---@param epoch number
---@return table
local function span_record(self, kept, epoch)
  local record = { span = kept.span, comm = kept.comm, pid = kept.pid, tid = kept.tid }
  record.time = epoch + kept.began / 1e9
  local nested = -kept.own
  for position, state in ipairs(model.STATES) do
    local activity = model.ACTIVITY[state]
    record[activity], nested = (record[activity] or 0) + kept.parts[position], nested + kept.parts[position]
  end
  record.nested = nested > 0 and nested or nil
  if kept.label then
    local values, step = self.probes.values, assert(self.label)
    record.label = values:text(
      step,
      values:of(
        step,
        kept.label,
        model.memo(function()
          return kept.label
        end)
      )
    )
  end
  return record
end

---@param result core.RecorderResult
---@param number integer  that stands for no single span
---@return core.SampleTable[]  the samples with that number, which the result loses
local function take_samples(result, number)
  local list = {}
  for index, samples in ipairs(result.tables) do
    local other_ids, taken_ids, labels = {}, {}, samples:by_labels()
    for _, sum in ipairs(labels) do
      table.insert(sum.span == number and taken_ids or other_ids, sum.id)
    end
    result.tables[index] = table_views.select(samples, "labels", other_ids)
    list[index] = table_views.select(samples, "labels", taken_ids)
  end
  return list
end

---@param result core.RecorderResult  keeps only the slow spans' time
---@param lost bs.PointLosses
---@param record bs.Losses
---@param about bs.ProfileAbout  gets the records of spans
function Spans:add_result(result, lost, record, about)
  local spans, epoch = result.spans, recorder.epoch()
  self.probes:report(lost, record)
  report_losses(spans, record)
  local counts = {
    point = self.point,
    slower = self.slower,
    slow = spans.slow,
    nested = spans.nested,
    unfinished = spans.unfinished,
    moved = spans.moved,
    dropped = spans.unkept + spans.unsent,
    buckets = span_counts.bucket_list(spans.buckets),
  }
  local kept = lists.map(spans.kept, function(span)
    return span_record(self, span, epoch)
  end)
  local extras = about.extras or {}
  about.extras = extras
  extras.span, extras.span_counts = kept[1] and kept, { counts }
  extras.typical = { typical.record(take_samples(result, spans.typical)) }
  local stuck = typical.record(take_samples(result, spans.stuck))
  local threads = stuck.profile():group "tid"
  if threads[1] then
    extras.stuck = { stuck }
    local note = "%s still waited inside a span at the end, for up to %s; report.lua --spans shows where"
    record:note(note:format(text.plural(#threads, "thread"), text.time(threads[1].total)))
  end
  if result.timeline then
    extras.all_time = { typical.record(take_samples(result, spans.all_time)) }
  end
end

return span_probes
