-- Stacks as the lines of a fixture, which marks each line of interest with a comment such as "// hot".

local support = require "tests.support"

local source_lines = {}

-- The path of a fixture, as frames have it.
function source_lines.fixture(name)
  return (support.root:gsub("/%.$", "")) .. "/tests/machine/fixtures/" .. name
end

-- The numbers of the marked lines, by their marks.
function source_lines.marks(path)
  local numbers, number = {}, 0
  for line in support.read(path):gmatch "(.-)\n" do
    number = number + 1
    numbers[line:match "// (%a+)$" or ""] = number
  end
  return numbers
end

-- The sample's frames in that file, root first, as "NAME@MARK", with a "*" if they are inlined.
function source_lines.text(sample, path, marks)
  local names = {}
  for _, frame in ipairs(sample.stack) do
    if frame.file == path then
      local place = frame.line
      for mark, number in pairs(marks) do
        place = number == frame.line and mark ~= "" and mark or place
      end
      names[#names + 1] = ("%s%s@%s"):format(frame.name, frame.inlined and "*" or "", place)
    end
  end
  return table.concat(names, " ")
end

-- The text of the stack that has the most time, among those that pass through a function.
function source_lines.heaviest(profile, path, name)
  local totals, best, marks = {}, "", source_lines.marks(path)
  for sample in profile:filter({ frame = name }):samples() do
    local text = source_lines.text(sample, path, marks)
    totals[text] = (totals[text] or 0) + sample.total
    best = totals[text] > (totals[best] or 0) and text or best
  end
  return best
end

return source_lines
