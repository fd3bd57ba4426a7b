-- A profile or a difference as one web page. The summary is written here; tree.js and page.js draw the graph.

local json = require "bpfscript.json"
local library = require "bpfscript.core.library"
local lists = require "bpfscript.lists"
local model = require "bpfscript.profile.model"
local stacks = require "bpfscript.picture.stacks"
local style = require "bpfscript.picture.style"
local summary = require "bpfscript.picture.summary"
local text = require "bpfscript.text"

local html = {}

local markup = style.markup

---@param name string
---@return string
local function asset(name)
  return (assert(library.embedded_file("bpfscript/picture/" .. name)))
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

---@param shown bs.SummaryTable
---@param is_diff boolean
---@return string
local function card(shown, is_diff)
  local colour = style.SHADES[shown.colour][1]
  local lines = each(shown.rows, function(row)
    local bar = is_diff and style.TONES[row.bar > 0 and #style.TONES or 1].colour or colour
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
  return ('<section class="card %s"><h2>%s</h2><ol>\n%s\n</ol></section>'):format(shown.colour, heading, lines)
end

---@param value bs.Profile|bs.Diff
---@return string
local function switches(value)
  local activities = summary.activities(value)
  local choices = activities[2] and lists.extend({ { name = "all" } }, activities) or {}
  return each(choices, function(choice)
    local checked, shades = choice.name == "all" and " checked" or "", style.SHADES[choice.name]
    return markup('<label><input type="radio" name="activity" value="%s"%s>', choice.name, checked)
      .. (shades and swatch(shades[1]) or "")
      .. markup("%s <small>%s</small></label>", choice.name, choice.amount or "")
  end)
end

---Stacks are the bulk of a page, so they are written without the JSON library: they hold only numbers.
---@param list bs.PictureStack[]
---@param frame_count integer
---@return string  a list of [activity, before, after, frame...], where frames count from 0
local function stack_rows(list, frame_count)
  local numerals, activities, written = {}, {}, {}
  for position = 1, frame_count do
    numerals[position] = tostring(position - 1)
  end
  for index, name in ipairs(model.ACTIVITIES) do
    activities[name] = index - 1
  end
  local words = {}
  for index, stack in ipairs(list) do
    local path = stack.path
    for depth = 1, #path do
      words[depth] = numerals[path[depth]]
    end
    local frames = table.concat(words, ",", 1, #path)
    written[index] = ("[%d,%.14g,%.14g,%s]"):format(activities[stack.activity] or -1, stack.before, stack.after, frames)
  end
  return "[" .. table.concat(written, ",\n") .. "]"
end

---@param value bs.Profile|bs.Diff
---@param drawn bs.PictureStacks
---@return string  JSON that cannot end the element that holds it
local function data(value, drawn)
  local about = {
    unit = value.unit,
    isDiff = drawn.is_diff,
    perSecond = value.per_second or false,
    activities = model.ACTIVITIES,
    shades = style.SHADES,
    kindNames = style.KIND_NAMES,
    tones = style.TONES,
    names = lists.map(drawn.frames, function(frame)
      return text.printable(frame.name)
    end),
    kinds = lists.map(drawn.frames, function(frame)
      return frame.kind
    end),
  }
  return (json.encode(about):gsub("<", "\\u003c"))
end

---@param value bs.Profile|bs.Diff
---@param options { title: string? }
---@return string
function html.render(value, options)
  local title, drawn = summary.title(value, options, "html"), stacks.of(value)
  local function cards(tables)
    return each(tables, function(shown)
      return card(shown, drawn.is_diff)
    end)
  end
  local parts = {
    title = style.escape(title),
    headline = style.escape(summary.headline(value)),
    remarks = each(summary.remarks(value), function(line)
      return markup("<p>%s</p>", line)
    end),
    cards = cards(summary.tables(value)),
    source_lines = cards { summary.source_lines(value) },
    switches = switches(value),
    legend = each(style.legend(drawn), function(entry)
      return ("<span>%s%s</span>"):format(swatch(entry.colour), style.escape(entry.label))
    end),
    about = data(value, drawn),
    stacks = stack_rows(drawn.list, #drawn.frames),
    css = asset "page.css",
    script = asset "tree.js" .. asset "page.js",
  }
  return (asset("page.html"):gsub("{{([%a_]+)}}", parts))
end

return html
