-- The whole terminal, taken over for a live view and given back as it was.

local keyboard = require "bpfscript.system.keyboard"
local output = require "bpfscript.system.output"
local terminal = require "bpfscript.core.terminal"
local text = require "bpfscript.util.text"
local wait = require "bpfscript.system.wait"

local screen = {}

-- The alternate screen, no cursor and no wrapping; and back.
local ENTER, LEAVE = "\27[?1049h\27[?25l\27[?7l", "\27[?7h\27[?25h\27[?1049l"
local STYLES = { heading = "\27[1m", selected = "\27[7m" }
-- The rest of an escape sequence comes within this time, even over a slow link.
local SEQUENCE_SECONDS = 0.1

local KEYS = {
  ["\3"] = "ctrl-c",
  ["\26"] = "ctrl-z",
  ["\r"] = "enter",
  ["\n"] = "enter",
  ["\8"] = "backspace",
  ["\127"] = "backspace",
  ["\27"] = "escape",
  ["\27A"] = "up",
  ["\27B"] = "down",
  ["\27C"] = "right",
  ["\27D"] = "left",
  ["\27H"] = "home",
  ["\27F"] = "end",
  ["\0271~"] = "home",
  ["\0274~"] = "end",
  ["\0275~"] = "page-up",
  ["\0276~"] = "page-down",
}

---@class bs.ScreenLine
---@field [1] string  printable
---@field style? "heading"|"selected"

---@class bs.Screen
---@field package output bs.Output
---@field package keyboard { close: function }
---@field package typed string  read and not yet given as keys
---@field package drawn table<integer, string>
---@field package columns integer
---@field package rows integer
local Screen = {}
Screen.__index = Screen

---@param self bs.Screen
local function take(self)
  self.keyboard, self.drawn = terminal.take_keyboard(), {}
  self.output:write(ENTER)
end

---@param self bs.Screen
local function give_back(self)
  self.keyboard:close()
  -- After a hang-up there is no terminal to write to.
  pcall(self.output.write, self.output, LEAVE)
end

---@return integer columns
---@return integer rows
function Screen:size()
  local columns, rows = terminal.size()
  if columns ~= self.columns or rows ~= self.rows then
    self.columns, self.rows, self.drawn = columns, rows, {}
  end
  return columns, rows
end

---@return boolean  what was drawn is no longer there, after a resize or a suspension
function Screen:stale()
  self:size()
  return not self.drawn[1]
end

---Writes the rows that have changed.
---@param lines table<integer, bs.ScreenLine>
function Screen:draw(lines)
  local changes = {}
  for row = 1, self.rows do
    local line = lines[row] or { "" }
    local shown = text.cut(line[1], self.columns)
    if line.style and self.output.colour then
      shown = STYLES[line.style] .. shown .. (" "):rep(self.columns - text.width(shown)) .. "\27[m"
    end
    changes[#changes + 1] = shown ~= self.drawn[row] and ("\27[%dH\27[K%s"):format(row, shown) or nil
    self.drawn[row] = shown
  end
  self.output:write(table.concat(changes))
end

---@param deadline number
---@return string? key  a name or a character; empty at the deadline; nil at a signal or the end of the input
function Screen:key(deadline)
  local more = self.typed == "" and keyboard.read(4096, deadline) or self.typed ~= "" and ""
  if not more then
    return nil
  end
  self.typed = self.typed .. more
  if self.typed:find "^\27[%[O]?[%d;]*$" then
    self.typed = self.typed .. (keyboard.read(4096, wait.now() + SEQUENCE_SECONDS) or "")
  end
  local sequence, rest = self.typed:match "^\27[%[O]([%d;]*[%a~])(.*)"
  local key = sequence and "\27" .. sequence
  if not key then
    key, rest = self.typed:match "^(.?[\128-\191]*)(.*)"
  end
  self.typed = rest
  if KEYS[key] == "ctrl-z" then
    give_back(self)
    terminal.suspend()
    take(self)
  end
  return not wait.interrupted() and (KEYS[key] or key) or nil
end

function Screen:close()
  give_back(self)
  self.output:close()
end

---@return boolean
function screen.available()
  return terminal.present() and (os.getenv "TERM" or "dumb") ~= "dumb"
end

---@return bs.Screen
function screen.open()
  local self = setmetatable({ output = output.open(), typed = "" }, Screen)
  take(self)
  return self
end

return screen
