-- The page's section on spans: a histogram of all, and the slowest, each of which opens its flame graph.

local difference = require "bpfscript.profile.difference"
local keys = require "bpfscript.profile.keys"
local lists = require "bpfscript.util.lists"
local markup = require "bpfscript.formats.flame_graph.markup"
local model = require "bpfscript.profile.model"
local pieces = require "bpfscript.formats.flame_graph.sections.pieces"
local span_counts = require "bpfscript.profile.span_counts"
local span_rows = require "bpfscript.profile.span_rows"
local spans = require "bpfscript.profile.spans"
local style = require "bpfscript.formats.flame_graph.style"
local text = require "bpfscript.util.text"

local span_section = {}

local MOST_SPANS, TITLE_COLUMNS = 200, 60

local BAR = '<tr%s><td>%s</td><td>%s</td><td>%s</td><td><i style="width:%.1f%%"></i></td></tr>'

---@param counts bs.SpanCounts
---@return string
local function histogram(counts)
  if not counts.histogram then
    return ""
  end
  local bars = markup.each(span_counts.bars(counts.histogram.buckets), function(bar)
    local width = bar.count > 0 and math.max(bar.height * 100, 1.5) or 0
    local class = bar.below > counts.slower and ' class="slow"' or ""
    return BAR:format(class, text.time(bar.from), text.time(bar.below), text.number(bar.count), width)
  end)
  local headings = "<thead><tr><th>From</th><th>Below</th><th>Spans</th><td></td></tr></thead>"
  return ('<table id="histogram" aria-label="All spans by length">%s<tbody>\n%s\n</tbody></table>'):format(
    headings,
    bars
  )
end

---@param span bs.Span
---@param longest number
---@return string  a bar of its running, runnable and blocked time
local function split_bar(span, longest)
  return table.concat(lists.map(model.ACTIVITIES, function(activity)
    local width = 100 * model.share(span[activity], longest)
    return ('<i style="width:%.1f%%;background:%s"></i>'):format(width, style.SHADES[activity][1])
  end))
end

---@param span bs.Span
---@return string
local function facts(span)
  local times = lists.map(model.ACTIVITIES, function(activity)
    return ("%s %s"):format(activity, text.time(span[activity]))
  end)
  local began = pieces.time_of_day(span.time)
  local all = { ("span %.0f"):format(span.span), began, pieces.thread_name(span), table.concat(times, ", ") }
  return table.concat(all, " · ")
end

---@param span bs.Span
---@param key string
---@param longest number
---@return string
local function span_row(span, key, longest)
  local cause = span_rows.main_cause(span)
  return style.markup('<li><button data-show="%s" tabindex="-1"><b>%s</b> ', key, text.time(span.total))
    .. ('<span class="split">%s</span>'):format(split_bar(span, longest))
    .. style.markup("<code>%s</code> <small>%s</small>", span.label or model.NONE, facts(span))
    .. (cause and style.markup(" <small>%s</small>", cause) or "")
    .. "</button></li>"
end

---@param page bs.Page
---@param profile bs.Profile
---@return string list
---@return integer omitted
local function slow_spans(page, profile)
  local index = spans.index(profile)
  local shown, omitted = span_rows.slowest(index, MOST_SPANS)
  local label_ids = pieces.label_ids(page, keys.reader "span")
  local items = markup.each(shown, function(span)
    local ids, title = {}, ("span %.0f"):format(span.span)
    for _, member in ipairs(spans.members(index, span.span)) do
      lists.extend(ids, label_ids[member])
    end
    local key = page:subject {
      key = ("span:%.0f"):format(span.span),
      label = span.label and ("%s, %s"):format(title, text.cut(text.printable(span.label), TITLE_COLUMNS))
        or title,
      labels = ids,
      is_whole = true,
    }
    return span_row(span, key, shown[1].total)
  end)
  local list = '<ol id="slow-spans" class="rows" aria-label="The slowest spans">\n%s\n</ol>'
  return shown[1] and list:format(items) or pieces.note "No slow span was kept.", omitted
end

---@param page bs.Page
---@param profile bs.Profile
---@return string[]  markup
local function comparisons(page, profile)
  local typical, stuck, buttons = profile:typical(), profile:stuck(), {}
  if typical.total > 0 and profile.total > 0 then
    buttons[#buttons + 1] = pieces.further_graph(page, {
      key = "against-typical",
      label = "slow spans against typical ones",
      value = profile:slow_against_typical(),
      stacks = typical:size() + page.samples:size(),
      caption = "Slow against typical",
      command = "report.lua --against-typical",
    })
  end
  if stuck.total > 0 then
    buttons[#buttons + 1] = pieces.further_graph(page, {
      key = "stuck",
      label = "the waits inside unfinished spans",
      value = stuck,
      stacks = stuck:size(),
      caption = "Still waiting inside a span at the end: " .. text.time(stuck.total),
      command = "profile:stuck():save",
    })
  end
  return buttons
end

local SECTION = [[
<section class="panel" id="spans"><div class="heading"><h2>Spans</h2>%s</div>
%s
<div class="span-views">%s%s</div>
%s</section>]]

---@param page bs.Page
---@return bs.PageSection?
function span_section.section(page)
  local profile = page.value --[[@as bs.Profile]]
  local counts = not difference.is(page.value) and profile:span_counts()
  if not counts then
    return nil
  end
  local headline = span_counts.headline(counts):gsub("[^\n]+", function(line)
    return style.markup('<p class="counts">%s</p>', line:match "%S.*")
  end)
  local list, omitted = slow_spans(page, profile)
  local remark = "The summary and the flame graph have the time of the slow spans alone."
  if omitted > 0 then
    local sentence = "These are the %s slowest; report.lua --spans --top N lists the other %s too. %s"
    remark = sentence:format(text.number(MOST_SPANS), text.number(omitted), remark)
  end
  local buttons = table.concat(comparisons(page, profile))
  return {
    place = "top",
    markup = SECTION:format(buttons, headline, histogram(counts), list, pieces.note(remark)),
    scripts = { "sections/span_list.js" },
    styles = { pieces.STYLE },
  }
end

return span_section
