-- The page's section on a timeline: the threads over time, with the critical path marked.

local difference = require "bpfscript.profile.difference"
local errors = require "bpfscript.util.errors"
local extras = require "bpfscript.profile.extras"
local json = require "bpfscript.util.json"
local keys = require "bpfscript.profile.keys"
local lanes = require "bpfscript.formats.flame_graph.sections.lanes"
local lists = require "bpfscript.util.lists"
local markup = require "bpfscript.formats.flame_graph.markup"
local model = require "bpfscript.profile.model"
local pieces = require "bpfscript.formats.flame_graph.sections.pieces"
local process_records = require "bpfscript.profile.process_records"
local span_rows = require "bpfscript.profile.span_rows"
local spans = require "bpfscript.profile.spans"
local style = require "bpfscript.formats.flame_graph.style"
local text = require "bpfscript.util.text"

local timeline_section = {}

local SPAN_CHARTS, COMMAND_COLUMNS = 20, 200

---@param slice core.Slice
---@return string?
local function remark_of(slice)
  local words, waker = { slice.cause }, slice.waker and pieces.thread_name(slice.waker)
  waker = waker or slice.ending and ("[%s]"):format(slice.ending)
  if waker and not (slice.cause or ""):find("woken by " .. waker, 1, true) then
    words[#words + 1] = "woken by " .. waker
  end
  return words[1] and text.printable(table.concat(words, ", "))
end

---@param slices core.Slice[]
---@param remark_ids? table<string, integer>
---@return table  JSON of the numbers that unpackSlices in lanes.js reads
local function packed(slices, remark_ids)
  local numbers, clock = {}, 0
  for index, slice in ipairs(slices) do
    local remark = remark_ids and remark_of(slice)
    numbers[index] = ("%.0f,%.0f,%.0f,%.0f,%.0f,%.0f,%d"):format(
      slice.from - clock,
      slice.to - slice.from,
      slice.running,
      slice.runnable,
      slice.blocked,
      slice.parts,
      remark_ids and remark and remark_ids[remark] or 0
    )
    clock = slice.to
  end
  return json.literal("[" .. table.concat(numbers, ",") .. "]")
end

---@param chart bs.LaneChart
---@return string
local function headline_of(chart)
  local threads = text.plural(#chart.lanes + chart.omitted, "thread")
  local start = pieces.time_of_day(chart.start)
  if chart.span then
    local sentence = "Span %.0f: %s of critical path, and %s on it, from %s"
    return sentence:format(chart.span, text.time(assert(chart.path).total), threads, start)
  end
  local path = chart.path and ("; %s of critical path"):format(text.time(chart.path.total)) or ""
  return ("%s for %s, from %s%s"):format(threads, text.time(chart.length), start, path)
end

---@param chart bs.LaneChart
---@param profile bs.Profile
---@return string[]  what it leaves out, and what its path could not tell
local function notes_of(chart, profile)
  local notes, known = {}, lists.set(profile.notes)
  if chart.omitted > 0 then
    local on_path = chart.omitted_on_path > 0 and text.time(chart.omitted_on_path)
    local why = on_path and (", with %s of the path"):format(on_path) or ": those off the path that ran least"
    notes[1] = ("Left out: %s%s."):format(text.plural(chart.omitted, "thread"), why)
  end
  notes[#notes + 1] = profile.unfiltered
    and "Only the threads that passed the filters are drawn, with all their time."
  if chart.is_merged then
    notes[#notes + 1] = "Short runs and waits are drawn together; the format perfetto has each one."
  end
  for _, note in ipairs(chart.path and chart.path.notes or {}) do
    notes[#notes + 1] = not known[note] and text.printable(note:gsub("^%l", string.upper) .. ".") or nil
  end
  return notes
end

---@param page bs.Page
---@param charts bs.LaneChart[]
---@return table  what thread_chart.js reads
local function data_of(page, charts)
  local profile = page.value --[[@as bs.Profile]]
  local remarks = {}
  local remark_ids = model.memo(function(remark)
    table.insert(remarks, remark)
    return #remarks
  end)
  local label_ids = pieces.label_ids(page, keys.reader "tid")
  local command_of = process_records.reader(profile, "command")
  ---@param lane bs.Lane
  ---@param chart bs.LaneChart
  local function lane_data(lane, chart)
    local name, ids, command =
      pieces.thread_name(lane.thread), label_ids[lane.thread.tid], command_of(lane.thread)
    local subject = { key = ("thread:%d"):format(lane.thread.tid), label = name, labels = ids }
    return {
      name = text.printable(name),
      command = command and text.cut(text.printable(command), COMMAND_COLUMNS),
      onPath = lane.on_path and text.time(lane.on_path),
      show = not chart.span and ids[1] and page:subject(subject) or nil,
      slices = packed(lane.slices, remark_ids),
      steps = packed(lane.steps),
    }
  end
  local drawn = lists.map(charts, function(chart)
    return {
      key = chart.span and ("span:%.0f"):format(chart.span) or "",
      headline = headline_of(chart),
      notes = notes_of(chart, profile),
      length = chart.length,
      lanes = lists.map(chart.lanes, function(lane)
        return lane_data(lane, chart)
      end),
    }
  end)
  if charts[2] then
    local hint = "Choose the slowest span for its own path."
    hint = charts[3] and ("Choose one of the %d slowest spans for its own path."):format(#charts - 1) or hint
    table.insert(drawn[1].notes, hint)
  end
  local colours = lists.map(model.ACTIVITIES, function(activity)
    return style.SHADES[activity][1]
  end)
  return { charts = drawn, remarks = remarks, activities = model.ACTIVITIES, colours = colours }
end

local SECTION = [[
<section class="panel" id="timeline"><div class="heading"><h2>Threads over time</h2>
<span id="whole-path">%s</span><span class="steering" role="group" aria-label="The time shown">
<button class="action" data-steer="earlier" aria-label="Earlier">←</button>
<button class="action" data-steer="later" aria-label="Later">→</button>
<button class="action" data-steer="in" aria-label="Zoom in">+</button>
<button class="action" data-steer="out" aria-label="Zoom out">−</button>
<button class="action" data-steer="all">All</button></span></div>
<div class="heading"><p id="chart-headline"></p><div class="key">%s</div></div>
<div id="chart" tabindex="0" role="application" aria-label="Threads over time" aria-describedby="chart-keys">
<div id="chart-corner"></div><div id="chart-axis"></div>
<div id="chart-names"></div><div id="chart-lanes"><canvas></canvas><i id="chart-cursor" hidden></i></div></div>
<p id="chart-detail" aria-live="polite"></p>
<p class="aside"><span id="chart-keys">Drag to zoom. Arrow keys move, <kbd>+</kbd> <kbd>-</kbd> <kbd>0</kbd> zoom,
<kbd>p</kbd> follows the path, <kbd>Enter</kbd> draws a thread's flame graph.</span> <span id="chart-notes"></span></p>
</section>]]

---@param has_path boolean
---@return string
local function key_markup(has_path)
  local entries = markup.each(model.ACTIVITIES, function(activity)
    return ('<span class="%s">%s%s</span>'):format(
      activity,
      markup.swatch(style.SHADES[activity][1]),
      activity
    )
  end)
  return entries .. (has_path and '\n<span><i class="swatch path"></i>critical path</span>' or "")
end

---@param page bs.Page
---@param path bs.Profile?
---@return string
local function path_button(page, path)
  if not path or page.value.unfiltered or page.value.method == model.CRITICAL_PATH then
    return ""
  end
  return pieces.further_graph(page, {
    key = "path",
    label = "the critical path",
    value = path,
    stacks = path:size(),
    caption = "Flame graph of the critical path",
    command = "report.lua --critical-path",
  })
end

---@param page bs.Page
---@return bs.PageSection?
function timeline_section.section(page)
  local profile = page.value --[[@as bs.Profile]]
  if difference.is(page.value) or not extras.of(profile, "timeline")[1] then
    return nil
  end
  local slowest = lists.map(span_rows.slowest(spans.index(profile), SPAN_CHARTS), keys.reader "span")
  local charts, failure = errors.try(lanes.charts, profile, slowest)
  if not charts or not charts[1].lanes[1] then
    local note = pieces.note(("Not drawn: %s."):format(failure or "the timeline is empty"))
    local section = '<section class="panel" id="timeline"><h2>Threads over time</h2>%s</section>'
    return { place = "above", markup = section:format(note), styles = { pieces.STYLE } }
  end
  local path = charts[1].path
  return {
    place = "above",
    markup = SECTION:format(path_button(page, path), key_markup(path ~= nil)),
    data = { lanes = data_of(page, charts) },
    scripts = { "sections/lanes.js", "sections/thread_chart.js" },
    styles = { pieces.STYLE, "sections/thread_chart.css" },
  }
end

return timeline_section
