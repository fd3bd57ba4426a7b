-- Profile:summary: one screen of text on how wall time splits, the largest causes and waits, and where threads ran.

local check = require "bpfscript.util.check"
local core_grouping = require "bpfscript.core.grouping"
local keys = require "bpfscript.profile.keys"
local lists = require "bpfscript.util.lists"
local model = require "bpfscript.profile.model"
local process_records = require "bpfscript.profile.process_records"
local rows = require "bpfscript.profile.rows"
local stack_groups = require "bpfscript.profile.stack_groups"
local tables = require "bpfscript.profile.tables"
local text = require "bpfscript.util.text"
local timestamps = require "bpfscript.profile.timestamps"

local text_summary = {}

local STACKS, NAMES, WAKER_NAMES = 10, core_grouping.BRIEF_FRAMES, 3

---@param profile bs.Profile
---@param total number
---@return string
local function share(profile, total)
  return text.percent(model.share(total, profile.total))
end

---@param profile bs.Profile
---@param total number
---@return string
local function amount(profile, total)
  return rows.amount(total, profile.unit, profile.estimated)
end

---@param profile bs.Profile
---@param label_sums core.LabelSums[]
---@param has_waits boolean
---@return string
local function headline(profile, label_sums, has_waits)
  local threads, seen = 0, {}
  for _, sample in ipairs(label_sums) do
    local thread = sample.tid and keys.identity(sample.tid, sample.host)
    if thread and not seen[thread] then
      seen[thread] = true
      threads = threads + 1
    end
  end
  local is_time = profile.unit == model.NANOSECONDS
  local is_path = profile.method == model.CRITICAL_PATH
  local what = is_path and "critical path" or has_waits and is_time and "wall time" or profile.event
  local line = amount(profile, profile.total)
  if profile.unit == "weight" then
    line = line .. " in weight"
  elseif not is_time and profile.unit ~= "count" then
    line = line .. " " .. profile.unit
  end
  if what then
    line = line .. (profile.unit == "count" and " " or " of ") .. what
  end
  if threads > 0 then
    line = line .. " in " .. text.plural(threads, "thread")
  end
  local window, origin = profile.window, ""
  if window and not is_path then
    origin = " recorded for " .. text.time(window.length)
  end
  if window and window.start then
    origin = origin .. " from " .. timestamps.text(window.start):gsub("%.%d+$", "")
  end
  if profile.host then
    origin = origin .. " on " .. profile.host
  end
  return text.printable(origin ~= "" and line .. "," .. origin or line)
end

---@param profile bs.Profile
---@param totals table<string, number>  by state
---@return string
local function split(profile, totals)
  local lines = lists.map(model.ACTIVITIES, function(activity)
    local total, parts = 0, {}
    for _, state in ipairs(model.STATES) do
      if model.ACTIVITY[state] == activity and totals[state] then
        total = total + totals[state]
        if state ~= activity then
          parts[#parts + 1] = state .. " " .. amount(profile, totals[state])
        end
      end
    end
    return { "", activity, amount(profile, total), share(profile, total), table.concat(parts, ", ") }
  end)
  local unknown = totals[model.NONE]
  if unknown then
    lines[#lines + 1] = { "", "unknown", amount(profile, unknown), share(profile, unknown) }
  end
  return text.table({ "", "", ">", ">", "" }, lines)
end

---@class bs.SummaryRow: bs.Group
---@field example bs.Sample
---@field caused? string  a line on its main cause
---@field woken? string  a line on its main waker

---@param samples core.SampleTable  of one row
---@param total number
---@return string?
local function main_waker(samples, total)
  local function label_key(labels)
    return labels.waker and tostring(labels.waker.comm)
  end
  local grouping = stack_groups.new(samples, "waker_brief", { label_key = label_key }):leave_open()
  local main = stack_groups.largest(grouping, 1)[1]
  if main then
    local waker = assert(samples:sample(grouping:origin(main), {}).waker)
    local part = text.percent(model.share(grouping:sums(main), total))
    local stack = rows.brief(waker.stack, WAKER_NAMES)
    return ("%s woken by %s%s"):format(
      part,
      waker.comm or model.NONE,
      stack == waker.comm and "" or ": " .. stack
    )
  end
end

---@param samples core.SampleTable  of one row
---@param total number
---@return string?
local function main_cause(samples, total)
  local grouping = stack_groups.new(samples, "nothing", { label_key = keys.reader "cause" }):leave_open()
  local main = stack_groups.largest(grouping, 1)[1]
  if main then
    local part = text.percent(model.share(grouping:sums(main), total))
    return ("%s %s"):format(part, samples:sample(grouping:origin(main), {}).cause)
  end
end

---@param state bs.State?
---@return "waiting"|"running"|"stateless"
local function section_of(state)
  return state == "running" and "running" or state and "waiting" or "stateless"
end

---Stacks that would be shown alike are one row.
---@param profile bs.Profile
---@param section "waiting"|"running"|"stateless"
---@param count integer
---@return bs.SummaryRow[]
---@return integer omitted
local function largest(profile, section, count)
  local function label_key(labels)
    return section_of(labels.state) == section and ("%s\0%s"):format(labels.state, labels.comm)
  end
  local samples = tables.summed(profile)
  local grouping = stack_groups.new(samples, "brief", { label_key = label_key })
  local shown = lists.map(stack_groups.largest(grouping, count), function(id)
    local row = { example = samples:sample(grouping:origin(id), {}) }
    stack_groups.fill_figures(row, grouping, id)
    if section == "waiting" then
      local members = grouping:members(id)
      row.caused, row.woken = main_cause(members, row.total), main_waker(members, row.total)
    end
    return row
  end)
  local omitted = grouping:size() - #shown
  grouping:close()
  return shown, omitted
end

---@param label_sums core.LabelSums[]
---@return table<string, string>  by cause: the name of the threads that waited longest, and how many others did
local function waiters(label_sums)
  local totals = model.memo(function()
    return {}
  end)
  for _, sum in ipairs(label_sums) do
    if sum.cause and sum.comm then
      totals[sum.cause][sum.comm] = (totals[sum.cause][sum.comm] or 0) + sum.total
    end
  end
  return model.memo(function(cause)
    local by_name = totals[cause]
    local names = rows.first(lists.sorted_keys(by_name), nil, function(a, b)
      return by_name[a] > by_name[b]
    end)
    return lists.some_of(names, 1)
  end)
end

---@param profile bs.Profile
---@param label_sums core.LabelSums[]
---@param count integer
---@return string?
local function largest_causes(profile, label_sums, count)
  local all = lists.filter(profile:group "cause", function(group)
    return group.key ~= model.NONE
  end)
  local lines, names = {}, waiters(label_sums)
  for index = 1, math.min(count, #all) do
    local group = all[index]
    lines[index] = {
      amount(profile, group.total),
      share(profile, group.total),
      rows.count(group, profile.unit),
      group.longest and text.time(group.longest) or "",
      names[group.key],
      group.key,
    }
  end
  local headings = { rows.heading(profile.unit), ">SHARE", ">COUNT", ">LONGEST", "THREAD", "CAUSE" }
  return all[1] and "Largest causes\n" .. text.table(headings, lines) .. rows.more(#all - #lines)
end

---@param profile bs.Profile
---@param count integer
---@return string
local function waits(profile, count)
  local shown, omitted = largest(profile, "waiting", count)
  local lines = {}
  for _, group in ipairs(shown) do
    local example = group.example
    lines[#lines + 1] = {
      amount(profile, group.total),
      share(profile, group.total),
      rows.count(group, profile.unit),
      group.longest and text.time(group.longest) or "",
      example.state,
      example.comm or "",
      rows.brief(example.stack, NAMES),
    }
    for _, remark in ipairs { "caused", "woken" } do
      lines[#lines + 1] = group[remark] and { [7] = "  " .. group[remark] }
    end
  end
  local headings = { rows.heading(profile.unit), ">SHARE", ">COUNT", ">LONGEST", "STATE", "THREAD", "STACK" }
  return "Largest waits\n" .. text.table(headings, lines) .. rows.more(omitted)
end

---@param profile bs.Profile
---@param section "running"|"stateless"
---@param count integer
---@param title string
---@return string
local function stacks(profile, section, count, title)
  local shown, omitted = largest(profile, section, count)
  local lines = lists.map(shown, function(group)
    local example = group.example
    local stack = example.stack[1] and example.stack or model.frames(example)
    return {
      amount(profile, group.total),
      share(profile, group.total),
      example.comm or "",
      rows.brief(stack, NAMES),
    }
  end)
  local listing = text.table({ rows.heading(profile.unit), ">SHARE", "THREAD", "STACK" }, lines)
  return ("%s\n%s%s"):format(title, listing, rows.more(omitted))
end

---@param profile bs.Profile
---@param label_sums core.LabelSums[]
---@param count integer
---@return string
local function processes(profile, label_sums, count)
  local command_of = process_records.reader(profile, "command")
  local all, known = {}, {}
  for _, sum in ipairs(label_sums) do
    local command = command_of(sum) or sum.comm or model.NONE
    local key = ("%s\0%s\0%s"):format(sum.pid, sum.host, command)
    if not known[key] then
      known[key] = { pid = sum.pid, command = command, total = 0, running = 0 }
      table.insert(all, known[key])
    end
    local row = known[key]
    row.total, row.running = row.total + sum.total, row.running + (sum.state == "running" and sum.total or 0)
  end
  local shown = rows.first(all, count, function(a, b)
    return a.total > b.total
  end)
  local lines = lists.map(shown, function(row)
    return {
      amount(profile, row.total),
      share(profile, row.total),
      amount(profile, row.running),
      row.pid or "",
      row.command,
    }
  end)
  local listing = text.table({ ">TIME", ">SHARE", ">RUNNING", ">PID", "COMMAND" }, lines)
  return "Processes on the path\n" .. listing .. rows.more(#all - #shown)
end

---@param profile bs.Profile
---@param count integer?  of the rows in each table
---@return string  without a final newline
function text_summary.of(profile, count)
  count = check.type(count, "integer|nil", "summary") or STACKS
  local label_sums = tables.by_labels(profile)
  if not label_sums[1] then
    return "no samples"
  end
  local totals, has = {}, {}
  for _, sum in ipairs(label_sums) do
    local state = sum.state or model.NONE
    totals[state] = (totals[state] or 0) + sum.total
    has[section_of(sum.state)] = true
  end
  local parts = { headline(profile, label_sums, has.waiting) }
  if has.waiting then
    parts[1] = parts[1] .. "\n" .. split(profile, totals)
  end
  if profile.method == model.CRITICAL_PATH then
    parts[2] = processes(profile, label_sums, count)
  end
  if has.waiting then
    parts[#parts + 1] = largest_causes(profile, label_sums, count)
    parts[#parts + 1] = waits(profile, count)
  end
  if has.running then
    parts[#parts + 1] = stacks(profile, "running", count, "Running")
  end
  if has.stateless then
    parts[#parts + 1] = stacks(profile, "stateless", count, "Largest stacks")
  end
  return table.concat(parts, "\n\n")
end

return text_summary
