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

---Stacks are the bulk of a page, so they are written without the JSON library: they hold only numbers.
---@param value bs.Profile|bs.Diff
---@return string rows  a list of [activity, before, after, frame...], in which both count from 0
---@return bs.FlameGraphFrame[] frames
local function stack_rows(value)
  local numerals, activities = {}, {}
  local written, comma = buffer.new(), ""
  for index, name in ipairs(model.ACTIVITIES) do
    activities[name] = index - 1
  end
  local frames = stacks.each(value, function(stack)
    local opening = stack.side == "before" and "%s[%d,%.14g,0" or "%s[%d,0,%.14g"
    written:putf(opening, comma, activities[stack.activity] or -1, stack.amount)
    for _, position in ipairs(stack.path) do
      numerals[position] = numerals[position] or "," .. position - 1
      written:put(numerals[position])
    end
    written:put "]"
    comma = ",\n"
  end)
  return written:tostring(), frames
end

---@param value bs.Profile|bs.Diff
---@param frames bs.FlameGraphFrame[]
---@return string  JSON that cannot end the element that holds it
local function about(value, frames)
  local lines = each(frames, function(frame)
    return frame.kind .. " " .. text.printable(frame.name)
  end)
  local encoded = json.encode {
    unit = value.unit == model.NANOSECONDS and value.unit or text.printable(value.unit),
    isEstimate = value.estimated or false,
    isDiff = difference.is(value),
    perSecond = value.per_second or false,
    activities = model.ACTIVITIES,
    shades = style.SHADES,
    kindNames = style.KIND_NAMES,
    tones = style.TONES,
    frames = lines,
  }
  return (encoded:gsub("<", "\\u003c"))
end

---@param value bs.Profile|bs.Diff
---@param options { title: string? }
---@param put bs.PutBytes
function html.write(value, options, put)
  local title, is_diff = headline.title(value, options, "html"), difference.is(value)
  local rows, frames = stack_rows(value)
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
    legend = each(style.legend(frames, is_diff), function(entry)
      return ("<span>%s%s</span>"):format(swatch(entry.colour), style.escape(entry.label))
    end),
    about = about(value, frames),
    stacks = rows,
    css = asset "page.css",
    script = asset "tree.js" .. asset "page.js",
  }
  put((asset("page.html"):gsub("{{([%a_]+)}}", parts)))
end

return html
