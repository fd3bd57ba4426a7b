-- A profile or a difference as a still flame graph. It has no script and no style sheet, which trackers strip.

local lists = require "bpfscript.lists"
local stacks = require "bpfscript.picture.stacks"
local style = require "bpfscript.picture.style"
local summary = require "bpfscript.picture.summary"
local text = require "bpfscript.text"

local svg = {}

local markup = style.markup

-- In pixels. COLUMN is the width of a character.
local WIDTH, MARGIN, ROW, COLUMN, NARROWEST = 1200, 12, 18, 7.3, 1
local MOST_BOXES = 20000

---@class bs.Box
---@field frame bs.PictureFrame
---@field stacks bs.PictureStack[]
---@field before number
---@field after number
---@field depth integer
---@field x number

---@param frame bs.PictureFrame
---@param depth integer
---@return bs.Box
local function new_box(frame, depth)
  return { frame = frame, stacks = {}, before = 0, after = 0, depth = depth, x = MARGIN }
end

---@param box bs.Box
---@param stack bs.PictureStack
local function add(box, stack)
  box.stacks[#box.stacks + 1] = stack
  box.before, box.after = box.before + stack.before, box.after + stack.after
end

---@param box bs.Box
---@return number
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
  return a.frame.name .. a.frame.kind < b.frame.name .. b.frame.kind
end

---@param parent bs.Box
---@param frames bs.PictureFrame[]
---@param least number  the weight of the narrowest box
---@return bs.Box[]  the widest first, and then one for all that are too narrow
local function children(parent, frames, least)
  local all, found, depth = {}, {}, parent.depth + 1
  for _, stack in ipairs(parent.stacks) do
    local position = stack.path[depth]
    if position then
      if not found[position] then
        found[position] = new_box(frames[position], depth)
        all[#all + 1] = found[position]
      end
      add(found[position], stack)
    end
  end
  local wide, rest = {}, new_box({ name = "", kind = "marker" }, depth)
  for _, box in ipairs(all) do
    if weight(box) >= least then
      wide[#wide + 1] = box
    else
      rest.before, rest.after = rest.before + box.before, rest.after + box.after
    end
  end
  table.sort(wide, widest_first)
  rest.frame.name = ("[%s narrow boxes]"):format(text.number(#all - #wide))
  wide[#wide + 1] = weight(rest) >= least and rest or nil
  return wide
end

---@param drawn bs.PictureStacks
---@return bs.Box[] boxes  row by row, the root first
---@return number scale  pixels for each unit of weight
local function lay_out(drawn)
  local root = new_box({ name = "all", kind = "marker" }, 0)
  for _, stack in ipairs(drawn.list) do
    add(root, stack)
  end
  local boxes, scale = { drawn.list[1] and root }, (WIDTH - 2 * MARGIN) / weight(root)
  for _, parent in ipairs(boxes) do
    local x = parent.x
    for _, box in ipairs(#boxes < MOST_BOXES and children(parent, drawn.frames, NARROWEST / scale) or {}) do
      box.x, x = x, x + weight(box) * scale
      boxes[#boxes + 1] = box
    end
    parent.stacks = {}
  end
  return boxes, scale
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
---@param is_diff boolean
---@return string
local function figures(value, box, root, is_diff)
  local after = summary.amount(value, box.after)
  if not is_diff then
    return ("%s, %s"):format(after, text.percent(box.after / root.after))
  end
  local _, share = summary.change(value, box)
  return ("%s → %s, %s"):format(summary.amount(value, box.before), after, share)
end

---@param box bs.Box
---@param place { y: number, width: number, colour: string }
---@param amounts string
---@return string
local function draw_box(box, place, amounts)
  local whole = ("%s (%s)"):format(text.printable(box.frame.name), amounts)
  -- A still picture cannot be hovered over, so a box that has the room shows its figures.
  local label = text.width(whole) * COLUMN <= place.width - 6 and whole or fitted(box.frame.name, place.width - 6)
  local rectangle = '<g><title>%s</title><rect x="%.1f" y="%d" width="%.1f" height="%d" fill="%s"/>'
  return markup(rectangle, whole, box.x, place.y, place.width - 0.5, ROW - 1, place.colour)
    .. (label ~= "" and markup('<text x="%.1f" y="%d">%s</text>', box.x + 3, place.y + 13, label) or "")
    .. "</g>"
end

---@param value bs.Profile|bs.Diff
---@param title string
---@param drawn bs.PictureStacks
---@return string[] elements
---@return integer bottom
local function heading(value, title, drawn)
  local elements, y = {}, 8
  local function line(words, size, colour)
    y = y + size + 6
    local fitting = fitted(words, (WIDTH - 2 * MARGIN) * 12 / size)
    local element = '<text x="%d" y="%d" font-size="%d" fill="%s">%s</text>'
    elements[#elements + 1] = markup(element, MARGIN, y, size, colour, fitting)
  end
  line(title, 17, "#16191d")
  line(summary.headline(value), 14, "#16191d")
  for _, remark in ipairs(summary.remarks(value)) do
    line(remark, 12, "#59626d")
  end
  local x = MARGIN
  for _, entry in ipairs(style.legend(drawn)) do
    local element = '<rect x="%d" y="%d" width="11" height="11" fill="%s"/><text x="%d" y="%d">%s</text>'
    elements[#elements + 1] = markup(element, x, y + 12, entry.colour, x + 15, y + 22, entry.label)
    x = x + 30 + math.ceil(#entry.label * COLUMN)
  end
  return elements, y + 34
end

local OPENING = '<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %d %d" role="img" '
  .. 'aria-label="%s" font-family="DejaVu Sans Mono, Menlo, Consolas, monospace" font-size="12" fill="#16191d">\n'
  .. '<rect width="100%%" height="100%%" fill="#fff"/>'

---@param value bs.Profile|bs.Diff
---@param options { title: string? }
---@return string
function svg.render(value, options)
  local title, drawn = summary.title(value, options, "svg"), stacks.of(value)
  local elements, top = heading(value, title, drawn)
  local boxes, scale = lay_out(drawn)
  local height = top + MARGIN
  for _, box in ipairs(boxes) do
    local colour = drawn.is_diff and style.tone(box.before, box.after) or style.shade(box.frame)
    local place = { y = top + box.depth * ROW, width = weight(box) * scale, colour = colour }
    elements[#elements + 1] = draw_box(box, place, figures(value, box, boxes[1], drawn.is_diff))
    height = place.y + ROW + MARGIN
  end
  if #boxes >= MOST_BOXES then
    elements[#elements + 1] = markup('<text x="%d" y="%d">Deeper frames are left out.</text>', MARGIN, height + 4)
    height = height + ROW
  end
  local opening = markup(OPENING, WIDTH, height, WIDTH, height, title)
  return table.concat(lists.extend({ opening }, elements), "\n") .. "\n</svg>\n"
end

return svg
