-- Reads standard input, while the sessions that are running go on being polled.

local core = require "bpfscript.core.terminal"
local poll = require("bpfscript.core.wait").poll
local wait = require "bpfscript.system.wait"

local keyboard = {}

local STANDARD_INPUT = 0

---@return boolean
local function readable()
  return poll({ STANDARD_INPUT }, 0)[STANDARD_INPUT]
end

---@param most integer
---@param deadline? number
---@return string? bytes  empty at the deadline; nil after an interrupt and at the end of the input
function keyboard.read(most, deadline)
  local outcome = wait.block { descriptors = { STANDARD_INPUT }, done = readable, deadline = deadline }
  if outcome == "done" then
    return core.read(most)
  elseif outcome == "deadline" then
    return ""
  end
  return nil
end

return keyboard
