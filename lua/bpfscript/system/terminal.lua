-- bs.terminal: takes over the whole terminal for a live view, and gives it back as it was.

local check = require "bpfscript.util.check"
local core = require "bpfscript.core.terminal"
local duration = require "bpfscript.util.duration"
local errors = require "bpfscript.util.errors"
local keyboard = require "bpfscript.system.keyboard"
local output = require "bpfscript.system.output"
local text = require "bpfscript.util.text"
local wait = require "bpfscript.system.wait"

local terminal = {}

-- The alternate screen, no cursor and no wrapping; and back.
local ENTER, LEAVE = "\27[?1049h\27[?25l\27[?7l", "\27[?7h\27[?25h\27[?1049l"
local STYLES = { heading = "\27[1m", selected = "\27[7m" }
-- The rest of an escape sequence comes within this time, even over a slow link.
local SEQUENCE_SECONDS = 0.1
-- The library catches no signals, so a resize is noticed by asking for the size.
local RESIZE_SECONDS = 0.25

local KEYS = {
  ["\3"] = "ctrl-c",
  ["\26"] = "ctrl-z",
  ["\t"] = "tab",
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

---@alias bs.TerminalLine string|{ [1]: string, style?: "heading"|"selected" }

---@class bs.Terminal
---@field package output bs.Output
---@field package keyboard { close: function }
---@field package typed string  read and not yet given as keys
---@field package drawn table<integer, string>  empty where the screen's content is unknown
---@field package columns integer
---@field package rows integer
---@field package needs_redraw? boolean
---@field package finalizer userdata  closes it when the Lua state ends
local Terminal = {}
Terminal.__index = Terminal

---Two at once could not both restore the keyboard's settings.
---@type bs.Terminal?
local in_use

function Terminal:__tostring()
  return ("terminal of %d by %d%s"):format(self.columns, self.rows, in_use == self and "" or " (closed)")
end

---@param self bs.Terminal
local function take(self)
  self.keyboard = core.take_keyboard()
  self.drawn = {}
  self.output:write(ENTER)
end

---@param self bs.Terminal
local function give_back(self)
  self.keyboard:close()
  -- After a hang-up there is no terminal to write to.
  pcall(self.output.write, self.output, LEAVE)
end

---@return integer columns
---@return integer rows
function Terminal:size()
  check.self(self, Terminal, "terminal")
  if in_use ~= self then
    errors.misuse "the terminal is closed"
  end
  local columns, rows = core.size()
  if columns ~= self.columns or rows ~= self.rows then
    self.columns, self.rows = columns, rows
    self.drawn = {}
    self.needs_redraw = true
  end
  return columns, rows
end

---Writes the rows that have changed.
---@param lines table<integer, bs.TerminalLine>
function Terminal:draw(lines)
  local columns, rows = Terminal.size(self)
  check.type(lines, "table", "draw")
  local drawn, changes = {}, {}
  for row = 1, rows do
    local line = lines[row] or ""
    local style
    if type(line) == "table" then
      style = line.style and STYLES[check.choice(line.style, { "heading", "selected" }, "draw: style")]
      line = line[1]
    end
    local shown = text.cut(text.printable(check.type(line, "bytes", "draw: a line")), columns)
    if style and self.output.colour then
      shown = style .. shown .. (" "):rep(columns - text.width(shown)) .. "\27[m"
    end
    if shown ~= self.drawn[row] then
      table.insert(changes, ("\27[%dH\27[K%s"):format(row, shown))
    end
    drawn[row] = shown
  end
  self.drawn = drawn
  self.output:write(table.concat(changes))
end

---@param self bs.Terminal  with something typed
---@return string  the name of the first key
local function take_key(self)
  if self.typed:find "^\27[%[O]?[%d;]*$" then
    self.typed = self.typed .. (keyboard.read(4096, wait.now() + SEQUENCE_SECONDS) or "")
  end
  local key, rest = self.typed:match "^\27[%[O]([%d;]*[%a~])(.*)"
  if key then
    key = "\27" .. key
  else
    key, rest = self.typed:match "^(.[\128-\191]*)(.*)"
  end
  self.typed = rest
  return KEYS[key] or key
end

---@param length? bs.Duration
---@return string? key  a name or a character, "timeout" or "redraw"; nil at a signal or the end of the input
function Terminal:key(length)
  local deadline = wait.now() + duration.seconds(length or math.huge, "key")
  repeat
    Terminal.size(self)
    if self.needs_redraw then
      self.needs_redraw = false
      return "redraw"
    elseif self.typed == "" then
      local typed = keyboard.read(4096, math.min(deadline, wait.now() + RESIZE_SECONDS))
      if not typed then
        return nil
      end
      self.typed = typed
    end
  until self.typed ~= "" or wait.now() >= deadline
  if self.typed == "" then
    return "timeout"
  end
  local key = take_key(self)
  if key == "ctrl-z" then
    give_back(self)
    core.suspend()
    take(self)
    key = "redraw"
  end
  if wait.interrupted() then
    return nil
  end
  return key
end

function Terminal:close()
  check.self(self, Terminal, "terminal")
  if in_use == self then
    in_use = nil
    give_back(self)
    self.output:close()
  end
end

---Closes the terminal that a script has left open, if any.
function terminal.release()
  if in_use then
    in_use:close()
  end
end

---@return bs.Terminal?
function terminal.open()
  if not core.present() or (os.getenv "TERM" or "dumb") == "dumb" then
    return nil
  elseif in_use then
    errors.misuse "bs.terminal: the terminal is taken already; close it first"
  end
  local columns, rows = core.size()
  local self = setmetatable({ output = output.open(), typed = "", columns = columns, rows = rows }, Terminal)
  take(self)
  in_use = self
  self.finalizer = newproxy(true)
  getmetatable(self.finalizer).__gc = function()
    self:close()
  end
  return self
end

return terminal
