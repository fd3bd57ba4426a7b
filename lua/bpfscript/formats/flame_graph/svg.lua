-- Writes a flame graph as a static SVG file, without the scripts and styles that issue trackers strip.

local difference = require "bpfscript.profile.difference"
local headline = require "bpfscript.formats.flame_graph.headline"
local lists = require "bpfscript.util.lists"
local stacks = require "bpfscript.formats.flame_graph.stacks"
local style = require "bpfscript.formats.flame_graph.style"
local text = require "bpfscript.util.text"

local svg = {}

local markup = style.markup

-- In pixels. COLUMN is the width of a character.
local WIDTH, MARGIN, ROW, COLUMN, NARROWEST = 1200, 12, 18, 7.3, 1
local MOST_ROWS = 256

---@class bs.Box
---@field frame bs.FlameGraphFrame
---@field members integer[]  where its stacks start in the list that `pack` makes
---@field before number
---@field after number
---@field depth integer
---@field x number

---All the stacks in one list of numbers, which is much quicker to walk than a table for each. A stack is its
---amounts before and after, its frames, and a 0.
---@param value bs.Profile|bs.Diff
---@return number[] packed
---@return bs.Box root
---@return bs.FlameGraphFrame[] frames
local function pack(value)
  local packed, length = {}, 0
  local root =
    { frame = { name = "all", kind = "marker" }, members = {}, before = 0, after = 0, depth = 0, x = MARGIN }
  local frames = stacks.each(value, function(stack)
    local path = stack.path
    local before = stack.side == "before" and stack.amount or 0
    root.members[#root.members + 1] = length + 1
    root[stack.side] = root[stack.side] + stack.amount
    packed[length + 1], packed[length + 2] = before, stack.amount - before
    for depth = 1, #path do
      packed[length + 2 + depth] = path[depth]
    end
    length = length + #path + 3
    packed[length] = 0
  end)
  return packed, root, frames
end

---@param box bs.Box
---@return number  in a difference both sides count, so that what is gone shows as well as what is new
local function weight(box)
  return box.before + box.after
end

---@param a bs.Box
---@param b bs.Box
---@return boolean
local function widest_first(a, b)
  if weight(a) ~= weight(b) then
    return weight(a) > weight(b)
  end
  return a.members[1] < b.members[1]
end

---@param parent bs.Box
---@param packed number[]
---@param frames bs.FlameGraphFrame[]
---@param least number  the weight of the narrowest box
---@return bs.Box[]  the widest first, and then one for all that are too narrow
local function children(parent, packed, frames, least)
  local depth = parent.depth + 1
  local weights, count = {}, 0
  for _, start in ipairs(parent.members) do
    local position = packed[start + 1 + depth]
    if position ~= 0 and not weights[position] then
      count = count + 1
    end
    weights[position] = (weights[position] or 0) + packed[start] + packed[start + 1]
  end
  local wide, found = {}, {}
  local rest = { members = {}, before = 0, after = 0, depth = depth }
  for _, start in ipairs(parent.members) do
    local position = packed[start + 1 + depth]
    if position ~= 0 then
      if not found[position] and weights[position] >= least then
        found[position] = { frame = frames[position], members = {}, before = 0, after = 0, depth = depth }
        wide[#wide + 1] = found[position]
      end
      local box = found[position] or rest
      box.before, box.after = box.before + packed[start], box.after + packed[start + 1]
      if box ~= rest then
        box.members[#box.members + 1] = start
      end
    end
  end
  table.sort(wide, widest_first)
  if weight(rest) >= least then
    rest.frame = { name = ("[%s narrow boxes]"):format(text.number(count - #wide)), kind = "marker" }
    wide[#wide + 1] = rest
  end
  return wide
end

---@param value bs.Profile|bs.Diff
---@return bs.Box[] boxes  each before its children
---@return number scale  pixels for each unit of weight
---@return bs.FlameGraphFrame[] frames
local function lay_out(value)
  local packed, root, frames = pack(value)
  local boxes, scale = {}, (WIDTH - 2 * MARGIN) / weight(root)
  local function place(parent)
    boxes[#boxes + 1] = parent
    local below = parent.depth < MOST_ROWS and children(parent, packed, frames, NARROWEST / scale) or {}
    local x = parent.x
    parent.members = nil
    for _, box in ipairs(below) do
      box.x = x
      x = x + weight(box) * scale
      place(box)
    end
  end
  if root.members[1] then
    place(root)
  end
  return boxes, scale, frames
end

---@param words string
---@param pixels number
---@return string  as much as fits
local function fitted(words, pixels)
  local room, kept = math.floor(pixels / COLUMN), {}
  words = text.printable(words)
  if text.width(words) <= room then
    return words
  end
  for character in words:gmatch "[^\128-\191][\128-\191]*" do
    room = room - text.width(character)
    if room < 1 then
      break
    end
    kept[#kept + 1] = character
  end
  return kept[2] and table.concat(kept) .. "…" or ""
end

---@param value bs.Profile|bs.Diff
---@param box bs.Box
---@param root bs.Box
---@return string
local function figures(value, box, root)
  local after = headline.amount(value, box.after)
  if not difference.is(value) then
    return ("%s, %s"):format(after, text.percent(box.after / root.after))
  end
  local _, share = headline.change(value, box)
  return ("%s → %s, %s"):format(headline.amount(value, box.before), after, share)
end

---@param box bs.Box
---@param place { y: number, width: number, colour: string }
---@param amounts string
---@return string
local function draw_box(box, place, amounts)
  local whole = ("%s (%s)"):format(text.printable(box.frame.name), amounts)
  -- A static image cannot be hovered over, so a box that has the room shows its figures.
  local label = text.width(whole) * COLUMN <= place.width - 6 and whole
    or fitted(box.frame.name, place.width - 6)
  local rectangle = '<g><title>%s</title><rect x="%.1f" y="%d" width="%.1f" height="%d" fill="%s"/>'
  return markup(rectangle, whole, box.x, place.y, place.width - 0.5, ROW - 1, place.colour)
    .. (label ~= "" and markup('<text x="%.1f" y="%d">%s</text>', box.x + 3, place.y + 13, label) or "")
    .. "</g>"
end

---@param value bs.Profile|bs.Diff
---@param title string
---@param frames bs.FlameGraphFrame[]
---@return string[] elements
---@return integer bottom
local function heading(value, title, frames)
  local elements, y = {}, 8
  local function line(words, size, colour)
    y = y + size + 6
    local fitting = fitted(words, (WIDTH - 2 * MARGIN) * 12 / size)
    local element = '<text x="%d" y="%d" font-size="%d" fill="%s">%s</text>'
    elements[#elements + 1] = markup(element, MARGIN, y, size, colour, fitting)
  end
  line(title, 17, "#16191d")
  line(headline.sentence(value), 14, "#16191d")
  for _, remark in ipairs(headline.remarks(value)) do
    line(remark, 12, "#59626d")
  end
  local x = MARGIN
  for _, entry in ipairs(style.legend(frames, difference.is(value))) do
    local element = '<rect x="%d" y="%d" width="11" height="11" fill="%s"/><text x="%d" y="%d">%s</text>'
    elements[#elements + 1] = markup(element, x, y + 12, entry.colour, x + 15, y + 22, entry.label)
    x = x + 30 + math.ceil(#entry.label * COLUMN)
  end
  return elements, y + 34
end

local OPENING = [[
<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %d %d" role="img" aria-label="%s"
 font-family="DejaVu Sans Mono, Menlo, Consolas, monospace" font-size="12" fill="#16191d">
<rect width="100%%" height="100%%" fill="#fff"/>]]

---@param value bs.Profile|bs.Diff
---@param options { title: string? }
---@param put bs.PutBytes
function svg.write(value, options, put)
  local title = headline.title(value, options, "svg")
  local boxes, scale, frames = lay_out(value)
  local elements, top = heading(value, title, frames)
  local deepest = 0
  for _, box in ipairs(boxes) do
    local colour = difference.is(value) and style.tone(box.before, box.after) or style.shade(box.frame)
    local place = { y = top + box.depth * ROW, width = weight(box) * scale, colour = colour }
    elements[#elements + 1] = draw_box(box, place, figures(value, box, boxes[1]))
    deepest = math.max(deepest, box.depth)
  end
  local height = top + (deepest + 1) * ROW + MARGIN
  if deepest == MOST_ROWS then
    elements[#elements + 1] =
      markup('<text x="%d" y="%d">Any deeper frames are left out.</text>', MARGIN, height + 4)
    height = height + ROW
  end
  local opening = markup(OPENING, WIDTH, height, WIDTH, height, title)
  put(table.concat(lists.extend({ opening }, elements), "\n") .. "\n</svg>\n")
end

return svg
