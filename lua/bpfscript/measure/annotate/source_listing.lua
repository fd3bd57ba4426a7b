-- An annotation as text: the source, with each line's share in the margin.

local lists = require "bpfscript.util.lists"
local rows = require "bpfscript.profile.rows"
local text = require "bpfscript.util.text"

local source_listing = {}

local TAB_COLUMNS = 4
local MOST_LEAVES = 3
local NO_NUMBER = (" "):rep(5)

---@param part? bs.Charged
---@param number string
---@param content string
---@return string
local function margined(part, number, content)
  local share = part and part.samples > 0 and text.percent(part.share) or ""
  return (("%6s %5s  %s"):format(share, number, text.printable(content)):match "^.*%S") or ""
end

---@param source? string
---@return string
local function tidy(source)
  return ((source or ""):gsub("\r$", ""):gsub("\t", (" "):rep(TAB_COLUMNS)))
end

---@param out string[]
---@param line bs.AnnotatedLine
---@param indent string
local function add_calls(out, line, indent)
  for _, call in ipairs(line.calls) do
    local leaves = lists.map({ unpack(call.calls, 1, math.min(#call.calls, MOST_LEAVES)) }, function(leaf)
      return ("%s %s"):format(leaf.name, text.percent(leaf.share))
    end)
    if #call.calls > MOST_LEAVES then
      table.insert(leaves, "...")
    end
    local below = leaves[1] and (" (%s)"):format(table.concat(leaves, ", ")) or ""
    local content = ("%s-> %s %s%s"):format(indent, call.name, text.percent(call.share), below)
    out[#out + 1] = margined(nil, NO_NUMBER, content)
  end
end

---Their shares stand in a column of their own, so that the margin still adds up to the function's.
---@param out string[]
---@param line bs.AnnotatedLine
local function add_instructions(out, line)
  for _, instruction in ipairs(line.instructions) do
    local share = instruction.samples > 0 and text.percent(instruction.share) or ""
    local callee = instruction.callee
    local words = callee and ("%s %s"):format(instruction.text:match "^%S+", callee) or instruction.text
    out[#out + 1] = margined(nil, NO_NUMBER, ("    %6s %5x:  %s"):format(share, instruction.offset, words))
  end
end

---@param func bs.AnnotatedFunction
---@param unit string
---@return string
local function render_function(func, unit)
  local name = func.name == func.program and func.name or ("%s in %s"):format(func.name, func.program)
  local out = {
    text.printable(
      ("%s%s: %s, %s%s, %s"):format(
        name,
        func.program_id and (" (id %d)"):format(func.program_id) or "",
        text.percent(func.share),
        rows.amount(func.total, unit),
        unit == "nanoseconds" and "" or " " .. unit,
        text.plural(func.samples, "sample")
      )
    ),
  }
  local file
  for _, line in ipairs(func.lines) do
    if line.file and line.file ~= file then
      file = line.file
      table.insert(out, margined(nil, NO_NUMBER, line.file .. ":"))
    end
    local source = line.file and tidy(line.source) or "[no source line]"
    out[#out + 1] = margined(line, line.line and tostring(line.line) or NO_NUMBER, source)
    add_calls(out, line, source:match "^ *" .. "  ")
    add_instructions(out, line)
  end
  return table.concat(out, "\n")
end

---@param annotation bs.Annotation
---@return string
function source_listing.render(annotation)
  local parts = lists.map(annotation, function(func)
    return render_function(func, annotation.unit)
  end)
  return parts[1] and table.concat(parts, "\n\n") or "no samples in BPF programs"
end

return source_listing
