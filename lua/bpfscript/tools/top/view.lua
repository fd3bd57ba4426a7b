-- The live view: which page is open, what the keys do, and when to draw.

local bs = require "bpfscript"
local errors = require "bpfscript.util.errors"
local lists = require "bpfscript.util.lists"
local pages = require "bpfscript.tools.top.pages"
local screens = require "bpfscript.system.terminal"
local snapshots = require "bpfscript.tools.top.snapshot"
local text = require "bpfscript.util.text"
local wait = require "bpfscript.system.wait"

local view = {}

-- The library catches no signals, so a resize is noticed by looking.
local LOOK_SECONDS = 0.25
local FIRST_SECONDS = 0.25
local MARGIN = 2

---One open page.
---@class bs.TopPlace
---@field kind "programs"|"graph"|"lines"|"functions"
---@field cursor integer
---@field key? any  of the selected item, once the user has chosen one; the cursor follows it
---@field first integer  the first item on the screen
---@field row? bs.TopRow  the program that it is about
---@field line? bs.Group

---@class bs.TopView
---@field top bs.Top
---@field shown bs.TopSnapshot
---@field places bs.TopPlace[]  the open page last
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

---@return bs.TopPlace
function View:place()
  return self.places[#self.places]
end

function View:stop_sampling()
  if self.sampler then
    self.sampler:close()
  end
  self.sampler, self.sampled, self.profile = nil, nil, nil
end

---@param row bs.TopRow
---@return boolean sampling  if not, the user has been told why
function View:sample(row)
  if table.concat(row.ids, ",") ~= self.sampled then
    local sampler, failure = errors.try(bs.oncpu, { program = row.ids })
    failure = failure or select(2, errors.try(sampler.start, sampler))
    if failure then
      self.message = failure.message
      return sampler and sampler:close() or false
    end
    self:stop_sampling()
    self.sampler, self.sampled = sampler, table.concat(row.ids, ",")
  end
  self.profile = self.sampler:read()
  return true
end

---The same row in the latest interval or, after a reload, the newest of its name.
---@param rows bs.TopRow[]
---@param row bs.TopRow
---@return bs.TopRow
local function successor(rows, row)
  local found = row
  for _, other in ipairs(rows) do
    if other.ids[1] == row.ids[1] then
      return other
    elseif other.name == row.name and other.ids[1] > found.ids[1] then
      found = other
    end
  end
  return found
end

---@param shown bs.TopSnapshot
function View:update(shown)
  self.shown = shown
  -- A program's own pages follow it even out of the filter.
  local rows = self.places[2] and snapshots.rows(self.top.ledger, { by_name = shown.by_name }) or shown.rows
  for _, place in ipairs(self.places) do
    place.row = place.row and successor(rows, place.row)
  end
  local list = self.places[1]
  list.key = list.key and (shown.by_name and list.row.name or list.row.ids[1])
  if self.sampler then
    self:sample(self:place().row)
  end
end

---@param kind string
---@param line? bs.Group
function View:open(kind, line)
  local row = self:place().row
  if row and (kind ~= "lines" or self:sample(row)) then
    self:move(0)
    table.insert(self.places, { kind = kind, cursor = 1, first = 1, row = row, line = line })
  end
end

function View:forward()
  local place = self:place()
  if place.kind == "programs" or place.kind == "graph" then
    self:open "lines"
  elseif place.kind == "lines" and self.page.items[place.cursor] then
    self:open("functions", self.page.items[place.cursor])
  end
end

function View:back()
  if not self.places[2] then
    self:arrange { filter = "" }
  elseif table.remove(self.places).kind == "lines" then
    self:stop_sampling()
  end
end

---@param steps number
function View:move(steps)
  local place, items = self:place(), self.page.items
  place.cursor = math.max(1, math.min(place.cursor + steps, #items))
  place.key = items[place.cursor] and items[place.cursor].key
end

---@param changes bs.TopArrangement
function View:arrange(changes)
  for key, value in pairs(changes) do
    self.top.arrangement[key] = value
  end
  self.places[1] = { kind = "programs", cursor = 1, first = 1 }
  self.shown = self.top:snapshot()
end

---@param steps integer
function View:sort_further(steps)
  local sorts = snapshots.SORTS
  for index, name in ipairs(sorts) do
    if name == (self.top.arrangement.sort or "cpu") then
      return self:arrange { sort = sorts[(index - 1 + steps) % #sorts + 1] }
    end
  end
end

---@param key string
function View:edit_filter(key)
  local filter = self.top.arrangement.filter or ""
  if key == "enter" or key == "escape" then
    self.filtering, filter = false, key == "enter" and filter or ""
  elseif key == "backspace" then
    filter = filter:gsub("[^\128-\191]?[\128-\191]*$", "")
  elseif key:find "^[^%z\1-\31][\128-\191]*$" then
    filter = filter .. key
  end
  self:arrange { filter = filter }
end

---@param key string
function View:press_in_list(key)
  local arrangement = self.top.arrangement
  if key == "g" then
    self:open "graph"
  elseif key == "s" or key == ">" or key == "<" then
    self:sort_further(key == "<" and -1 or 1)
  elseif key == "r" then
    self:arrange { reverse = not arrangement.reverse }
  elseif key == "n" then
    self:arrange { by_name = not arrangement.by_name }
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
  elseif self:place().kind == "programs" then
    self:press_in_list(key)
  end
end

---@param width integer
---@param height integer
---@return bs.TopPage
function View:compose(width, height)
  local place, ledger = self:place(), self.top.ledger
  if place.kind == "graph" then
    local tracks = lists.map(place.row.ids, function(id)
      return ledger.tracks[id]
    end)
    return pages.graph(place.row, ledger:series(tracks, width), height)
  elseif place.kind == "lines" then
    return pages.lines(place.row, self.profile)
  elseif place.kind == "functions" then
    return pages.functions(place.row, self.profile, place.line)
  end
  return pages.programs(self.shown, self.top.arrangement, width)
end

---@return string
function View:status()
  local filter = self.top.arrangement.filter or ""
  if self.filtering then
    return ("filter: %s_  (Enter keeps it, Esc clears it)"):format(filter)
  end
  local filtered = filter ~= "" and not self.places[2] and ("[filter: %s]  "):format(filter) or ""
  return self.message or (self.paused and "[paused]  " or "") .. filtered .. self.page.keys
end

---Keeps the cursor on its item, and on the screen.
function View:scroll()
  local place, items = self:place(), self.page.items
  for index, item in ipairs(items) do
    place.cursor = item.key == place.key and index or place.cursor
  end
  place.cursor = math.max(1, math.min(place.cursor, #items))
  place.first =
    math.max(1, place.cursor - self.room + 1, math.min(place.first, place.cursor, #items - self.room + 1))
  if place.kind == "programs" then
    place.row = items[place.cursor] and items[place.cursor].row
    place.key = place.row and place.key
  end
end

---@param screen bs.Screen
function View:draw(screen)
  local columns, rows = screen:size()
  self.page = self:compose(math.max(1, columns - MARGIN), rows - 1)
  local lines = lists.map(self.page.above, function(line)
    return { text.printable(line) }
  end)
  lines[#lines + 1] = self.page.heading and { "  " .. self.page.heading, style = "heading" }
  self.room = math.max(1, rows - 1 - #lines)
  self:scroll()
  local place = self:place()
  for index = place.first, math.min(#self.page.lines, place.first + self.room - 1) do
    local selected = index == place.cursor
    lines[#lines + 1] =
      { (selected and "> " or "  ") .. self.page.lines[index], style = selected and "selected" or nil }
  end
  lines[rows] = { text.printable(self:status()), style = "heading" }
  screen:draw(lines)
end

View.close = View.stop_sampling

---@param self bs.TopView
---@param screen bs.Screen
---@param next_snapshot fun(): bs.TopSnapshot
---@param period number
---@param ends number
local function loop(self, screen, next_snapshot, period, ends)
  local due, changed = wait.now() + period, true
  while not self.finished and wait.now() < ends do
    if changed or screen:stale() then
      self:draw(screen)
    end
    local key = screen:key(math.min(self.paused and ends or due, ends, wait.now() + LOOK_SECONDS))
    if not key then
      return
    end
    changed = key ~= ""
    if changed then
      self:press(key)
    elseif wait.now() >= due and not self.paused then
      self:update(next_snapshot())
      due, changed = math.max(due + period, wait.now() + period / 2), true
    end
  end
end

---@param top bs.Top
---@param next_snapshot fun(): bs.TopSnapshot  ends an interval at once
---@param period number
---@param seconds number
function view.run(top, next_snapshot, period, seconds)
  local ends = wait.now() + seconds
  local first = bs.sleep(math.min(period, seconds, FIRST_SECONDS)) and next_snapshot()
  if first then
    local places = { { kind = "programs", cursor = 1, first = 1 } }
    bs.with(setmetatable({ top = top, shown = first, places = places }, View), function(self)
      bs.with(screens.open(), function(screen)
        loop(self, screen, next_snapshot, period, ends)
      end)
    end)
  end
end

return view
