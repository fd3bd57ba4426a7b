-- The markup of a card: a short table in a page's summary, whose rows choose what the graph shows.

local markup = require "bpfscript.formats.flame_graph.markup"
local style = require "bpfscript.formats.flame_graph.style"

local cards = {}

---@class bs.CardRow
---@field amount string
---@field share string
---@field bar number  from 0 to 1; from -1 in a difference
---@field label string
---@field detail? string
---@field tip? string  the label unless given
---@field subject? string  what Page:subject returned

---@class bs.Card
---@field title string
---@field colour string  a key of style.SHADES
---@field rows bs.CardRow[]

local ROW = '<li><button data-show="%s" title="%s" style="--bar:%.1f%%;--colour:%s"><b>%s</b> <b>%s</b> '
  .. "<span>%s</span> <small>%s</small></button></li>"

---@param card bs.Card
---@param is_diff boolean
---@return string
function cards.render(card, is_diff)
  local colour = style.SHADES[card.colour][1]
  local lines = markup.each(card.rows, function(row)
    return style.markup(
      ROW,
      row.subject or "",
      row.tip or row.label,
      math.abs(row.bar) * 100,
      is_diff and style.TONES[row.bar > 0 and #style.TONES or 1].colour or colour,
      row.share,
      row.amount,
      row.label,
      row.detail or ""
    )
  end)
  local heading = markup.swatch(colour) .. style.escape(card.title)
  return ('<section class="card %s"><h2>%s</h2><ol>\n%s\n</ol></section>'):format(card.colour, heading, lines)
end

return cards
