-- What the sections of the page have in common.

local keys = require "bpfscript.profile.keys"
local model = require "bpfscript.profile.model"
local stack_text = require "bpfscript.profile.stack_text"
local style = require "bpfscript.formats.flame_graph.style"
local text = require "bpfscript.util.text"
local timestamps = require "bpfscript.profile.timestamps"

local pieces = {}

pieces.STYLE = "sections/sections.css"

-- A further flame graph of more stacks than this would make the page large.
local MOST_STACKS = 20000
local TIP_COLUMNS = 600

---@param thread table  with any of `comm`, `tid` and `host`
---@return string  such as "worker/1234"
function pieces.thread_name(thread)
  return keys.thread_name(thread) .. (thread.host and " on " .. thread.host or "")
end

---The terminal gives local time too, but a page may be read anywhere.
---@param seconds number  since 1970
---@return string  such as "14:05:09.250 CET"
function pieces.time_of_day(seconds)
  return ("%s %s"):format(timestamps.text(seconds):match "%S*$", os.date("%Z", math.floor(seconds)) or "")
end

---@param sentence string
---@return string  markup
function pieces.note(sentence)
  return style.markup('<p class="aside">%s</p>', sentence)
end

---@param cell bs.LastCell
---@return string  markup of a line that the terminal has below a row
function pieces.stack_line(cell)
  if type(cell) == "string" then
    return style.markup(' <code class="stack">%s</code>', cell)
  end
  local function line(options)
    return table.concat(stack_text.names(cell.stack, options), " ← ")
  end
  local shortened = (cell.before and cell.before .. " " or "") .. line(cell)
  return style.markup(' <code class="stack" title="%s">%s</code>', line { columns = TIP_COLUMNS }, shortened)
end

---@class bs.FurtherGraph
---@field key string
---@field label string
---@field value bs.Profile|bs.Diff
---@field stacks integer
---@field caption string  of its button
---@field command string  that shows it, where the page does not

---@param page bs.Page
---@param graph bs.FurtherGraph
---@return string  markup: a button that shows it, or a note that it was left out
function pieces.further_graph(page, graph)
  if graph.stacks > MOST_STACKS then
    local sentence = "The %s of %s are left out: %s draws them."
    return pieces.note(sentence:format(text.plural(graph.stacks, "stack"), graph.label, graph.command))
  end
  local key = page:subject { key = graph.key, label = graph.label, value = graph.value }
  return style.markup('<button class="action" data-show="%s">%s</button>', key, graph.caption)
end

---@param page bs.Page
---@param key_of fun(labels: core.LabelSums): any
---@return table<any, integer[]>  the ids of the page's labels, by their key; empty for other keys
function pieces.label_ids(page, key_of)
  local ids = model.memo(function()
    return {}
  end)
  for _, labels in ipairs(page.labels) do
    local key = key_of(labels)
    if key then
      table.insert(ids[key], labels.id)
    end
  end
  return ids
end

return pieces
