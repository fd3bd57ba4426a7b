-- Formats numbers, names and tables for a terminal.

local core = require "bpfscript.core.text"

local text = {}

---@param bytes string
---@return string
local function escape(bytes)
  return (bytes:gsub(".", function(byte)
    return ("\\x%02x"):format(byte:byte())
  end))
end

---Other people's text made harmless: valid UTF-8, with control characters and direction marks spelled out.
---@param name string
---@return string
function text.printable(name)
  if not name:find "[^ -~]" then
    return name
  end
  local clean = core.to_utf8(name):gsub("[%z\1-\31\127]", escape):gsub("\194[\128-\159]", escape)
  return (clean:gsub("\226\128[\168-\174]", escape):gsub("\226\129[\166-\169]", escape))
end

---@param printable string
---@return integer columns
function text.width(printable)
  return core.width(printable)
end

---@param printable string
---@param columns integer
---@return string  its start, with an ellipsis if more was there
function text.cut(printable, columns)
  if core.width(printable) <= columns then
    return printable
  end
  local kept, used = {}, 1
  for character in printable:gmatch "[^\128-\191][\128-\191]*" do
    used = used + core.width(character)
    if used > columns then
      break
    end
    kept[#kept + 1] = character
  end
  return columns > 0 and table.concat(kept) .. "…" or ""
end

---@param name string
---@param glob string
---@return boolean
function text.matches(name, glob)
  return core.matches_glob(name, glob)
end

---@param word string
---@param names string[]
---@return string?  such as "did you mean cycles?"
function text.suggest(word, names)
  return require("bpfscript.util.suggest").hint(word, names)
end

---@param value number
---@param decimals? integer
---@return string  such as "1,234,567"
function text.number(value, decimals)
  local sign, whole, rest = ("%." .. (decimals or 0) .. "f"):format(value):match "^(-?)(%d*)(.*)$"
  return sign .. whole:reverse():gsub("%d%d%d", "%0,"):reverse():gsub("^,", "") .. rest
end

local TIME_UNITS = { { 1e9, "s" }, { 1e6, "ms" }, { 1e3, "us" }, { 0, "ns" } }

---@param nanoseconds number
---@return string  with three digits or more, such as "1.25 ms"
function text.time(nanoseconds)
  for _, unit in ipairs(TIME_UNITS) do
    -- What would round up to 1,000 belongs to the larger unit.
    if math.abs(nanoseconds) >= unit[1] * 0.9995 then
      local value = nanoseconds / math.max(unit[1], 1)
      local decimals = 2
      if math.abs(value) >= 100 or value == 0 then
        decimals = 0
      elseif math.abs(value) >= 10 then
        decimals = 1
      end
      return text.number(value, decimals) .. " " .. unit[2]
    end
  end
  return tostring(nanoseconds)
end

---@param share number  from 0 to 1
---@return string
function text.percent(share)
  return ("%.1f%%"):format(share * 100)
end

---Rounds down, so that only what is full reads as full.
---@param share number  from 0 to 1
---@return string
function text.fullness(share)
  local percent = math.floor(share * 100 + 1e-9)
  return percent == 0 and share > 0 and "<1%" or percent .. "%"
end

local BYTE_UNITS = { "B", "KiB", "MiB", "GiB", "TiB" }

---@param bytes number
---@return string  such as "1.5 MiB"
function text.bytes(bytes)
  local unit = 1
  while math.abs(bytes) >= 1023.95 and BYTE_UNITS[unit + 1] do
    bytes, unit = bytes / 1024, unit + 1
  end
  return text.number(bytes, unit > 1 and 1 or 0) .. " " .. BYTE_UNITS[unit]
end

---@param count number
---@param noun string  whose plural ends in "s"
---@return string
function text.plural(count, noun)
  return ("%s %s%s"):format(text.number(count), noun, count == 1 and "" or "s")
end

---@param cell string
---@param separator string
---@return string  one field of a separated line, quoted only where it must be
function text.field(cell, separator)
  cell = text.printable(cell)
  if cell:find(separator, 1, true) or cell:find '"' then
    return '"' .. cell:gsub('"', '""') .. '"'
  end
  return cell
end

---@param cell any
---@return string  of a whole number, with every digit
local function cell_text(cell)
  if type(cell) == "cdata" or type(cell) == "number" and cell % 1 == 0 and math.abs(cell) <= 2 ^ 53 then
    return require("bpfscript.util.integers").text(cell)
  end
  return tostring(cell)
end

---Lines up cells under their headings, and makes each printable.
---@param headings string[]  one that starts with ">" is aligned right; if all are blank, none is printed
---@param rows (string|number|bs.Integer)[][]
---@return string  without a final newline
function text.table(headings, rows)
  local lines, widths = {}, {}
  local function add(cells)
    local line = {}
    for column = 1, #headings do
      line[column] = text.printable(cell_text(cells[column] or ""))
      widths[column] = math.max(widths[column] or 0, core.width(line[column]))
    end
    lines[#lines + 1] = line
  end

  local titles = {}
  for column, heading in ipairs(headings) do
    titles[column] = heading:match "^>?(.*)"
  end
  if table.concat(titles) ~= "" then
    add(titles)
  end
  for _, row in ipairs(rows) do
    add(row)
  end

  for index, line in ipairs(lines) do
    for column, cell in ipairs(line) do
      local padding = (" "):rep(widths[column] - core.width(cell))
      line[column] = headings[column]:find "^>" and padding .. cell or cell .. padding
    end
    lines[index] = table.concat(line, "  "):match "^.*%S" or ""
  end
  return table.concat(lines, "\n")
end

return text
