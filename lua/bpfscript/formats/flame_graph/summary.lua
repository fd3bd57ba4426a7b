-- The cards above a page's graph: where each kind of time went. A row shows exactly its own samples in the graph.

local cards = require "bpfscript.formats.flame_graph.cards"
local difference = require "bpfscript.profile.difference"
local glossary = require "bpfscript.formats.flame_graph.glossary"
local headline = require "bpfscript.formats.flame_graph.headline"
local idle_threads = require "bpfscript.profile.why.idle_threads"
local keys = require "bpfscript.profile.keys"
local lists = require "bpfscript.util.lists"
local markup = require "bpfscript.formats.flame_graph.markup"
local model = require "bpfscript.profile.model"
local stack_groups = require "bpfscript.profile.stack_groups"
local stack_text = require "bpfscript.profile.stack_text"
local stacks = require "bpfscript.formats.flame_graph.stacks"
local style = require "bpfscript.formats.flame_graph.style"
local text_summary = require "bpfscript.profile.text_summary"
local thread_names = require "bpfscript.profile.thread_names"

local summary = {}

local ROWS, LINES = 5, 8

---@class bs.CardGroup
---@field example bs.Sample
---@field frame? bs.Frame  that gave the key
---@field label_sums fun(): core.LabelSums[]

---@class bs.CardKind
---@field title string
---@field colour string
---@field by core.StackKey
---@field label_key? fun(labels: core.LabelSums): string|false|nil
---@field count? integer
---@field needs_both_sides? boolean  of a difference. Against a recording without source lines, each would be new.
---@field fill? fun(row: bs.CardRow, group: bs.CardGroup)

---@param title string
---@param activity bs.Activity?
---@return bs.CardKind
local function functions(title, activity)
  local function label_key(labels)
    return model.ACTIVITY[labels.state] == activity and ""
  end
  return { title = title, colour = activity or "user", by = "func", label_key = label_key }
end

---@param title string
---@param activity bs.Activity
---@return bs.CardKind
local function waits(title, activity)
  local function label_key(labels)
    return model.ACTIVITY[labels.state] == activity and thread_names.family(labels.comm or "")
  end
  local function fill(row, group)
    local names = stack_text.names(group.example.stack, { leaf = "never" })
    row.label, row.detail =
      table.concat(names, " ← "), group.example.comm and thread_names.of(group.label_sums())
  end
  return { title = title, colour = activity, by = "wait_site", label_key = label_key, fill = fill }
end

---@param title string
---@param colour string
---@param label "comm"|"cause"
---@return bs.CardKind
local function values_of(title, colour, label)
  local function fill(row, group)
    row.label = group.example[label]
  end
  return { title = title, colour = colour, by = "nothing", label_key = keys.reader(label), fill = fill }
end

---@param frame bs.Frame
---@return string
local function short_position(frame)
  return ("%s:%d"):format(frame.file:match "^.*/(.*)" or frame.file, frame.line)
end

---@type bs.CardKind
local USER_LINES = {
  title = "Source lines",
  colour = "user",
  by = "user_line",
  needs_both_sides = true,
  fill = function(row, group)
    row.label, row.detail = short_position(assert(group.frame)), group.frame.name
  end,
}

---@type bs.CardKind
local BPF_LINES = {
  title = "BPF source lines",
  colour = "bpf",
  by = "bpf_line",
  needs_both_sides = true,
  count = LINES,
  fill = function(row, group)
    local frame = assert(group.frame)
    local place = short_position(frame)
    row.label = frame.source and frame.source:match "%S.*" or place
    row.detail = ("%s  %s"):format(frame.program or frame.name, place)
  end,
}

-- A profile has a fuller table of causes, from sections/waits_section.lua.
local CHANGED_CAUSES = values_of("Causes of waits", "cause", "cause")

local KINDS = {
  functions "Functions",
  functions("Running in", "running"),
  waits("Waiting for a CPU in", "runnable"),
  waits("Blocked in", "blocked"),
  values_of("Threads", "thread", "comm"),
  USER_LINES,
  BPF_LINES,
}

---@param page bs.Page
---@param kind bs.CardKind
---@param grouping core.Grouping
---@param id integer
---@return bs.CardRow  without its bar
local function row_of(page, kind, grouping, id)
  local sample, frame = grouping:origin(id)
  local example, row = page.samples:sample(sample, {}), { label = grouping:text(id) }
  row.amount, row.share = headline.figures(page.value, stacks.sums(grouping, id, page.divisors))
  if kind.fill then
    local function label_sums()
      return grouping:members(id):by_labels()
    end
    kind.fill(
      row,
      { example = example, frame = frame and page.samples:frame(frame), label_sums = label_sums }
    )
  end
  local label = ("%s: %s%s"):format(kind.title, row.label, row.detail and (" (%s)"):format(row.detail) or "")
  local subject = { key = label, label = label }
  if kind.by == "nothing" then
    subject.labels = lists.map(grouping:members(id):by_labels(), function(labels)
      return labels.id
    end)
  else
    subject.samples = grouping:member_ids(id)
  end
  row.subject, row.tip = page:subject(subject), glossary.meaning(row.label)
  row.detail = row.detail or row.tip
  return row
end

---@param grouping core.Grouping  of a difference
---@return boolean
local function has_both_sides(grouping)
  local before, after = 0, 0
  for id = 1, grouping:size() do
    before, after = before + grouping:before(id), after + grouping:sums(id)
  end
  return before > 0 and after > 0
end

---@param page bs.Page
---@param kind bs.CardKind
---@return bs.CardRow[]  the largest first
local function rows_of(page, kind)
  local grouping =
    stack_groups.new(page.samples, kind.by, { label_key = kind.label_key, divisors = page.divisors })
  local is_diff = difference.is(page.value)
  if is_diff and kind.needs_both_sides and not has_both_sides(grouping) then
    grouping:close()
    return {}
  end
  local full_bar = not is_diff and page.value.total or nil
  local rows = lists.map(stack_groups.largest(grouping, kind.count or ROWS), function(id)
    local sums = stacks.sums(grouping, id, page.divisors)
    local change = sums.after - sums.before
    -- Rates that are equal can differ in their last digits.
    if math.abs(change) > sums.after * 1e-9 then
      local row = row_of(page, kind, grouping, id)
      full_bar = full_bar or math.abs(change)
      row.bar = math.min(change / full_bar, 1)
      return row
    end
  end)
  grouping:close()
  return rows
end

local IDLE = [[
<p class="bar" id="idle"><span>The rows of stacks, threads and lines leave out %s.</span>
<span><button data-show="%s">Graph without them</button> <button data-show="%s">Graph of them</button></span></p>]]

---@param page bs.Page
---@param idle bs.Profile  a part of its profile
---@param is_idle fun(labels: core.LabelSums): boolean
---@return string
local function idle_line(page, idle, is_idle)
  local function is_work(labels)
    return not is_idle(labels)
  end
  return style.markup(
    IDLE,
    text_summary.idle_time(page.value --[[@as bs.Profile]], idle),
    page:subject { key = "not-idle", label = "Without the idle threads", labels = is_work },
    page:subject { key = "idle", label = "The idle threads", labels = is_idle }
  )
end

---@param kind bs.CardKind
---@param is_left_out fun(labels: core.LabelSums): boolean
---@return bs.CardKind
local function without(kind, is_left_out)
  local narrowed = lists.copy(kind)
  function narrowed.label_key(labels)
    return not is_left_out(labels) and (not kind.label_key and "" or kind.label_key(labels))
  end
  return narrowed
end

---@param page bs.Page
---@return bs.PageSection
function summary.section(page)
  local is_diff, profile = difference.is(page.value), page.value --[[@as bs.Profile]]
  local idle = not is_diff and select(2, idle_threads.split(profile))
  local is_idle = idle and idle_threads.of(profile).is_idle
  local shown = markup.each(is_diff and lists.extend({ CHANGED_CAUSES }, KINDS) or KINDS, function(kind)
    local rows = rows_of(page, is_idle and without(kind, is_idle) or kind)
    return rows[1] and cards.render({ title = kind.title, colour = kind.colour, rows = rows }, is_diff)
  end)
  return { place = "cards", markup = shown .. (is_idle and idle_line(page, idle, is_idle) or "") }
end

return summary
