-- Profile:summary: one screen of text on how wall time splits, the largest causes and waits, and where threads ran.

local cause_rows = require "bpfscript.profile.cause_rows"
local check = require "bpfscript.util.check"
local fitted_table = require "bpfscript.profile.fitted_table"
local idle_threads = require "bpfscript.profile.why.idle_threads"
local keys = require "bpfscript.profile.keys"
local lists = require "bpfscript.util.lists"
local model = require "bpfscript.profile.model"
local process_records = require "bpfscript.profile.process_records"
local rows = require "bpfscript.profile.rows"
local summary_stacks = require "bpfscript.profile.summary_stacks"
local tables = require "bpfscript.profile.tables"
local text = require "bpfscript.util.text"
local thread_names = require "bpfscript.profile.thread_names"
local timestamps = require "bpfscript.profile.timestamps"

local text_summary = {}

local ROWS, NAMES = 10, 3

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
  local threads = keys.thread_count(label_sums)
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

---Running time is often spread over so many stacks that no table shows who had it.
---@param profile bs.Profile
---@param label_sums core.LabelSums[]
---@return string[]  none unless threads of several names ran
local function runners(profile, label_sums)
  local families = thread_names.families(lists.filter(label_sums, function(sum)
    return sum.state == "running"
  end))
  return lists.map(families[2] and { families[1], families[2] } or {}, function(family)
    return family.name .. " " .. amount(profile, family.total)
  end)
end

---@param profile bs.Profile
---@param label_sums core.LabelSums[]
---@param totals table<string, number>  by state
---@return string
local function split(profile, label_sums, totals)
  local lines = lists.map(model.ACTIVITIES, function(activity)
    local total, parts = 0, activity == "running" and runners(profile, label_sums) or {}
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

---@param profile bs.Profile
---@param idle bs.Profile  a part of it
---@return string
function text_summary.idle_time(profile, idle)
  local label_sums = tables.by_labels(idle)
  local names = lists.map(thread_names.families(label_sums), function(family)
    return family.threads > 1 and ("%s (%s)"):format(family.name, text.number(family.threads)) or family.name
  end)
  return ("%s (%s) in %s%s"):format(
    amount(profile, idle.total),
    share(profile, idle.total),
    text.plural(keys.thread_count(label_sums), "idle thread"),
    names[1] and ": " .. lists.some_of(names, NAMES) or ""
  )
end

---@param profile bs.Profile
---@param label_sums core.LabelSums[]
---@param options bs.SummaryOptions
---@return string
local function processes(profile, label_sums, options)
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
  local shown = rows.first(all, options.count, function(a, b)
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
  local listing = fitted_table.of({ ">TIME", ">SHARE", ">RUNNING", ">PID", "COMMAND" }, lines, options)
  return "Processes on the path\n" .. listing .. rows.more(#all - #shown)
end

---@param profile bs.Profile
---@param options bs.SummaryOptions
---@return string[]
local function parts_on_waits(profile, options)
  local shown, idle = profile, nil
  if not options.idle then
    shown, idle = idle_threads.split(profile)
  end
  local causes = cause_rows.of(profile, tables.by_labels(shown), options.count)
  local parts = {}
  parts[#parts + 1] = idle
    and fitted_table.sentence("Left out below: " .. text_summary.idle_time(profile, idle), options)
  parts[#parts + 1] = summary_stacks.hung(profile, options)
  parts[#parts + 1] = causes[1] and "Largest causes\n" .. causes:text { columns = options.columns }
  parts[#parts + 1] = summary_stacks.waits(profile, shown, options)
  return parts
end

---@param given any  a script's options, or a count
---@return bs.SummaryOptions
function text_summary.options(given)
  if type(check.type(given, "integer|table|nil", "summary")) == "number" then
    given = { count = given }
  end
  local options = fitted_table.options(given, "summary", { count = "integer", idle = "boolean" })
  options.count = rows.check_count(options.count or ROWS)
  return options --[[@as bs.SummaryOptions]]
end

---@param profile bs.Profile
---@param options bs.SummaryOptions  from text_summary.options
---@param before? string  begins the first sentence
---@return string  without a final newline
function text_summary.of(profile, options, before)
  local label_sums = tables.by_labels(profile)
  if not label_sums[1] then
    return (before or "") .. "no samples"
  end
  local totals, has = {}, {}
  for _, sum in ipairs(label_sums) do
    local state = sum.state or model.NONE
    totals[state] = (totals[state] or 0) + sum.total
    has[summary_stacks.section_of(sum.state)] = true
    has.span = has.span or sum.span
  end
  local parts =
    { fitted_table.sentence((before or "") .. headline(profile, label_sums, has.waiting), options) }
  if has.waiting then
    parts[1] = parts[1] .. "\n" .. split(profile, label_sums, totals)
  end
  if profile.method == model.CRITICAL_PATH then
    parts[2] = processes(profile, label_sums, options)
  end
  if has.waiting then
    lists.extend(parts, parts_on_waits(profile, options))
  end
  if has.running and has.span then
    parts[#parts + 1] = require("bpfscript.profile.span_programs").summary(profile, options)
  end
  if has.running then
    parts[#parts + 1] = summary_stacks.work(profile, "running", "Running", options)
  end
  if has.stateless then
    parts[#parts + 1] = summary_stacks.work(profile, "stateless", "Largest stacks", options)
  end
  return table.concat(parts, "\n\n")
end

return text_summary
