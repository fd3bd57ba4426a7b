-- Writes a flame graph as a static SVG file, without the scripts and styles that issue trackers strip.

local call_tree = require "bpfscript.core.call_tree"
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
---@field node? integer  of the tree; none for the box that stands for the narrow ones
---@field before number
---@field after number
---@field depth integer
---@field x number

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
  return a.node < b.node
end

---@param parent bs.Box
---@param tree core.CallTree
---@param divisors { before: number, after: number }
---@param least number  the weight of the narrowest box
---@return bs.Box[]  the widest first, and then one for all that are too narrow
local function children(parent, tree, divisors, least)
  local depth, nodes = parent.depth + 1, tree:children(parent.node)
  local wide, rest = {}, { before = 0, after = 0, depth = depth }
  for _, node in ipairs(nodes) do
    local name_id, after, _, before = tree:node(node)
    before, after = before / divisors.before, after / divisors.after
    if before + after >= least then
      local name, kind = stacks.frame(tree, name_id)
      wide[#wide + 1] =
        { frame = { name = name, kind = kind }, node = node, before = before, after = after, depth = depth }
    else
      rest.before, rest.after = rest.before + before, rest.after + after
    end
  end
  table.sort(wide, widest_first)
  if weight(rest) >= least then
    rest.frame = { name = ("[%s narrow boxes]"):format(text.number(#nodes - #wide)), kind = "marker" }
    wide[#wide + 1] = rest
  end
  return wide
end

---@param value bs.Profile|bs.Diff
---@return bs.Box[] boxes  each before its children
---@return number scale  pixels for each unit of weight
---@return table<string, boolean> kinds  of the frames
local function lay_out(value)
  local tree, divisors = stacks.tree(value)
  local _, after, _, before = tree:node(call_tree.ROOT)
  local root = { frame = { name = "all", kind = "marker" }, node = call_tree.ROOT, depth = 0, x = MARGIN }
  root.before, root.after = before / divisors.before, after / divisors.after
  local boxes, scale = {}, (WIDTH - 2 * MARGIN) / weight(root)
  local function place(parent)
    boxes[#boxes + 1] = parent
    local has_children = parent.node and parent.depth < MOST_ROWS
    local x = parent.x
    for _, box in ipairs(has_children and children(parent, tree, divisors, NARROWEST / scale) or {}) do
      box.x = x
      x = x + weight(box) * scale
      place(box)
    end
  end
  if weight(root) > 0 then
    place(root)
  end
  local kinds = stacks.kinds(tree)
  tree:close()
  return boxes, scale, kinds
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
---@param kinds table<string, boolean>
---@return string[] elements
---@return integer bottom
local function heading(value, title, kinds)
  local elements, y = {}, 8
  local function line(words, size, colour)
    y = y + size + 6
    local fitting = fitted(words, (WIDTH - 2 * MARGIN) * 12 / size)
    local element = '<text x="%d" y="%d" font-size="%d" fill="%s">%s</text>'
    elements[#elements + 1] = markup(element, MARGIN, y, size, colour, fitting)
  end
  line(title, 17, "#16191d")
  line(headline.sentence(value), 14, "#16191d")
  for _, filter in ipairs(headline.filters(value)) do
    line(filter, 14, "#16191d")
  end
  for _, remark in ipairs(headline.remarks(value)) do
    line(remark, 12, "#59626d")
  end
  local x = MARGIN
  for _, entry in ipairs(style.legend(kinds, difference.is(value))) do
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
  local boxes, scale, kinds = lay_out(value)
  local elements, top = heading(value, title, kinds)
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
