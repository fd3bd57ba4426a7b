-- The page's tables of causes and of wakers, with counts, the longest wait and the waker's stack.

local cause_rows = require "bpfscript.profile.cause_rows"
local causes = require "bpfscript.profile.causes"
local difference = require "bpfscript.profile.difference"
local idle_threads = require "bpfscript.profile.why.idle_threads"
local keys = require "bpfscript.profile.keys"
local lists = require "bpfscript.util.lists"
local markup = require "bpfscript.formats.flame_graph.markup"
local model = require "bpfscript.profile.model"
local pieces = require "bpfscript.formats.flame_graph.sections.pieces"
local rows = require "bpfscript.profile.rows"
local style = require "bpfscript.formats.flame_graph.style"
local summary_stacks = require "bpfscript.profile.summary_stacks"
local table_views = require "bpfscript.core.table_views"
local tables = require "bpfscript.profile.tables"
local text = require "bpfscript.util.text"
local text_summary = require "bpfscript.profile.text_summary"
local thread_names = require "bpfscript.profile.thread_names"

local waits_section = {}

local ROWS, STACK_COLUMNS = 5, 90

---@class bs.WaitsRow
---@field group bs.Group
---@field name string
---@field has fun(labels: core.LabelSums): any  whether that time is the row's
---@field names_waker boolean  its name is the waker's

local ROW = '<li><button data-show="%s" style="--bar:%.1f%%"><b>%s</b> <b class="plain">%s</b> '
  .. '<b class="plain">%s</b> <b class="plain">%s</b> <code>%s</code> <small>%s</small>'

---@param row bs.WaitsRow
---@param samples core.SampleTable  its own
---@return string  markup
local function waker_line(row, samples)
  local waker = summary_stacks.main_waker(samples)
  if not waker or (row.names_waker and not waker.stack) then
    return ""
  end
  local share = text.percent(model.share(waker.total, row.group.total))
  local line = row.names_waker and share .. " from" or ("%s woken by %s"):format(share, waker.name)
  local cell = { before = line .. ":", stack = waker.stack, leaf = "never", columns = STACK_COLUMNS }
  return pieces.stack_line(waker.stack and cell or line)
end

---@param page bs.Page
---@param row bs.WaitsRow
---@return string
local function row_markup(page, row)
  local group, unit, own = row.group, page.value.unit, lists.filter(page.labels, row.has)
  local ids = lists.map(own, function(labels)
    return labels.id
  end)
  local label = (row.names_waker and "Woken by " or "Cause: ") .. row.name
  local figures = style.markup(
    ROW,
    page:subject { key = label, label = label, labels = ids },
    math.min(group.share, 1) * 100,
    text.percent(group.share),
    rows.amount(group.total, unit, group.estimated),
    rows.count(group, unit),
    group.longest and text.time(group.longest) or "",
    row.name,
    thread_names.of(own)
  )
  -- Whoever woke a thread did not keep it from a CPU afterwards.
  local is_rival = not row.names_waker and own[1] and model.ACTIVITY[own[1].state] == "runnable"
  local waker = is_rival and "" or waker_line(row, table_views.select(page.samples, "labels", ids))
  return figures .. waker .. "</button></li>"
end

local TABLE = [[
<section class="panel waits" id="%s" style="--colour:%s"><h2>%s%s</h2><ol class="rows">
<li class="titles"><b>Share</b> <b>Time</b> <b>Count</b> <b>Longest</b> <span>%s</span>
<span>Who waited</span></li>
%s
</ol>%s</section>]]

---@param page bs.Page
---@param about { id: string, colour: string, title: string, column: string }
---@param list bs.WaitsRow[]
---@param remarks string[]
---@return string
local function table_markup(page, about, list, remarks)
  local colour = style.SHADES[about.colour][1]
  local items = markup.each(list, function(row)
    return row_markup(page, row)
  end)
  local note = remarks[1] and pieces.note(table.concat(remarks, " ")) or ""
  return list[1]
      and TABLE:format(about.id, colour, markup.swatch(colour), about.title, about.column, items, note)
    or ""
end

---@param page bs.Page
---@param profile bs.Profile
---@param shown bs.Profile  its part that is not `idle`
---@param idle bs.Profile?
---@return string
local function cause_table(page, profile, shown, idle)
  local is_idle, sums = idle_threads.of(profile).is_idle, tables.by_labels(shown)
  local largest, omitted = cause_rows.largest(sums, ROWS)
  local pool_of = {}
  for _, labels in ipairs(lists.filter(sums, keys.reader "cause")) do
    pool_of[labels.cause] = pool_of[labels.cause] or causes.without_holder(labels)
  end
  local list = lists.map(largest, function(group)
    group.share = model.share(group.total, profile.total)
    return {
      group = group,
      name = cause_rows.and_others(group.key, group.others),
      names_waker = false,
      has = function(labels)
        return pool_of[labels.cause] == pool_of[group.key] and not (idle and is_idle(labels))
      end,
    }
  end)
  local remarks = {}
  remarks[#remarks + 1] = omitted > 0 and ("And %s more."):format(text.number(omitted)) or nil
  remarks[#remarks + 1] = idle
    and ("Left out of this table: %s."):format(text_summary.idle_time(profile, idle))
  local about = { id = "causes", colour = "cause", title = "Causes of waits", column = "Cause" }
  return table_markup(page, about, list, remarks)
end

---@param page bs.Page
---@param profile bs.Profile
---@param has_idle boolean
---@return string
local function waker_table(page, profile, has_idle)
  local all = lists.filter(profile:group "waker", function(group)
    return group.key ~= model.NONE
  end)
  local list = lists.map(table.move(all, 1, ROWS, 1, {}), function(group)
    return {
      group = group,
      name = pieces.thread_name { comm = group.key, tid = group.waker_tid, host = group.host },
      names_waker = true,
      has = function(labels)
        local waker = keys.waker_of(labels)
        return waker
          and waker.comm == group.key
          and waker.tid == group.waker_tid
          and labels.host == group.host
      end,
    }
  end)
  local remarks = { #all > #list and ("And %s more."):format(text.number(#all - #list)) or nil }
  remarks[#remarks + 1] = has_idle and "The waits of idle threads count here too." or nil
  local about = { id = "wakers", colour = "blocked", title = "Wakers", column = "Waker" }
  return table_markup(page, about, list, remarks)
end

---@param page bs.Page
---@return bs.PageSection?
function waits_section.section(page)
  if difference.is(page.value) then
    return nil
  end
  local profile = page.value --[[@as bs.Profile]]
  local shown, idle = idle_threads.split(profile)
  local both = cause_table(page, profile, shown, idle) .. waker_table(page, profile, idle ~= nil)
  return both ~= "" and { place = "cards", markup = both, styles = { pieces.STYLE } } or nil
end

return waits_section
