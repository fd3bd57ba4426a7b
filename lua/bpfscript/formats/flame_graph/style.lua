-- What the HTML and the SVG flame graph share: colours, and text made safe for markup.

local text = require "bpfscript.util.text"

local style = {}

---For each kind of box, shades that tell neighbours apart. All carry dark text, on any page.
style.SHADES = {
  user = { "#f5d36b", "#f0c85a", "#f8dd88" },
  kernel = { "#f3a06f", "#ee9361", "#f6b185" },
  bpf = { "#c3a1f2", "#b792ec", "#ceb2f5" },
  marker = { "#cfd3d9" },
  thread = { "#b4c2cc" },
  running = { "#7cc98f" },
  runnable = { "#f29bbd" },
  blocked = { "#85b9ee" },
  cause = { "#7fd6cf", "#98dfd9" },
}

style.KINDS = { "thread", "user", "kernel", "bpf", "marker", "runnable", "blocked", "cause" }
style.KIND_NAMES = { bpf = "BPF", marker = "no code" }

---The colours of a difference. A box takes the first whose `upto` is not below its after / before.
style.TONES = {
  { upto = 0.5, colour = "#62a3ee", label = "halved or gone" },
  { upto = 0.8, colour = "#97c2f4", label = "-20%" },
  { upto = 0.95, colour = "#c6ddf7", label = "-5%" },
  { upto = 1.05, colour = "#dfe1e4", label = "same" },
  { upto = 1.25, colour = "#f9d0c8", label = "+5%" },
  { upto = 2, colour = "#f6a596", label = "+25%" },
  { colour = "#f07a66", label = "doubled or new" },
}

---@param frame bs.FlameGraphFrame
---@return string
function style.shade(frame)
  local shades = style.SHADES[frame.kind]
  return shades[#frame.name % #shades + 1]
end

---@param before number
---@param after number
---@return string
function style.tone(before, after)
  local index = 1
  while style.TONES[index].upto and after > before * style.TONES[index].upto do
    index = index + 1
  end
  return style.TONES[index].colour
end

---@param used table<string, boolean>  the kinds of the frames
---@param is_diff boolean
---@return { colour: string, label: string }[]  of the colours in use
function style.legend(used, is_diff)
  if is_diff then
    return style.TONES
  end
  local legend = {}
  for _, kind in ipairs(style.KINDS) do
    if used[kind] then
      legend[#legend + 1] = { colour = style.SHADES[kind][1], label = style.KIND_NAMES[kind] or kind }
    end
  end
  return legend
end

local ENTITIES = { ["&"] = "&amp;", ["<"] = "&lt;", [">"] = "&gt;", ['"'] = "&quot;", ["'"] = "&#39;" }

---@param words string
---@return string  for an element or a quoted attribute, in HTML and in XML, which forbids U+FFFE and U+FFFF
function style.escape(words)
  return (text.printable(words):gsub("[&<>\"']", ENTITIES):gsub("\239\191[\190\191]", "\239\191\189"))
end

---Like string.format, with every string among the values escaped.
---@param template string
---@param ... string|number
---@return string
function style.markup(template, ...)
  local values = { ... }
  for index, value in ipairs(values) do
    values[index] = type(value) == "string" and style.escape(value) or value
  end
  return template:format(unpack(values))
end

return style
