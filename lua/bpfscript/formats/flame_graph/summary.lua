-- The cards above a page's graph: where each kind of time went. A row shows exactly its own samples in the graph.

local cards = require "bpfscript.formats.flame_graph.cards"
local difference = require "bpfscript.profile.difference"
local glossary = require "bpfscript.formats.flame_graph.glossary"
local headline = require "bpfscript.formats.flame_graph.headline"
local keys = require "bpfscript.profile.keys"
local lists = require "bpfscript.util.lists"
local markup = require "bpfscript.formats.flame_graph.markup"
local model = require "bpfscript.profile.model"
local stack_groups = require "bpfscript.profile.stack_groups"
local stacks = require "bpfscript.formats.flame_graph.stacks"

local summary = {}

local ROWS, LINES = 5, 8

---@class bs.CardKind
---@field title string
---@field colour string
---@field by core.StackKey
---@field label_key? fun(labels: core.LabelSums): string|false|nil
---@field count? integer
---@field needs_both_sides? boolean  of a difference. Against a recording without source lines, each would be new.
---@field fill? fun(row: bs.CardRow, example: bs.Sample, frame: bs.Frame?)  the frame gave the key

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
    return model.ACTIVITY[labels.state] == activity and (labels.comm or "")
  end
  local function fill(row, example)
    row.detail = example.comm
  end
  return { title = title, colour = activity, by = "wait_site", label_key = label_key, fill = fill }
end

---@param title string
---@param colour string
---@param label "comm"|"cause"
---@return bs.CardKind
local function values_of(title, colour, label)
  local function fill(row, example)
    row.label = example[label]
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
  fill = function(row, _, frame)
    row.label, row.detail = short_position(assert(frame)), frame.name
  end,
}

---@type bs.CardKind
local BPF_LINES = {
  title = "BPF source lines",
  colour = "bpf",
  by = "bpf_line",
  needs_both_sides = true,
  count = LINES,
  fill = function(row, _, frame)
    local place = short_position(assert(frame))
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
    kind.fill(row, example, frame and page.samples:frame(frame))
  end
  local label = ("%s: %s%s"):format(kind.title, row.label, row.detail and (" (%s)"):format(row.detail) or "")
  local subject = { key = label, label = label }
  if kind.by == "nothing" then
    local key = kind.label_key(example --[[@as core.LabelSums]])
    subject.labels = function(labels)
      return kind.label_key(labels) == key
    end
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

---@param page bs.Page
---@return bs.PageSection
function summary.section(page)
  local kinds = lists.extend({ difference.is(page.value) and CHANGED_CAUSES or nil }, KINDS)
  local shown = markup.each(kinds, function(kind)
    local card = { title = kind.title, colour = kind.colour, rows = rows_of(page, kind) }
    return card.rows[1] and cards.render(card, difference.is(page.value))
  end)
  return { place = "cards", markup = shown }
end

return summary
