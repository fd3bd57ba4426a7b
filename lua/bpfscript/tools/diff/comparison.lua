-- Judges each figure of two runs, and the whole, and makes the value that bs.compare returns.

local bs = require "bpfscript"
local series = require "bpfscript.tools.diff.series"

local comparison = {}

---How far from a figure the truth can be, given what its run lost.
---@class bs.LossBounds
---@field below number
---@field above number  infinite where the size of the loss is not known
---@field reason string

---One figure on both sides, not yet judged.
---@class bs.Measure
---@field subject table<string, string>  under the keys in series.SUBJECT
---@field unit string
---@field fault? string  why it cannot be compared
---@field per? "run"|"second"|"total"|"load"
---@field before? bs.Estimate
---@field after? bs.Estimate
---@field noise? number  where it was measured on both sides together
---@field drift? number  the least noise, which the readings of so few runs cannot show
---@field lengths? { before: number, after: number }  in seconds
---@field remarks? string[]
---@field losses { before: bs.LossBounds?, after: bs.LossBounds? }
---@field least_change? number  a smaller one is too small a part of the whole to fail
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
---@field per? "run"|"second"|"total"|"load"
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
---@field limit? number  `fail_above` as a share
---@field undecided integer  the rows whose noise hides whether they grew by more than the limit
---@field summary string
---@field notes string[]
---@field warnings string[]  the notes that say what either input lost
---@field complete boolean
---@field diff? bs.Diff  of two recordings
local Comparison = {}
Comparison.__index = Comparison

local KEY_ORDER = bs.lists.extend(
  bs.lists.extend({}, series.SUBJECT),
  { "unit", "per", "before", "after", "change", "relative", "noise", "verdict", "reason" }
)

-- Sums of equal figures can differ in their last digits.
local ROUNDING = 1e-9

-- Runs whose lengths differ by less were surely meant to be as long as each other.
local SAME_LENGTH = 0.03

local NO_LOSS = { below = 0, above = 0 }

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
  local floor = 0
  if not gate.floor_unit or gate.floor_unit == row.unit then
    floor = gate.floor
  end
  local exemption
  if measure.is_aside then
    exemption = "not judged"
  elseif size < (measure.least_change or 0) then
    exemption = "under 1% of the whole"
  end
  local excuse = exemption
  if not exemption and size <= floor then
    excuse = "under the floor"
  end
  if size <= (row.noise or 0) then
    local is_open = is_over_limit(row.noise, row, gate) and row.noise > floor and not exemption
    return "noise", is_open and UNDECIDED or nil
  elseif not is_over then
    return row.change > 0 and "grew" or "shrank"
  elseif excuse then
    return "grew", excuse
  end
  return "regressed"
end

---@param row bs.ComparedRow
---@param measure bs.Measure
---@param gate bs.Gate
---@return boolean  whether the figure could pass or fail, depending on what was lost
local function depends_on_losses(row, measure, gate)
  local function fails(before, after)
    local supposed = { before = before, change = after - before, noise = row.noise, unit = row.unit }
    return judge(supposed --[[@as bs.ComparedRow]], measure, gate) == "regressed"
  end
  local old, new = measure.losses.before or NO_LOSS, measure.losses.after or NO_LOSS
  local fails_at_worst = fails(row.before - old.below, row.after + new.above)
  local fails_at_best = fails(row.before + old.above, row.after - new.below)
  return fails_at_worst ~= fails_at_best
end

---@param measure bs.Measure
---@return string[]
local function loss_reasons(measure)
  return bs.lists.map({ "before", "after" }, function(side)
    local loss = measure.losses[side]
    return loss and ("incomplete %s: %s"):format(side, loss.reason)
  end)
end

---@param measure bs.Measure
---@param gate bs.Gate
---@return bs.ComparedRow
local function row_of(measure, gate)
  local row = bs.lists.copy(measure.subject) --[[@as bs.ComparedRow]]
  row.unit = measure.unit
  if measure.fault then
    row.verdict = measure.is_aside and "skipped" or "error"
    row.reason = measure.fault
    return row
  end
  row.per = measure.per
  row.before, row.after = measure.before.mean, measure.after.mean
  row.change = row.after - row.before
  row.noise = measure.noise or bs.statistics.margin(measure.before, measure.after)
  if measure.drift then
    row.noise = math.max(measure.drift, row.noise or 0)
  end
  if row.before ~= 0 then
    row.relative = row.change / math.abs(row.before)
  end
  local verdict, reason = judge(row, measure, gate)
  if depends_on_losses(row, measure, gate) then
    verdict, reason = "error", nil
  end
  local reasons = bs.lists.extend({ reason }, loss_reasons(measure))
  bs.lists.extend(reasons, measure.remarks or {})
  row.verdict = verdict
  row.reason = reasons[1] and table.concat(reasons, "; ")
  return row
end

local PREFIXES = { prog = "", point = "", key = "", thread = "", cgroup = "", attach = "on " }

---@param row bs.ComparedRow
---@return string  what it is about, but for the event
local function subject_text(row)
  local words = {}
  for _, key in ipairs(series.SUBJECT) do
    if key ~= "event" and row[key] then
      table.insert(words, (PREFIXES[key] or key .. " ") .. row[key])
    end
  end
  return table.concat(words, " ")
end

---@param row bs.ComparedRow
---@return string
local function name_of(row)
  local subject = subject_text(row)
  return subject ~= "" and ("%s of %s"):format(row.event, subject) or row.event
end

local PER_SUFFIXES = { run = "/run", second = "/s", total = "", load = "" }

---@param row bs.ComparedRow
---@param value number
---@return string
local function amount(row, value)
  if row.unit == "ns" then
    return bs.text.time(value) .. PER_SUFFIXES[row.per]
  end
  local size, decimals = math.abs(value), 3
  if size >= 1000 or size == 0 or row.per == "load" then
    decimals = 0
  elseif size >= 1 then
    decimals = 1
  end
  return bs.text.number(value, decimals) .. PER_SUFFIXES[row.per]
end

---@param row bs.ComparedRow
---@return string
local function change_text(row)
  if row.relative then
    return (row.change > 0 and "+" or "") .. bs.text.percent(row.relative)
  end
  return row.change ~= 0 and "new" or ""
end

local VERDICT_WORDS = { regressed = "REGRESSED", error = "ERROR", noise = "within noise" }

---@param row bs.ComparedRow
---@return string[]
local function cells(row)
  local verdict = VERDICT_WORDS[row.verdict] or row.verdict
  if row.reason then
    verdict = ("%s (%s)"):format(verdict, row.reason)
  end
  if not row.per then
    return { subject_text(row), row.event, "", "", "", "", verdict }
  end
  local spread = ""
  if row.noise and row.before ~= 0 then
    spread = "+-" .. bs.text.percent(row.noise / math.abs(row.before))
  end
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
  local headings = { "SUBJECT", "EVENT", ">BEFORE", ">AFTER", ">CHANGE", ">NOISE", "" }
  local lines = bs.lists.map(self.rows, cells)
  for _, optional in ipairs { 6, 1 } do
    local used = bs.lists.filter(lines, function(line)
      return line[optional] ~= ""
    end)
    if not used[1] then
      table.remove(headings, optional)
      for _, line in ipairs(lines) do
        table.remove(line, optional)
      end
    end
  end
  return bs.text.table(headings, lines)
end

---@return string  an object a line, without a final newline
function Comparison:json()
  bs.check.self(self, Comparison, "comparison")
  return table.concat(
    bs.lists.map(self.rows, function(row)
      return bs.json.encode(row, KEY_ORDER)
    end),
    "\n"
  )
end

---@param rows bs.ComparedRow[]
---@return bs.ComparedRow[]
local function undecided_among(rows)
  return bs.lists.filter(rows, function(row)
    return row.verdict == "noise" and (row.reason or ""):find(UNDECIDED, 1, true)
  end)
end

---@param rows bs.ComparedRow[]
---@return string  for a summary that names the first of them
local function and_more(rows)
  return rows[2] and (" (and %d more)"):format(#rows - 1) or ""
end

---@param rows bs.ComparedRow[]
---@param gate bs.Gate
---@return "pass"|"regressed"|"error" verdict
---@return string summary
local function conclude(rows, gate)
  local by_verdict = { error = {}, regressed = {}, skipped = {} }
  for _, row in ipairs(rows) do
    if by_verdict[row.verdict] then
      table.insert(by_verdict[row.verdict], row)
    end
  end
  local failed, regressed = by_verdict.error[1], by_verdict.regressed[1]
  local compared = #rows - #by_verdict.skipped
  local limit = gate.limit and ("%g%%"):format(gate.limit * 100)
  local undecided = undecided_among(rows)
  if failed then
    local way_out = failed.reason:find "^not supported" and "; --event chooses what to judge" or ""
    local summary = "cannot compare %s: %s%s%s"
    return "error", summary:format(name_of(failed), failed.reason, and_more(by_verdict.error), way_out)
  elseif regressed then
    local growth = regressed.relative and "by " .. bs.text.percent(regressed.relative) or "from nothing"
    local summary = "regressed: %s grew %s, over the limit of %s%s"
    return "regressed", summary:format(name_of(regressed), growth, limit, and_more(by_verdict.regressed))
  elseif compared == 0 then
    return "error", "nothing to compare: no event was counted"
  elseif undecided[1] then
    local row = undecided[1]
    local noise = row.before ~= 0 and bs.text.percent(row.noise / math.abs(row.before))
      or amount(row, row.noise)
    local summary = "cannot tell: the noise in %s is %s, wider than the limit of %s%s"
    return "pass", summary:format(name_of(row), noise, limit, and_more(undecided))
  elseif limit then
    return "pass", ("passed: no regression over %s in %s"):format(limit, bs.text.plural(compared, "figure"))
  end
  return "pass", "compared " .. bs.text.plural(compared, "figure")
end

---@param measures bs.Measure[]
---@param options bs.CompareOptions
---@return string[]  on what the figures are
local function basis_notes(measures, options)
  local notes = {}
  for _, measure in ipairs(measures) do
    local lengths = measure.lengths
    if measure.per == "total" and not options.totals and measure.subject.event ~= series.DURATION then
      notes[#notes + 1] = "compared totals, since the inputs do not both tell how long they ran"
    elseif lengths and math.abs(lengths.after / lengths.before - 1) > SAME_LENGTH then
      local note =
        "compared per second, over %s before and %s after; for a fixed amount of work, use --totals"
      return { note:format(bs.text.time(lengths.before * 1e9), bs.text.time(lengths.after * 1e9)) }
    end
  end
  return bs.lists.unique(notes)
end

---@param measures bs.Measure[]
---@param gate bs.Gate
---@param options bs.CompareOptions
---@return bs.Comparison
function comparison.new(measures, gate, options)
  local rows, summarised, notes = {}, {}, basis_notes(measures, options)
  for index, measure in ipairs(measures) do
    local row = row_of(measure, gate)
    rows[index] = row
    if not (gate.limit and measure.per == "load" and measure.is_aside) then
      table.insert(summarised, row)
    elseif is_over_limit(row.change, row, gate) then
      local note = "%s grew by more than the limit, but fails only if --event names it"
      table.insert(notes, note:format(name_of(row)))
    end
  end
  local verdict, summary = conclude(summarised, gate)
  local self = {
    rows = rows,
    limit = gate.limit,
    verdict = verdict,
    undecided = #undecided_among(rows),
    summary = bs.text.printable(summary),
    notes = notes,
  }
  for index, measure in ipairs(measures) do
    if measure.drift and rows[index].noise == measure.drift and undecided_among({ rows[index] })[1] then
      local advice =
        "times differ between runs; for a finer verdict, put %d or more runs in each file, made in turns"
      table.insert(self.notes, advice:format(series.RUNS_THAT_SHOW_DRIFT))
      break
    end
  end
  return setmetatable(self, Comparison)
end

return comparison
