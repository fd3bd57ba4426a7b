-- A real terminal for specs: a shell in a tmux server of the spec's own, on a pseudo-terminal.

local support = require "tests.support"

local Terminal = {}
Terminal.__index = Terminal

function Terminal:tmux(...)
  return support.must { "tmux", "-u", "-f", "/dev/null", "-S", self.home .. "/socket", ... }
end

-- Keys by tmux's names: "Enter", "Tab", "C-c", "Up".
function Terminal:press(...)
  self:tmux("send-keys", ...)
end

function Terminal:type(text)
  -- tmux takes a final semicolon for the end of its own command.
  self:tmux("send-keys", "-l", "--", (text:gsub(";$", "\\;")))
end

function Terminal:enter(line)
  self:type(line)
  self:press "Enter"
end

-- What is shown, without the blank rows at the bottom. With "-e", colours are in it.
function Terminal:screen(...)
  return self:tmux("capture-pane", "-p", ...):match "^.*%S" or ""
end

-- Waits until the screen matches a pattern or satisfies a function, and returns the captures or results.
function Terminal:await(wanted)
  local screen
  local ok, found = pcall(support.eventually, function()
    screen = self:screen()
    local results = { (type(wanted) == "function" and wanted or string.match)(screen, wanted) }
    return results[1] and results
  end, tostring(wanted))
  return unpack(ok and found or error(("%s; the screen has:\n%s"):format(found, screen), 2))
end

function Terminal:variable(name)
  return self:tmux("display-message", "-p", ("#{%s}"):format(name)):match "[^\n]*"
end

-- The line discipline's settings.
function Terminal:settings()
  return support.must { "stty", "-g", "-F", self:variable "pane_tty" }
end

function Terminal:resize(columns, rows)
  self:tmux("resize-window", "-x", columns, "-y", rows)
end

-- The process that the shell is running.
function Terminal:job()
  local shell = self:variable "pane_pid"
  return tonumber(support.must({ "ps", "-o", "pid=", "--ppid", shell }):match "%d+")
end

-- Waits until the shell is back, and gives the last command's exit status.
function Terminal:status()
  return tonumber((self:await "shell (%d+)%$$"))
end

-- dash leaves the terminal's settings as it finds them, so a command that does not restore them shows.
return function(columns, rows)
  local self = setmetatable({ home = support.folder() }, Terminal)
  local shell = ("exec env -i TERM=screen HOME='%s' PATH='%s':/usr/bin:/bin PS1='shell $?$ ' dash -i"):format(
    self.home,
    support.build
  )
  self:tmux("new-session", "-d", "-c", self.home, "-x", columns or 120, "-y", rows or 50, shell)
  support.defer(function()
    self:tmux "kill-server"
  end)
  self:status()
  return self
end
