-- Adds up the verifier's visits to instructions for each source line, and prints the lines that it visits most.

local lists = require "bpfscript.util.lists"
local text = require "bpfscript.util.text"

local verified_lines = {}

local MOST_SHOWN = 10

---@class bs.VerifiedLine
---@field file? string  without its folders
---@field line? integer
---@field source? string
---@field visits integer  to its instructions, together
---@field share number  of all visits

local Lines = {}

---@param lines bs.VerifiedLine[]
function Lines.__tostring(lines)
  local rows = {}
  for index = 1, math.min(#lines, MOST_SHOWN) do
    local line = lines[index]
    local place = line.file and ("%s:%d"):format(line.file, line.line) or "-"
    local source = line.source or line.file and "" or "[no source line]"
    rows[index] = { text.number(line.visits), text.percent(line.share), place, source }
  end
  return text.table({ ">VISITS", ">SHARE", "LINE", "SOURCE" }, rows)
end

---@param source string
---@return string
local function trimmed(source)
  return (source:match "%S.*" or ""):match "^.*%S" or ""
end

---Before Linux 6.9 the log has only a line's text. Where several lines have the same text, their order tells
---them apart, since the instructions and the records are both in the program's order.
---@param records core.ObjectLine[]
---@return fun(source: string): core.ObjectLine?
local function record_finder(records)
  local positions, reached = {}, 1
  for position, record in ipairs(records) do
    local source = trimmed(record.source)
    positions[source] = lists.extend(positions[source] or {}, { position })
  end
  return function(source)
    for _, position in ipairs(positions[source] or {}) do
      if position >= reached then
        reached = position
        return records[position]
      end
    end
    -- The kernel drops the records of dead code, so an earlier search may have gone too far.
    reached = positions[source] and positions[source][#positions[source]] or reached
    return positions[source] and records[reached]
  end
end

---@param logged string  "TEXT @ FILE:LINE", or only the text
---@param find fun(source: string): core.ObjectLine?
---@return bs.VerifiedLine
local function line_of(logged, find)
  local source, file, number = logged:match "^(.*) @ (.-):(%d+)$"
  source = trimmed(source or logged)
  local record = not file and source ~= "" and find(source)
  if record then
    file, number = record.file:match "[^/]*$", record.line
  end
  return { file = file, line = tonumber(number), source = source ~= "" and source or nil, visits = 0 }
end

---@param instructions core.VisitedInstruction[]
---@param records core.ObjectLine[]  none for a program that the verifier rejected
---@return bs.VerifiedLine[]  the most visited first
function verified_lines.of(instructions, records)
  local find, lines, known, order, total = record_finder(records), {}, {}, {}, 0
  local logged, line
  for _, instruction in ipairs(instructions) do
    if not line or instruction.source ~= logged then
      logged = instruction.source
      local found = line_of(logged or "", find)
      local key = ("%s\0%s\0%s"):format(found.file, found.line, found.source)
      if not known[key] then
        table.insert(lines, found)
        known[key], order[found] = found, #lines
      end
      line = known[key]
    end
    line.visits, total = line.visits + instruction.visits, total + instruction.visits
  end
  for _, each in ipairs(lines) do
    each.share = each.visits / total
  end
  table.sort(lines, function(a, b)
    if a.visits ~= b.visits then
      return a.visits > b.visits
    end
    return order[a] < order[b]
  end)
  return setmetatable(lines, Lines)
end

return verified_lines
