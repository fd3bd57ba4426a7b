-- Reads the -j output of stat.lua, bench.lua, list.lua or perf stat, also after a tool such as jq has laid it out anew.

local bs = require "bpfscript"

local stat_file = {}

stat_file.MOST_BYTES = 2 ^ 28

---The keys are those of -j. Figures are finite numbers, and times are in nanoseconds.
---@class bs.StatRow
---@field line integer
---@field value? number  nil if it was not counted
---@field status? string  why there is no value: "not counted" or "not supported"
---@field unit string
---@field event? string  absent where the row has only the sizes of a program
---@field [string] any

local FIGURES = {
  "interval",
  "variance",
  "event-runtime",
  "pcnt-running",
  "runs",
  "per-run",
  "raw-per-run",
  "lost",
  "verified-insns",
  "jited-bytes",
}
local NAMES = {
  "event",
  "unit",
  "prog",
  "attach",
  "method",
  "func",
  "reason",
  "cgroup",
  "thread",
  "object",
  "warning",
  "point",
  "key",
}
local PLACES = { "prog-id", "retval", "cpu", "core", "cluster", "cache", "die", "socket", "node" }
local NANOSECONDS = { ns = 1, msec = 1e6 }

---@param content string
---@return boolean
function stat_file.is(content)
  local key = content:find('"counter-value"', 1, true) or content:find('"jited-bytes"', 1, true)
  return key ~= nil and not content:find "^\31\139"
end

---@param line integer
---@param complaint string
---@param hint? string
local function refuse(line, complaint, hint)
  bs.errors.raise("bad_data", ("line %d: %s"):format(line, complaint), hint)
end

---@param row table
---@param key string
---@return number?
local function figure(row, key)
  local given = row[key]
  if given == nil then
    return nil
  end
  local value
  if type(given) == "number" or type(given) == "string" and not given:find "[xX]" then
    value = tonumber(given)
  end
  local may_be_negative = key:find "per%-run$" or (row.point and key == "counter-value")
  if not (value and math.abs(value) < 1e30 and (value >= 0 or may_be_negative)) then
    local hint = tostring(given):find "%d,%d" and "a comma is ambiguous: run perf with LC_ALL=C" or nil
    refuse(row.line, ("%s is %s, which is not a count"):format(key, bs.json.encode(given):sub(1, 40)), hint)
  end
  return value
end

---@param listed table  a line of list.lua
---@param line integer
---@return bs.StatRow
local function sizes_of(listed, line)
  listed.line = line
  for _, key in ipairs { "name", "tag", "attach" } do
    if type(listed[key]) ~= "string" then
      refuse(line, key .. " is not a string")
    end
  end
  return {
    line = line,
    unit = "",
    prog = listed.name ~= "" and listed.name or "prog_" .. listed.tag,
    attach = listed.attach,
    ["verified-insns"] = figure(listed, "verified-insns"),
    ["jited-bytes"] = figure(listed, "jited-bytes"),
  }
end

---@param row any
---@param line integer
---@return bs.StatRow?  nil for perf's rows that hold only a further ratio
local function checked(row, line)
  if type(row) == "table" and row["metric-unit"] and not row.event and not row["counter-value"] then
    return nil
  elseif type(row) == "table" and row["jited-bytes"] and not row.event then
    return sizes_of(row, line)
  elseif type(row) ~= "table" or not row.event or not row["counter-value"] then
    refuse(line, "not a row of stat.lua -j, which has an event and a counter-value")
  end
  row.line = line
  for _, key in ipairs(NAMES) do
    if row[key] ~= nil and type(row[key]) ~= "string" then
      refuse(line, key .. " is not a string")
    end
  end
  for _, key in ipairs(PLACES) do
    if row[key] ~= nil and type(row[key]) ~= "string" then
      row[key] = bs.json.encode(row[key])
    end
  end
  for _, key in ipairs(FIGURES) do
    row[key] = figure(row, key)
  end
  for _, key in ipairs { "gap", "complete" } do
    if row[key] ~= nil and type(row[key]) ~= "boolean" then
      refuse(line, key .. " is neither true nor false")
    end
  end
  row.status = tostring(row["counter-value"]):match "^<(not %a+)>$"
  local nanoseconds = NANOSECONDS[row.unit]
  row.value = nil
  if not row.status then
    row.value = figure(row, "counter-value") * (nanoseconds or 1)
  end
  row.unit = nanoseconds and "ns" or row.unit or ""
  return row
end

---@param line string
---@return boolean  whether it opens a value that goes on in later lines
local function is_opening(line)
  return line == "{" or line == "[" or line == "[{" or line:find "^%[{.*,$" ~= nil
end

---@param content string
---@param position integer  of the start of a line
---@param line string  that line, trimmed
---@return any value
---@return integer? last  the position of the value's last byte, if it covers several lines
local function decode(content, position, line)
  if not is_opening(line) then
    return (bs.json.decode(line))
  end
  local value, after = bs.json.decode(content, position)
  return value, value and after - 1
end

---Raises an error that names the line, but not the file.
---@param content string
---@return bs.StatRow[]
function stat_file.parse(content)
  local rows, position, number = {}, 1, 1
  while position <= #content do
    -- Files that were joined have a byte-order mark at the start of each.
    position = content:match("^\239\187\191()", position) or position
    local last = (content:find("[\r\n]", position) or #content + 1) - 1
    local line = content:sub(position, last):match "%S.*" or ""
    line = line:match "^.*%S" or ""
    -- perf writes comments, and notes share standard error with the rows.
    if line ~= "" and not line:find "^#" and not line:find "^note: " then
      local value, value_end = decode(content, position, line)
      if type(value) ~= "table" then
        local is_json = line:find "^[[{]"
        local hint = not is_json and "write the rows with -o, apart from the command's own output" or nil
        refuse(number, is_json and "the JSON is damaged or cut short" or "not a row of JSON", hint)
      end
      for _, row in ipairs(bs.lists.of(value)) do
        local found = checked(row, number)
        if found then
          table.insert(rows, found)
        end
      end
      if value_end then
        last = value_end
        number = number + select(2, content:sub(position, last):gsub("\n", ""))
      end
    end
    local ending = content:match("^\r?\n?", last + 1)
    position = last + 1 + #ending
    if ending ~= "" then
      number = number + 1
    end
  end
  return rows
end

return stat_file
