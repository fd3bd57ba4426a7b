-- The tables of stacks in a summary: of hung threads, of waits with their causes and wakers, and of running time.

local cause_rows = require "bpfscript.profile.cause_rows"
local causes = require "bpfscript.profile.causes"
local fitted_table = require "bpfscript.profile.fitted_table"
local idle_threads = require "bpfscript.profile.why.idle_threads"
local keys = require "bpfscript.profile.keys"
local label_groups = require "bpfscript.profile.label_groups"
local lists = require "bpfscript.util.lists"
local model = require "bpfscript.profile.model"
local rows = require "bpfscript.profile.rows"
local stack_groups = require "bpfscript.profile.stack_groups"
local stack_text = require "bpfscript.profile.stack_text"
local tables = require "bpfscript.profile.tables"
local text = require "bpfscript.util.text"
local thread_names = require "bpfscript.profile.thread_names"

local summary_stacks = {}

---@class bs.SummaryOptions: bs.TextOptions
---@field count? integer  of the rows in each table
---@field idle? boolean  keeps the waits of idle threads in the tables

---@alias bs.SummarySection "waiting"|"running"|"stateless"

---@class bs.SummaryRow: bs.Group
---@field example bs.Sample
---@field members core.SampleTable

local WAKER_NAMES, WAKER_COLUMNS = 3, 48

---@param state bs.State?
---@return bs.SummarySection
function summary_stacks.section_of(state)
  return state == "running" and "running" or state and "waiting" or "stateless"
end

---@param row bs.SummaryRow
---@param total number
---@return string
local function part_of(row, total)
  return "  " .. text.percent(model.share(total, row.total))
end

---@param row bs.SummaryRow
---@param main bs.CauseRow  its largest
---@param has_waker boolean  which the cause then need not name
---@return string
local function cause_line(row, main, has_waker)
  local cause = tostring(main.key)
  local subject = has_waker and cause:match "^(.*), woken by "
  return ("%s %s"):format(part_of(row, main.total), subject or cause_rows.and_others(cause, main.others))
end

---@class bs.MainWaker
---@field name string
---@field total number  of the waits that it ended
---@field stack? bs.Frame[]  unless that would only repeat the name

---Threads of one name that wake from one place count together, under the id of the one that woke most.
---@param members core.SampleTable
---@return bs.MainWaker?
function summary_stacks.main_waker(members)
  local function label_key(labels)
    return labels.waker and thread_names.family(labels.waker.comm or "")
  end
  local grouping = stack_groups.new(members, "waker_brief", { label_key = label_key }):leave_open()
  local main = stack_groups.largest(grouping, 1)[1]
  if not main then
    return nil
  end
  local samples = grouping:members(main)
  local wakers = label_groups.by_reader(model.each(samples:by_labels()), function(labels)
    return keys.thread_name(labels.waker)
  end)
  local name = rows.first(wakers, 1, label_groups.larger)[1].key --[[@as string]]
  local stack = assert(samples:sample(1, {}).waker).stack
  return {
    name = cause_rows.and_others(name, #wakers - 1),
    total = (grouping:sums(main)),
    stack = stack[1] and stack_text.line(stack) ~= name and stack or nil,
  }
end

---@param row bs.SummaryRow
---@return bs.LastCell?
local function main_waker(row)
  local waker = summary_stacks.main_waker(row.members)
  if not waker then
    return nil
  end
  local line, stack = ("%s woken by %s"):format(part_of(row, waker.total), waker.name), waker.stack
  if not stack then
    return line
  end
  local most = stack[1].kind == "kernel" and 1 or WAKER_NAMES
  return { before = line .. ":", stack = stack, most = most, columns = WAKER_COLUMNS, leaf = "never" }
end

---Stacks that would be shown alike are one row.
---@param profile bs.Profile
---@param section bs.SummarySection
---@param options bs.SummaryOptions
---@return bs.SummaryRow[]
---@return integer omitted
local function largest(profile, section, options)
  local function label_key(labels)
    return summary_stacks.section_of(labels.state) == section
      and ("%s\0%s"):format(labels.state, labels.comm and thread_names.family(labels.comm))
  end
  local samples = tables.summed(profile)
  local by = options.whole_stacks and "stack" or section == "waiting" and "wait_site" or "brief"
  local grouping = stack_groups.new(samples, by, { label_key = label_key })
  local shown = lists.map(stack_groups.largest(grouping, options.count), function(id)
    local row = { example = samples:sample(grouping:origin(id), {}), members = grouping:members(id) }
    stack_groups.fill_figures(row, grouping, id)
    return row
  end)
  local omitted = grouping:size() - #shown
  grouping:close()
  return shown, omitted
end

---@param profile bs.Profile
---@param row bs.SummaryRow
---@return string[]
local function figures(profile, row)
  local share = model.share(row.total, profile.total)
  return { rows.amount(row.total, profile.unit, profile.estimated), text.percent(share) }
end

---@param profile bs.Profile  whose total the shares are of
---@param shown bs.Profile  a part of it
---@param options bs.SummaryOptions
---@return string?
function summary_stacks.waits(profile, shown, options)
  local list, omitted = largest(shown, "waiting", options)
  local headings = { rows.heading(profile.unit), ">SHARE", ">COUNT", ">LONGEST", "STATE", "THREAD", "STACK" }
  local lines = {}
  for _, row in ipairs(list) do
    local label_sums = row.members:by_labels()
    lines[#lines + 1] = lists.extend(figures(profile, row), {
      rows.count(row, profile.unit),
      row.longest and text.time(row.longest) or "",
      row.example.state,
      thread_names.of(label_sums),
      { stack = row.example.stack, leaf = "never" },
    })
    local cause = cause_rows.largest(label_sums, 1)[1]
    -- A waker explains neither a timer nor the wait for a CPU after it.
    local needs_waker = model.ACTIVITY[row.example.state] == "blocked"
      and not (cause and cause.key == "timer")
    local waker = needs_waker and main_waker(row) or nil
    lines[#lines + 1] = cause and { [#headings] = cause_line(row, cause, waker ~= nil) }
    lines[#lines + 1] = waker and { [#headings] = waker }
  end
  return "Largest waits\n" .. fitted_table.of(headings, lines, options) .. rows.more(omitted)
end

---@param profile bs.Profile
---@param section "running"|"stateless"
---@param title string
---@param options bs.SummaryOptions
---@return string
function summary_stacks.work(profile, section, title, options)
  local list, omitted = largest(profile, section, options)
  local lines = lists.map(list, function(row)
    local stack = row.example.stack[1] and row.example.stack or model.frames(row.example)
    local names = thread_names.of(row.members:by_labels())
    return lists.extend(figures(profile, row), { names, { stack = stack, leaf = "always" } })
  end)
  local listing = fitted_table.of({ rows.heading(profile.unit), ">SHARE", "THREAD", "STACK" }, lines, options)
  return ("%s\n%s%s"):format(title, listing, rows.more(omitted))
end

---@param profile bs.Profile
---@return { thread: bs.TimedThread, others: integer }[]  those that hang alike as one, the longest first
local function hung_threads(profile)
  local hung_thread = idle_threads.of(profile).hung_thread
  local threads = lists.unique(lists.map(profile.wait_list, hung_thread))
  threads = rows.first(threads, nil, function(a, b)
    return a.last_wait.total > b.last_wait.total
  end)
  local list, found = {}, {}
  for _, thread in ipairs(threads) do
    local part = assert(thread.last_part)
    local key = ("%s\0%s"):format(
      part.cause and causes.without_holder(part --[[@as bs.Sample]]),
      stack_text.line(thread.last_wait.stack, { leaf = "never" })
    )
    if not found[key] then
      found[key] = { thread = thread, others = -1 }
      table.insert(list, found[key])
    end
    found[key].others = found[key].others + 1
  end
  return list
end

---One hung thread among many busy ones has too little time to lead any other table.
---@param profile bs.Profile
---@param options bs.SummaryOptions
---@return string?
function summary_stacks.hung(profile, options)
  local all, lines = hung_threads(profile), {}
  local count = math.min(#all, options.count)
  for index = 1, count do
    local thread = all[index].thread
    local wait, part = assert(thread.last_wait), assert(thread.last_part)
    local name =
      cause_rows.and_others(keys.thread_name { comm = part.comm, tid = thread.tid }, all[index].others)
    lines[#lines + 1] = { text.time(wait.total), name, { stack = wait.stack } }
    lines[#lines + 1] = part.cause and { [3] = "  " .. part.cause }
  end
  local listing = fitted_table.of({ ">FOR", "THREAD", "STACK" }, lines, options)
  return all[1] and "Still held up at the end, and perhaps hung\n" .. listing .. rows.more(#all - count)
end

return summary_stacks
