-- Series of numbers drawn with block characters. Only zero is blank.

local charts = {}

local BLOCKS = { [0] = " ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█" }

---@param values number[]
---@param height integer
---@return string[] lines  a column for each value, scaled from zero to the largest; the top line first
function charts.bars(values, height)
  local largest, lines = math.max(0, unpack(values)), {}
  for line = 1, height do
    local cells = {}
    for column, value in ipairs(values) do
      local eighths = value > 0 and math.max(1, math.floor(value / largest * height * #BLOCKS + 0.5)) or 0
      cells[column] = BLOCKS[math.max(0, math.min(#BLOCKS, eighths - (height - line) * #BLOCKS))]
    end
    lines[line] = table.concat(cells)
  end
  return lines
end

return charts
