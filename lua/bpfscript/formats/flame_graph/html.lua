-- Writes a flame graph as one web page. Its sections write the text around the graph, and its scripts draw that.

local glossary = require "bpfscript.formats.flame_graph.glossary"
local headline = require "bpfscript.formats.flame_graph.headline"
local library = require "bpfscript.core.library"
local lists = require "bpfscript.util.lists"
local markup = require "bpfscript.formats.flame_graph.markup"
local model = require "bpfscript.profile.model"
local page_subjects = require "bpfscript.formats.flame_graph.page_subjects"
local section_modules = require "bpfscript.formats.flame_graph.sections"
local stacks = require "bpfscript.formats.flame_graph.stacks"
local style = require "bpfscript.formats.flame_graph.style"
local tree_data = require "bpfscript.formats.flame_graph.tree_data"

local html = {}

-- They become one script, in this order, and before those of the sections.
local SCRIPTS = {
  "query.js",
  "view.js",
  "recording.js",
  "figures.js",
  "tree.js",
  "zoom.js",
  "scene.js",
  "graph.js",
  "matches.js",
  "controls.js",
  "keyboard.js",
}

local WORDS = {
  activities = model.ACTIVITIES,
  shades = style.SHADES,
  kindNames = style.KIND_NAMES,
  tones = style.TONES,
  meanings = glossary.ENTRIES,
}

---@param name string
---@return string
local function asset(name)
  return (assert(library.embedded_file("bpfscript/formats/flame_graph/" .. name)))
end

---@param line string
---@return string
local function paragraph(line)
  return style.markup("<p>%s</p>", line)
end

---@param own string[]
---@param sections bs.PageSection[]
---@param field "scripts"|"styles"
---@return string  those files and the sections', each once
local function joined_assets(own, sections, field)
  local names = lists.copy(own)
  for _, section in ipairs(sections) do
    lists.extend(names, section[field] or {})
  end
  return markup.each(lists.unique(names), asset)
end

---@param page bs.Page
---@param sections bs.PageSection[]
---@param put bs.PutBytes
local function write_data(page, sections, put)
  local function write(id, content)
    put(style.markup('<script type="application/json" id="%s">', id))
    if type(content) == "function" then
      content(put)
    else
      put(markup.json(content))
    end
    put "</script>\n"
  end
  local function write_tree(number, value, samples, divisors)
    write("tree-" .. number, function()
      tree_data.write(value, samples, divisors, put)
    end)
  end
  write("words", WORDS)
  write("subjects", page.subjects)
  write_tree(0, page.value, page.samples, page.divisors)
  for number, value in ipairs(page.other_values) do
    write_tree(number, value, stacks.samples(value))
  end
  for _, section in ipairs(sections) do
    for _, id in ipairs(lists.sorted_keys(section.data or {})) do
      write(id, section.data[id])
    end
  end
end

---@param value bs.Profile|bs.Diff
---@param options { title: string? }
---@param put bs.PutBytes
function html.write(value, options, put)
  local title, page = headline.title(value, options, "html"), page_subjects.page(value)
  local sections = lists.map(section_modules, function(name)
    return require(name).section(page)
  end)
  local parts = {
    title = style.escape(title),
    headline = style.escape(headline.sentence(value)),
    filters = markup.each(headline.filters(value), paragraph),
    remarks = markup.each(headline.remarks(value), paragraph),
    css = joined_assets({ "page.css" }, sections, "styles"),
    script = joined_assets(SCRIPTS, sections, "scripts"),
  }
  for _, section in ipairs(sections) do
    parts[section.place] = (parts[section.place] or "") .. section.markup .. "\n"
  end
  for before, name in (asset "page.html" .. "{{}}"):gmatch "(.-){{([%a_]*)}}" do
    put(before .. (parts[name] or ""))
    if name == "data" then
      write_data(page, sections, put)
    end
  end
end

return html
