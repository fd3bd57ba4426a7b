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
---@param is_of_spans boolean
---@return string
local function doing(step, is_chain, is_of_spans)
  local remarks = {}
  remarks[#remarks + 1] = step.guessed and "a guess" or nil
  remarks[#remarks + 1] = is_chain and step.deadlocked and "in the deadlock" or nil
  if step.holder_unrecorded then
    table.insert(remarks, is_of_spans and "which was in no slow span" or "which was not recorded")
  end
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

---One step in words, for the terminal and for the page.
---@class bs.DiagnosisLine
---@field step bs.DiagnosisStep
---@field total number
---@field thread string
---@field doing string
---@field stack bs.StackCell
---@field command? string

---@class bs.DiagnosisBlock
---@field kind "deadlock"|"finding"|"idle"
---@field title string
---@field chains bs.DiagnosisLine[][]
---@field omitted integer
---@field is_aside? boolean  the other blocks matter more

---@param finding bs.DiagnosisFinding
---@param is_of_spans boolean
---@return bs.DiagnosisLine[]
local function chain_of(finding, is_of_spans)
  local lines, is_chain = {}, finding.certain == nil
  for position, step in ipairs(finding.steps) do
    local line = {
      step = step,
      total = step.total,
      thread = thread_name(step),
      doing = doing(step, is_chain, is_of_spans),
    }
    if is_chain and position == 1 then
      line.total, line.thread, line.doing = finding.total, subject(finding), line.doing .. similar(finding)
    end
    line.stack = { stack = step.stack, leaf = LEAF[step.activity] }
    if step.command and step.activity == "running" then
      line.command = step.command:sub(1, COMMAND_BYTES) .. (#step.command > COMMAND_BYTES and "..." or "")
    end
    lines[position] = line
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

---@param diagnosis bs.Diagnosis
---@return bs.DiagnosisBlock[]
function diagnosis_text.blocks(diagnosis)
  local blocks, omitted = {}, diagnosis.omitted
  local function add(kind, title, list, more)
    local chains = lists.map(list, function(finding)
      return chain_of(finding, diagnosis.is_of_spans)
    end)
    table.insert(blocks, { kind = kind, title = title, chains = chains, omitted = more })
  end
  for number, deadlock in ipairs(diagnosis.deadlocks) do
    add(
      "deadlock",
      deadlock_title(deadlock),
      { deadlock },
      number == #diagnosis.deadlocks and omitted.deadlocks or 0
    )
  end
  if diagnosis.findings[1] then
    add("finding", "Largest causes", diagnosis.findings, omitted.findings)
  end
  if diagnosis.idle[1] and blocks[1] then
    add("idle", "Other waits, which may be idleness", diagnosis.idle, omitted.idle)
    blocks[#blocks].is_aside = true
  elseif diagnosis.idle[1] then
    add(
      "idle",
      "No thread was busy or held up for long. These waits may be idleness",
      diagnosis.idle,
      omitted.idle
    )
  end
  return blocks
end

---@param block bs.DiagnosisBlock
---@return table[]  rows of a table
local function chain_rows(block)
  local listed = {}
  for number, chain in ipairs(block.chains) do
    for position, line in ipairs(chain) do
      local mark = position == 1 and block.kind ~= "deadlock" and number .. "." or ""
      local stack = lists.copy(line.stack)
      stack.before = "  "
      table.insert(
        listed,
        { mark, text.time(line.total), (position > 1 and "-> " or "") .. line.thread, line.doing }
      )
      table.insert(listed, { "", "", "", stack })
      listed[#listed + 1] = line.command and { "", "", "", "  $ " .. line.command }
    end
  end
  return listed
end

---@param finding bs.DiagnosisFinding
---@return table  one row of a table
local function aside_row(finding)
  local step = finding.steps[1]
  local what = step.cause and step.cause .. similar(finding) or { stack = step.stack }
  return { "", text.time(finding.total), subject(finding), what }
end

---@param diagnosis bs.Diagnosis
---@param options bs.TextOptions
---@return string  without a final newline
function diagnosis_text.of(diagnosis, options)
  local parts = lists.map(diagnosis_text.blocks(diagnosis), function(block)
    local listed = block.is_aside and lists.map(diagnosis.idle, aside_row) or chain_rows(block)
    local listing = fitted_table.of({ "", ">", "", "" }, listed, options)
    return ("%s\n%s%s"):format(fitted_table.sentence(block.title, options), listing, rows.more(block.omitted))
  end)
  return parts[1] and table.concat(parts, "\n\n") or "no thread ran or waited"
end

return diagnosis_text
