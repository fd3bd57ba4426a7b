-- The live view: which page is open, what the keys do, and when to draw.

local bs = require "bpfscript"
local pages = require "bpfscript.tools.top.pages"
local top_columns = require "bpfscript.tools.top.top_columns"
local top_rows = require "bpfscript.tools.top.top_rows"

local view = {}

local FIRST_SECONDS = 0.25
local MARGIN = 2

---A page that the user has opened, and the position in it.
---@class bs.OpenPage
---@field kind "programs"|"graph"|"maps"|"lines"|"functions"
---@field cursor integer
---@field key? any  of the selected item, once the user has chosen one; the cursor follows it
---@field first integer  the first item on the screen
---@field row? bs.TopRow  the program that it is about
---@field line? bs.Group

---@class bs.TopView
---@field arrangement bs.TopArrangement
---@field history bs.CostHistory
---@field shown bs.TopSnapshot
---@field stack bs.OpenPage[]  the one that is shown last
---@field page bs.TopPage  as last drawn
---@field room integer  for its items
---@field sampler? bs.Session
---@field sampled? string  the ids that it samples
---@field profile? bs.Profile
---@field paused? boolean
---@field filtering? boolean  keys go into the filter
---@field message? string
---@field finished? boolean
local View = {}
View.__index = View

---@return bs.OpenPage
function View:current()
  return self.stack[#self.stack]
end

function View:stop_sampling()
  if self.sampler then
    self.sampler:close()
  end
  self.sampler = nil
  self.sampled = nil
  self.profile = nil
end

---@param row bs.TopRow
---@return boolean sampling  if not, the user has been told why
function View:sample(row)
  if table.concat(row.ids, ",") ~= self.sampled then
    local sampler, failure = bs.errors.try(bs.oncpu, { program = row.ids })
    if sampler then
      failure = select(2, bs.errors.try(sampler.start, sampler))
    end
    if failure then
      self.message = failure.message
      if sampler then
        sampler:close()
      end
      return false
    end
    self:stop_sampling()
    self.sampler = sampler
    self.sampled = table.concat(row.ids, ",")
  end
  self.profile = self.sampler:read()
  return true
end

---The same row in the latest interval or, after a reload, the newest of its name.
---@param rows bs.TopRow[]
---@param row bs.TopRow
---@return bs.TopRow
local function same_program(rows, row)
  local found = row
  for _, other in ipairs(rows) do
    if other.key == row.key then
      return other
    elseif other.name == row.name and other.ids[1] > found.ids[1] then
      found = other
    end
  end
  return found
end

---@param arrangement bs.TopArrangement
---@return bs.TopRow[]  of the interval that is shown
function View:rows(arrangement)
  return top_rows.of(self.history, arrangement, self.history.latest, self.shown.seconds)
end

---@param shown bs.TopSnapshot
function View:update(shown)
  self.shown = shown
  -- A program's own pages follow it even out of the filter.
  local rows = self.stack[2] and self:rows { by_name = shown.by_name, by_owner = shown.by_owner }
    or shown.rows
  for _, open in ipairs(self.stack) do
    open.row = open.row and same_program(rows, open.row)
  end
  local list = self.stack[1]
  if list.key then
    list.key = list.row.key
  end
  if self.sampler then
    self:sample(self:current().row)
  end
end

---@param kind string
---@param line? bs.Group
function View:open(kind, line)
  local row = self:current().row
  if row and (kind ~= "lines" or self:sample(row)) then
    self:move(0)
    table.insert(self.stack, { kind = kind, cursor = 1, first = 1, row = row, line = line })
  end
end

function View:forward()
  local open = self:current()
  if open.kind == "programs" or open.kind == "graph" then
    self:open "lines"
  elseif open.kind == "lines" and self.page.items[open.cursor] then
    self:open("functions", self.page.items[open.cursor])
  end
end

function View:back()
  if not self.stack[2] then
    self:arrange { filter = "" }
  elseif table.remove(self.stack).kind == "lines" then
    self:stop_sampling()
  end
end

---@param steps number
function View:move(steps)
  local open, items = self:current(), self.page.items
  open.cursor = math.max(1, math.min(open.cursor + steps, #items))
  open.key = items[open.cursor] and items[open.cursor].key
end

---@param changes bs.TopArrangement
function View:arrange(changes)
  for key, value in pairs(changes) do
    self.arrangement[key] = value
  end
  self.stack[1] = { kind = "programs", cursor = 1, first = 1 }
  self.shown.rows = self:rows(self.arrangement)
  self.shown.by_name, self.shown.by_owner = self.arrangement.by_name, self.arrangement.by_owner
end

---@param steps integer
function View:sort_further(steps)
  local sorts = bs.lists.map(top_columns.in_order(self.arrangement.by_owner), function(column)
    return column.sort
  end)
  for index, name in ipairs(sorts) do
    if name == (self.arrangement.sort or "cpu") then
      return self:arrange { sort = sorts[(index - 1 + steps) % #sorts + 1] }
    end
  end
end

---@param key string
function View:edit_filter(key)
  local filter = self.arrangement.filter or ""
  if key == "enter" then
    self.filtering = false
  elseif key == "escape" then
    self.filtering = false
    filter = ""
  elseif key == "backspace" then
    filter = filter:gsub("[^\128-\191]?[\128-\191]*$", "")
  elseif key:find "^[^%z\1-\31][\128-\191]*$" then
    filter = filter .. key
  end
  self:arrange { filter = filter }
end

---@param key string
function View:press_in_list(key)
  local arrangement = self.arrangement
  if key == "g" then
    self:open "graph"
  elseif key == "m" then
    self:open "maps"
  elseif key == "s" or key == ">" or key == "<" then
    self:sort_further(key == "<" and -1 or 1)
  elseif key == "r" then
    self:arrange { reverse = not arrangement.reverse }
  elseif key == "n" then
    self:arrange { by_name = not arrangement.by_name }
  elseif key == "o" then
    self:arrange { by_owner = not arrangement.by_owner }
  elseif key == "/" or key == "f" then
    self.filtering = true
  end
end

---@param key string
function View:press(key)
  local steps = { up = -1, k = -1, down = 1, j = 1, home = -math.huge, ["end"] = math.huge }
  steps["page-up"], steps["page-down"] = -self.room, self.room
  self.message = nil
  if key == "ctrl-c" or (key == "q" and not self.filtering) then
    self.finished = true
  elseif steps[key] and (#key > 1 or not self.filtering) then
    self:move(steps[key])
  elseif self.filtering then
    self:edit_filter(key)
  elseif key == "enter" or key == "right" then
    self:forward()
  elseif key == "escape" or key == "left" or key == "backspace" then
    self:back()
  elseif key == "p" or key == " " then
    self.paused = not self.paused
  elseif self:current().kind == "programs" then
    self:press_in_list(key)
  end
end

---@param width integer
---@param height integer
---@return bs.TopPage
function View:compose(width, height)
  local open = self:current()
  if open.kind == "graph" then
    local entries = bs.lists.map(open.row.ids, function(id)
      return self.history.programs[id]
    end)
    return pages.graph(open.row, self.history:series(entries, width), height)
  elseif open.kind == "maps" then
    return pages.maps(open.row)
  elseif open.kind == "lines" then
    return pages.lines(open.row, self.profile)
  elseif open.kind == "functions" then
    return pages.functions(open.row, self.profile, open.line)
  end
  return pages.programs(self.shown, self.arrangement, width)
end

---@return string
function View:status()
  local filter = self.arrangement.filter or ""
  if self.filtering then
    return ("filter: %s_  (Enter keeps it, Esc clears it)"):format(filter)
  end
  local status = self.page.keys
  if filter ~= "" and not self.stack[2] then
    status = ("[filter: %s]  %s"):format(filter, status)
  end
  if self.paused then
    status = "[paused]  " .. status
  end
  return self.message or status
end

---Keeps the cursor on its item, and on the screen.
function View:scroll()
  local open, items = self:current(), self.page.items
  for index, item in ipairs(items) do
    if item.key == open.key then
      open.cursor = index
    end
  end
  open.cursor = math.max(1, math.min(open.cursor, #items))
  open.first =
    math.max(1, open.cursor - self.room + 1, math.min(open.first, open.cursor, #items - self.room + 1))
  if open.kind == "programs" then
    open.row = items[open.cursor] and items[open.cursor].row
    open.key = open.row and open.key
  end
end

---@param terminal bs.Terminal
function View:draw(terminal)
  local columns, rows = terminal:size()
  self.page = self:compose(math.max(1, columns - MARGIN), rows - 1)
  ---@type bs.TerminalLine[]
  local lines = bs.lists.copy(self.page.above)
  if self.page.heading then
    table.insert(lines, { "  " .. self.page.heading, style = "heading" })
  end
  self.room = math.max(1, rows - 1 - #lines)
  self:scroll()
  local open = self:current()
  for index = open.first, math.min(#self.page.lines, open.first + self.room - 1) do
    if index == open.cursor then
      table.insert(lines, { "> " .. self.page.lines[index], style = "selected" })
    else
      table.insert(lines, "  " .. self.page.lines[index])
    end
  end
  lines[rows] = { self:status(), style = "heading" }
  terminal:draw(lines)
end

View.close = View.stop_sampling

---@param self bs.TopView
---@param top bs.Top
---@param terminal bs.Terminal
---@param period number
---@param ends number
local function loop(self, top, terminal, period, ends)
  local due = bs.now() + period
  while not self.finished and bs.now() < ends do
    self:draw(terminal)
    local deadline = self.paused and ends or math.min(due, ends)
    local key = terminal:key(math.max(0, deadline - bs.now()))
    if not key then
      return
    elseif key == "timeout" and bs.now() >= due and not self.paused then
      self:update(top:take())
      due = math.max(due + period, bs.now() + period / 2)
    elseif key ~= "timeout" and key ~= "redraw" then
      self:press(key)
    end
  end
end

---@param top bs.Top  running
---@param terminal bs.Terminal
---@param period number
---@param seconds number
function view.run(top, terminal, period, seconds)
  local ends = bs.now() + seconds
  if not bs.sleep(math.min(period, seconds, FIRST_SECONDS)) then
    return
  end
  local self = setmetatable({
    arrangement = top.top_state.arrangement,
    history = top.top_state.history,
    shown = top:take(),
    stack = { { kind = "programs", cursor = 1, first = 1 } },
  }, View)
  bs.with(self, function()
    loop(self, top, terminal, period, ends)
  end)
end

return view
