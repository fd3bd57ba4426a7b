-- Checks the sites of probe points against objdump, which decodes without any of our code.
local lists = require "bpfscript.util.lists"
local points = require "bpfscript.events.points"
local support = require "tests.support"

local point_sites = {}

-- The only point that a text stands for.
function point_sites.one(text, options)
  local resolved = points.resolve(text, options)
  assert(#resolved == 1, ("%s makes %d points"):format(text, #resolved))
  return resolved[1]
end

-- The names of the functions that a text stands for, without their paths.
function point_sites.names(text, options)
  return lists.map(points.resolve(text, options), function(point)
    return point.name:match "^%a+:[^:]*:(.*)"
  end)
end

-- By offset in the file: each instruction's `text`, its `func`, and the text of the one `before` it.
function point_sites.disassemble(path)
  local instructions, func, shift, before = {}, nil, 0, nil
  for line in support.must({ "objdump", "-dF", "--no-show-raw-insn", path }):gmatch "[^\n]+" do
    local start, name, offset = line:match "^(%x+) <(.*)> %(File Offset: 0x(%x+)%):$"
    local address, text = line:match "^ *(%x+):\t(.*)"
    if start then
      func, shift = name, tonumber(offset, 16) - tonumber(start, 16)
    elseif address then
      instructions[tonumber(address, 16) + shift], before =
        { text = text, func = func, before = before }, text
    end
  end
  return instructions
end

-- Each site as "uretprobe", "ret in FUNCTION" or "after a call in FUNCTION", in order and without repeats.
function point_sites.describe_ends(point, instructions)
  local kinds = lists.unique(lists.map(point.ends, function(site)
    local instruction = assert(instructions[site.offset], "a site lies inside an instruction")
    if site.hook == "uretprobe" then
      return "uretprobe"
    end
    local is_return = instruction.text:find "^ret" and site.stack_offset == 0
    assert(is_return or instruction.before:find "^call" or instruction.before:find "^bl", instruction.text)
    return (is_return and "ret in " or "after a call in ") .. instruction.func
  end))
  table.sort(kinds)
  return kinds
end

return point_sites
