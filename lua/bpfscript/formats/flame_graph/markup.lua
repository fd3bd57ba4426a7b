-- Small pieces of a page's markup.

local json = require "bpfscript.util.json"
local lists = require "bpfscript.util.lists"
local style = require "bpfscript.formats.flame_graph.style"

local markup = {}

---@generic T
---@param list T[]
---@param convert fun(item: T): string?
---@return string
function markup.each(list, convert)
  return table.concat(lists.map(list, convert), "\n")
end

---@param colour string
---@return string
function markup.swatch(colour)
  return style.markup('<i class="swatch" style="background:%s"></i>', colour)
end

---@param content any
---@return string  JSON that cannot end the element that holds it
function markup.json(content)
  return (json.encode(content):gsub("<", "\\u003c"))
end

return markup
