-- Writes a flame graph as one web page. The text above the graph is written here; tree.js and page.js draw it.

local buffer = require "string.buffer"
local difference = require "bpfscript.profile.difference"
local headline = require "bpfscript.formats.flame_graph.headline"
local json = require "bpfscript.util.json"
local library = require "bpfscript.core.library"
local lists = require "bpfscript.util.lists"
local model = require "bpfscript.profile.model"
local stacks = require "bpfscript.formats.flame_graph.stacks"
local style = require "bpfscript.formats.flame_graph.style"
local text = require "bpfscript.util.text"

local html = {}

local markup = style.markup

local PIECE_BYTES = 2 ^ 16

---@param name string
---@return string
local function asset(name)
  return (assert(library.embedded_file("bpfscript/formats/flame_graph/" .. name)))
end

---@generic T
---@param list T[]
---@param convert fun(item: T): string
---@return string
local function each(list, convert)
  return table.concat(lists.map(list, convert), "\n")
end

---@param colour string
---@return string
local function swatch(colour)
  return markup('<i class="swatch" style="background:%s"></i>', colour)
end

---@param shown bs.HeadlineTable
---@param is_diff boolean
---@return string
local function card(shown, is_diff)
  local colour = style.SHADES[shown.colour][1]
  local lines = each(shown.rows, function(row)
    local bar = colour
    if is_diff then
      bar = style.TONES[row.bar > 0 and #style.TONES or 1].colour
    end
    return markup(
      '<li><button data-frame="%s" title="%s" style="--bar:%.1f%%;--colour:%s"><b>%s</b> <b>%s</b> '
        .. "<span>%s</span> <small>%s</small></button></li>",
      row.frame or "",
      row.label,
      math.abs(row.bar) * 100,
      bar,
      row.share,
      row.amount,
      row.label,
      row.detail or ""
    )
  end)
  local heading = swatch(colour) .. style.escape(shown.title)
  return ('<section class="card %s"><h2>%s</h2><ol>\n%s\n</ol></section>'):format(
    shown.colour,
    heading,
    lines
  )
end

---@param value bs.Profile|bs.Diff
---@return string
local function switches(value)
  local activities = headline.activities(value)
  local choices = activities[2] and lists.extend({ { label = "all" } }, activities) or {}
  return each(choices, function(choice)
    local checked = choice.label == "all" and " checked" or ""
    local shades = style.SHADES[choice.label]
    return markup('<label><input type="radio" name="activity" value="%s"%s>', choice.label, checked)
      .. (shades and swatch(shades[1]) or "")
      .. markup("%s <small>%s</small></label>", choice.label, choice.amount or "")
  end)
end

---@param content any
---@return string  JSON that cannot end the element that holds it
local function safe_json(content)
  return (json.encode(content):gsub("<", "\\u003c"))
end

---A list of pieces of text, which have a line "KIND NAME" for each frame.
---@param tree core.CallTree
---@param put bs.PutBytes
local function write_frames(tree, put)
  local piece, id, count = buffer.new(), 1, tree:name_count()
  while id <= count do
    local lines, taken = tree:plain_names(id)
    if taken == 0 then
      local name, kind = stacks.frame(tree, id)
      lines, taken = safe_json(kind .. " " .. text.printable(name)):sub(2, -2), 1
    end
    piece:put(#piece > 0 and "\\n" or "", lines)
    id = id + taken
    if #piece > PIECE_BYTES or id > count then
      put('"' .. piece:get() .. (id <= count and '",\n' or '"'))
    end
  end
end

---Calls and stacks are the bulk of a page, so they are written without the JSON library: they hold only numbers.
---For each node of the tree: how many nodes before it its parent is, and its frame.
---@param tree core.CallTree
---@param put bs.PutBytes
local function write_calls(tree, put)
  local numbers, written, node = {}, buffer.new(), 1
  repeat
    local length = tree:list_nodes(node, numbers)
    for at = 1, length, 2 do
      written:putf(node > 1 and ",%d,%d" or "%d,%d", node - numbers[at], numbers[at + 1] - 1)
      node = node + 1
    end
    put(written:put("\n"):get())
  until length == 0
end

---For each stack: its activity, its amounts before and after, and the node of its leaf. Positions count from 0.
---@param tree core.CallTree
---@param divisors { before: number, after: number }
---@param put bs.PutBytes
local function write_stacks(tree, divisors, put)
  local positions, activities = {}, { [0] = -1 }
  for index, activity in ipairs(model.ACTIVITIES) do
    positions[activity] = index - 1
  end
  for index, state in ipairs(model.STATES) do
    activities[index] = positions[model.ACTIVITY[state]]
  end
  local numbers, written, sample = {}, buffer.new(), 1
  repeat
    local length = tree:list_leaves(sample, numbers)
    for at = 1, length, 4 do
      local before, after = numbers[at + 1] / divisors.before, numbers[at + 2] / divisors.after
      written:put(sample > 1 and "," or "", activities[numbers[at]], ",", before, ",", after)
      written:putf(",%d", numbers[at + 3] - 1)
      sample = sample + 1
    end
    put(written:put("\n"):get())
  until length == 0
end

---@param value bs.Profile|bs.Diff
---@return string
local function about(value)
  return safe_json {
    unit = value.unit == model.NANOSECONDS and value.unit or text.printable(value.unit),
    isEstimate = value.estimated or false,
    isDiff = difference.is(value),
    suffix = difference.suffix(value),
    activities = model.ACTIVITIES,
    shades = style.SHADES,
    kindNames = style.KIND_NAMES,
    tones = style.TONES,
  }
end

---@param value bs.Profile|bs.Diff
---@param options { title: string? }
---@param put bs.PutBytes
function html.write(value, options, put)
  local title, is_diff = headline.title(value, options, "html"), difference.is(value)
  local parts = {
    title = style.escape(title),
    headline = style.escape(headline.sentence(value)),
    remarks = each(headline.remarks(value), function(line)
      return markup("<p>%s</p>", line)
    end),
    cards = each(headline.tables(value), function(shown)
      return card(shown, is_diff)
    end),
    switches = switches(value),
    about = about(value),
    css = asset "page.css",
    script = asset "tree.js" .. asset "page.js",
  }
  local tree, divisors = stacks.tree(value)
  parts.legend = each(style.legend(stacks.kinds(tree), is_diff), function(entry)
    return ("<span>%s%s</span>"):format(swatch(entry.colour), style.escape(entry.label))
  end)
  for before, name in (asset "page.html" .. "{{}}"):gmatch "(.-){{([%a_]*)}}" do
    put(before .. (parts[name] or ""))
    if name == "frames" then
      write_frames(tree, put)
    elseif name == "calls" then
      write_calls(tree, put)
    elseif name == "stacks" then
      write_stacks(tree, divisors, put)
    end
  end
  tree:close()
end

return html
