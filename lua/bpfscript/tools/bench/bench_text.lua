-- A benchmark as text: its table, the differences between two objects, and the annotations.

local bs = require "bpfscript"

local bench_text = {}

local MOST_VERDICTS_SHOWN = 3

---@param nanoseconds number
---@return string
local function cost_in_words(nanoseconds)
  return bs.text.number(nanoseconds, 1) .. " ns"
end

---@param row bs.BenchRow
---@return string
local function verdicts_in_words(row)
  local words = {}
  for index, verdict in ipairs(row.verdicts) do
    local share = row.verdicts[2] and " " .. bs.text.percent(verdict.runs / row.runs) or ""
    if index > MOST_VERDICTS_SHOWN then
      words[index] = "..."
      break
    end
    words[index] = verdict.name .. share
  end
  return table.concat(words, ", ")
end

---@param row bs.BenchRow
---@param change bs.BenchChange
---@return string
local function change_in_words(row, change)
  local before, size = change.before, math.abs(change.nanoseconds)
  local name = before.name == row.name and row.name or before.name .. " and " .. row.name
  if not change.noise then
    return ("%s: %+.1f ns; one load does not tell whether that is noise"):format(name, change.nanoseconds)
  elseif not change.differs then
    return ("%s: no difference beyond noise (%+.1f ns, noise %.1f ns)"):format(
      name,
      change.nanoseconds,
      change.noise
    )
  end
  return ("%s: %s is %s by %s a run%s, beyond the noise of %s"):format(
    name,
    row.object,
    change.nanoseconds > 0 and "slower" or "faster",
    cost_in_words(size),
    before.per_run > change.noise and (" (%s)"):format(bs.text.percent(size / before.per_run)) or "",
    cost_in_words(change.noise)
  )
end

---@param row bs.BenchRow
---@return string
local function origin_of(row)
  return row.object or "id " .. row.id
end

local HEADINGS =
  { "PROGRAM", "OBJECT", ">PER RUN", ">SPREAD", ">RAW", ">VERIFIED", ">LIMIT", ">JITED", ">RUNS", "VERDICT" }

---@param row bs.BenchRow
---@return string[]
local function cells_of(row)
  return {
    row.name,
    origin_of(row),
    row.per_run and cost_in_words(row.per_run) or "<" .. row.status .. ">",
    row.spread and "+- " .. bs.text.number(row.spread, 1) or "",
    row.raw_per_run and cost_in_words(row.raw_per_run) or "",
    row.verified_insns and bs.text.number(row.verified_insns) or "-",
    row.verified_share and bs.text.percent(row.verified_share) or "-",
    row.jited_bytes and bs.text.number(row.jited_bytes) or "-",
    row.per_run and bs.text.number(row.runs) or "",
    row.reason or verdicts_in_words(row),
  }
end

---@param benchmark bs.Bench
---@return string
function bench_text.of(benchmark)
  local parts = { bs.text.table(HEADINGS, bs.lists.map(benchmark.rows, cells_of)) }
  local changes = bs.lists.map(benchmark.rows, function(row)
    return row.change and bs.text.printable(change_in_words(row, row.change))
  end)
  if changes[1] then
    table.insert(parts, table.concat(changes, "\n"))
  end
  local function add_listing(row, about, listing)
    local title = bs.text.printable(("%s in %s, %s"):format(row.name, origin_of(row), about))
    table.insert(parts, title .. "\n" .. tostring(listing))
  end
  for _, row in ipairs(benchmark.rows) do
    if row.profile and row.profile.count > 0 then
      add_listing(row, bs.text.plural(row.profile.count, "sample"), row.annotation)
    end
    if row.verified_lines then
      add_listing(row, "the lines that the verifier visits most", row.verified_lines)
    end
  end
  return table.concat(parts, "\n\n")
end

return bench_text
