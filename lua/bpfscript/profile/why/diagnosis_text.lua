-- A diagnosis as text.

local fitted_table = require "bpfscript.profile.fitted_table"
local keys = require "bpfscript.profile.keys"
local lists = require "bpfscript.util.lists"
local rows = require "bpfscript.profile.rows"
local text = require "bpfscript.util.text"

local diagnosis_text = {}

local COMMAND_BYTES = 160
-- Where a thread lost the CPU is chance, and where it ran is the point.
local LEAF = { running = "always", runnable = "never" }
local WITHOUT_CAUSE = { running = "running", runnable = "waiting for a CPU", blocked = "blocked" }

---@param step bs.DiagnosisStep
---@return string
local function thread_name(step)
  return keys.thread_name(step) .. (step.host and " on " .. step.host or "")
end

---@param step bs.DiagnosisStep
---@param is_chain boolean
---@return string
local function doing(step, is_chain)
  local remarks = {}
  remarks[#remarks + 1] = step.guessed and "a guess" or nil
  remarks[#remarks + 1] = is_chain and step.deadlocked and "in the deadlock" or nil
  remarks[#remarks + 1] = step.holder_unrecorded and "which was not recorded" or nil
  local what = step.cause or WITHOUT_CAUSE[step.activity]
  return remarks[1] and ("%s (%s)"):format(what, table.concat(remarks, "; ")) or what
end

---@param finding bs.DiagnosisFinding
---@return string  of its first thread
local function subject(finding)
  local name = thread_name(finding.steps[1])
  return finding.threads > 1 and ("%s and %d more"):format(name, finding.threads - 1) or name
end

---@param finding bs.DiagnosisFinding
---@return string  to follow its first cause
local function similar(finding)
  return finding.similar and (", and %s"):format(text.plural(finding.similar, "similar cause")) or ""
end

---@param finding bs.DiagnosisFinding
---@return table[]  rows of a table
local function chain_lines(finding)
  local lines, is_chain = {}, finding.certain == nil
  for position, step in ipairs(finding.steps) do
    local total, name, what = step.total, thread_name(step), doing(step, is_chain)
    if is_chain and position == 1 then
      total, name, what = finding.total, subject(finding), what .. similar(finding)
    end
    lines[#lines + 1] = { "", text.time(total), (position > 1 and "-> " or "") .. name, what }
    lines[#lines + 1] = { "", "", "", { before = "  ", stack = step.stack, leaf = LEAF[step.activity] } }
    if step.command and step.activity == "running" then
      local shown = step.command:sub(1, COMMAND_BYTES) .. (#step.command > COMMAND_BYTES and "..." or "")
      lines[#lines + 1] = { "", "", "", "  $ " .. shown }
    end
  end
  return lines
end

---@param deadlock bs.DiagnosisFinding
---@return string
local function deadlock_title(deadlock)
  local threads = text.plural(deadlock.threads, "thread")
  if deadlock.certain then
    return "Deadlock of " .. threads
  end
  return ("Probable deadlock of %s: another thread of their processes might still end it"):format(threads)
end

---@param list bs.DiagnosisFinding[]
---@return table[]
local function numbered(list)
  local lines = {}
  for number, finding in ipairs(list) do
    local own = chain_lines(finding)
    own[1][1] = number .. "."
    lists.extend(lines, own)
  end
  return lines
end

---@param diagnosis bs.Diagnosis
---@param options bs.TextOptions
---@return string  without a final newline
function diagnosis_text.of(diagnosis, options)
  local function section(title, lines, omitted)
    local listing = fitted_table.of({ "", ">", "", "" }, lines, options)
    return ("%s\n%s%s"):format(fitted_table.sentence(title, options), listing, rows.more(omitted))
  end
  local parts, omitted = {}, diagnosis.omitted
  for number, deadlock in ipairs(diagnosis.deadlocks) do
    local more = number == #diagnosis.deadlocks and omitted.deadlocks or nil
    parts[number] = section(deadlock_title(deadlock), chain_lines(deadlock), more)
  end
  if diagnosis.findings[1] then
    table.insert(parts, section("Largest causes", numbered(diagnosis.findings), omitted.findings))
  end
  if not parts[1] and diagnosis.idle[1] then
    local title = "No thread was busy or held up for long. These waits may be idleness"
    return section(title, numbered(diagnosis.idle), omitted.idle)
  elseif diagnosis.idle[1] then
    local lines = lists.map(diagnosis.idle, function(finding)
      local step = finding.steps[1]
      local what = step.cause and step.cause .. similar(finding) or { stack = step.stack }
      return { "", text.time(finding.total), subject(finding), what }
    end)
    table.insert(parts, section("Other waits, which may be idleness", lines, omitted.idle))
  end
  return parts[1] and table.concat(parts, "\n\n") or "no thread ran or waited"
end

return diagnosis_text
