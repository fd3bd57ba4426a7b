-- What bs.compare returns: a verdict on each figure, and on the whole.

local check = require "bpfscript.util.check"
local json = require "bpfscript.util.json"
local lists = require "bpfscript.util.lists"
local noise = require "bpfscript.tools.diff.noise"
local series = require "bpfscript.tools.diff.series"
local text = require "bpfscript.util.text"

local comparison = {}

---One figure on both sides, not yet judged.
---@class bs.Measure
---@field subject table<string, string>  under the keys in series.SUBJECT
---@field unit string
---@field fault? string  why it cannot be compared
---@field per? "run"|"second"|"total"
---@field before? bs.Estimate
---@field after? bs.Estimate
---@field drift? number  the least noise, which the readings of so few runs cannot show
---@field lengths? { before: number, after: number }  in seconds
---@field remarks? string[]
---@field is_minor? boolean  the change is too small a part of the whole to fail
---@field is_aside? boolean  shown, but not judged

---@class bs.Gate
---@field limit? number  as a share
---@field floor number
---@field floor_unit? string  the only unit that `floor` is for

---@alias bs.Verdict "regressed"|"grew"|"shrank"|"same"|"noise"|"error"|"skipped"

---Its other keys say what it is about: `event`, and perhaps `prog`, `attach` or others.
---@class bs.ComparedRow
---@field verdict bs.Verdict
---@field unit string
---@field per? "run"|"second"|"total"
---@field before? number
---@field after? number
---@field change? number
---@field relative? number
---@field noise? number
---@field reason? string
---@field [string] any

---@class bs.Comparison
---@field rows bs.ComparedRow[]
---@field verdict "pass"|"regressed"|"error"
---@field undecided integer  the rows whose noise hides whether they grew by more than the limit
---@field summary string
---@field notes string[]
---@field diff? bs.Diff  of two recordings
local Comparison = {}
Comparison.__index = Comparison

local KEY_ORDER = lists.extend(
  lists.extend({}, series.SUBJECT),
  { "unit", "per", "before", "after", "change", "relative", "noise", "verdict", "reason" }
)

-- Sums of equal figures can differ in their last digits.
local ROUNDING = 1e-9

-- Runs whose lengths differ by less were surely meant to be as long as each other.
local SAME_LENGTH = 0.03

local UNDECIDED = "cannot tell: the noise is wider than the limit"

---@param growth number
---@param row bs.ComparedRow
---@param gate bs.Gate
---@return boolean
local function is_over_limit(growth, row, gate)
  return gate.limit ~= nil and growth > (gate.limit + ROUNDING) * math.abs(row.before)
end

---@param row bs.ComparedRow
---@param measure bs.Measure
---@param gate bs.Gate
---@return bs.Verdict
---@return string? reason
local function judge(row, measure, gate)
  local size, is_over = math.abs(row.change), is_over_limit(row.change, row, gate)
  if size <= ROUNDING * math.abs(row.before) then
    return "same"
  end
  local floor = (gate.floor_unit or row.unit) == row.unit and gate.floor or 0
  local exemption = measure.is_aside and "not judged" or measure.is_minor and "under 1% of the whole"
  local excuse = exemption or size <= floor and "under the floor"
  if size <= (row.noise or 0) then
    local is_open = is_over_limit(row.noise, row, gate) and row.noise > floor and not exemption
    return "noise", is_open and UNDECIDED or nil
  elseif is_over and not excuse then
    return "regressed"
  end
  return row.change > 0 and "grew" or "shrank", is_over and excuse or nil
end

---@param measure bs.Measure
---@param gate bs.Gate
---@return bs.ComparedRow
local function row_of(measure, gate)
  local row = lists.copy(measure.subject) --[[@as bs.ComparedRow]]
  row.unit = measure.unit
  if measure.fault then
    row.verdict, row.reason = measure.is_aside and "skipped" or "error", measure.fault
    return row
  end
  row.per, row.before, row.after = measure.per, measure.before.mean, measure.after.mean
  row.change, row.noise = row.after - row.before, noise.between(measure.before, measure.after)
  row.noise = measure.drift and math.max(measure.drift, row.noise or 0) or row.noise
  row.relative = row.before ~= 0 and row.change / math.abs(row.before) or nil
  local verdict, reason = judge(row, measure, gate)
  local reasons = lists.extend({ reason }, measure.remarks or {})
  row.verdict, row.reason = verdict, reasons[1] and table.concat(reasons, "; ")
  return row
end

---@param row bs.ComparedRow
---@return string  what it is about, but for the event
local function subject_text(row)
  return table.concat(
    lists.map(series.SUBJECT, function(key)
      local is_bare = key == "prog" or key == "thread" or key == "cgroup"
      return key ~= "event"
          and row[key]
          and (is_bare and "" or key == "attach" and "on " or key .. " ") .. row[key]
        or nil
    end),
    " "
  )
end

---@param row bs.ComparedRow
---@return string
local function name_of(row)
  local subject = subject_text(row)
  return subject ~= "" and ("%s of %s"):format(row.event, subject) or row.event
end

---@param row bs.ComparedRow
---@param value number
---@return string
local function amount(row, value)
  local size = math.abs(value)
  local shown = row.unit == "ns" and text.time(value)
    or text.number(value, (size >= 1000 or size == 0) and 0 or size >= 1 and 1 or 3)
  return shown .. (row.per == "run" and "/run" or row.per == "second" and "/s" or "")
end

---@param row bs.ComparedRow
---@return string
local function change_text(row)
  local sign = row.change > 0 and "+" or ""
  return row.relative and sign .. text.percent(row.relative) or row.change ~= 0 and "new" or ""
end

local VERDICT_WORDS = { regressed = "REGRESSED", error = "ERROR", noise = "within noise" }

---@param row bs.ComparedRow
---@return string[]
local function cells(row)
  local verdict = (VERDICT_WORDS[row.verdict] or row.verdict)
    .. (row.reason and (" (%s)"):format(row.reason) or "")
  if not row.per then
    return { subject_text(row), row.event, "", "", "", "", verdict }
  end
  local spread = row.noise and row.before ~= 0 and "+-" .. text.percent(row.noise / math.abs(row.before))
    or ""
  return {
    subject_text(row),
    row.event,
    amount(row, row.before),
    amount(row, row.after),
    change_text(row),
    spread,
    verdict,
  }
end

function Comparison:__tostring()
  local headings, lines =
    { "SUBJECT", "EVENT", ">BEFORE", ">AFTER", ">CHANGE", ">NOISE", "" }, lists.map(self.rows, cells)
  for _, optional in ipairs { 6, 1 } do
    local used = lists.filter(lines, function(line)
      return line[optional] ~= ""
    end)
    for _, line in ipairs(used[1] and {} or lists.extend({ headings }, lines)) do
      table.remove(line, optional)
    end
  end
  return text.table(headings, lines)
end

---@return string  an object a line, without a final newline
function Comparison:json()
  check.self(self, Comparison, "comparison")
  return table.concat(
    lists.map(self.rows, function(row)
      return json.encode(row, KEY_ORDER)
    end),
    "\n"
  )
end

---@param rows bs.ComparedRow[]
---@return bs.ComparedRow[]
local function undecided_among(rows)
  return lists.filter(rows, function(row)
    return row.verdict == "noise" and (row.reason or ""):find(UNDECIDED, 1, true)
  end)
end

---@param rows bs.ComparedRow[]
---@param gate bs.Gate
---@return "pass"|"regressed"|"error" verdict
---@return string summary
local function conclude(rows, gate)
  local by_verdict = { error = {}, regressed = {}, skipped = {} }
  for _, row in ipairs(rows) do
    table.insert(by_verdict[row.verdict] or {}, row)
  end
  local failed, regressed, compared =
    by_verdict.error[1], by_verdict.regressed[1], #rows - #by_verdict.skipped
  local others = #(failed and by_verdict.error or by_verdict.regressed) - 1
  local more = others > 0 and (" (and %d more)"):format(others) or ""
  local limit = gate.limit and ("%g%%"):format(gate.limit * 100)
  if failed then
    local way_out = failed.reason:find "^not supported" and "; --event chooses what to judge" or ""
    return "error", ("cannot compare %s: %s%s%s"):format(name_of(failed), failed.reason, more, way_out)
  elseif regressed then
    local growth = regressed.relative and "by " .. text.percent(regressed.relative) or "from nothing"
    return "regressed",
      ("regressed: %s grew %s, over the limit of %s%s"):format(name_of(regressed), growth, limit, more)
  elseif compared == 0 then
    return "error", "nothing to compare: no event was counted"
  end
  local figures = text.plural(compared, "figure")
  local undecided = undecided_among(rows)
  if undecided[1] then
    return "pass",
      ("cannot tell: the noise in %s is %s, wider than the limit of %s%s"):format(
        name_of(undecided[1]),
        undecided[1].before ~= 0 and text.percent(undecided[1].noise / math.abs(undecided[1].before))
          or amount(undecided[1], undecided[1].noise),
        limit,
        undecided[2] and (" (and %d more)"):format(#undecided - 1) or ""
      )
  end
  return "pass",
    limit and ("passed: no regression over %s in %s"):format(limit, figures) or "compared " .. figures
end

---@param measures bs.Measure[]
---@param options bs.CompareOptions
---@return string[]  on what the figures are
local function basis_notes(measures, options)
  local notes = {}
  for _, measure in ipairs(measures) do
    local lengths = measure.lengths
    if measure.per == "total" and not options.totals and measure.subject.event ~= series.DURATION then
      notes[#notes + 1] = "compared totals, since the files do not both tell how long they ran"
    elseif lengths and math.abs(lengths.after / lengths.before - 1) > SAME_LENGTH then
      local note =
        "compared per second, over %s before and %s after; for a fixed amount of work, use --totals"
      return { note:format(text.time(lengths.before * 1e9), text.time(lengths.after * 1e9)) }
    end
  end
  return lists.unique(notes)
end

---@param measures bs.Measure[]
---@param gate bs.Gate
---@param options bs.CompareOptions
---@return bs.Comparison
function comparison.new(measures, gate, options)
  local rows = lists.map(measures, function(measure)
    return row_of(measure, gate)
  end)
  local verdict, summary = conclude(rows, gate)
  local self = {
    rows = rows,
    verdict = verdict,
    undecided = #undecided_among(rows),
    summary = text.printable(summary),
    notes = basis_notes(measures, options),
  }
  for index, measure in ipairs(measures) do
    if measure.drift and rows[index].noise == measure.drift and undecided_among({ rows[index] })[1] then
      local advice =
        "times differ between runs; for a finer verdict, put %d or more runs in each file, made in turns"
      table.insert(self.notes, advice:format(noise.RUNS_THAT_SHOW_DRIFT))
      break
    end
  end
  return setmetatable(self, Comparison)
end

return comparison
