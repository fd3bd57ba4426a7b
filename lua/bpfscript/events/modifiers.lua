-- Applies perf's modifiers, the letters after an event or a group, such as the u of cycles:u.

local errors = require "bpfscript.util.errors"

local modifiers = {}

local LETTERS = "ukhGHIDepb"
local MAX_PRECISE = 3

---@param text string
---@return boolean  whether it could be meant as modifiers, counting those of perf's that we lack
function modifiers.plausible(text)
  return text:find("^[" .. LETTERS .. "PSWR]+$") ~= nil
end

---@param event bs.Event
---@param letters string  its own and its group's
---@param text string  the whole event, for messages
function modifiers.apply(event, letters, text)
  local unknown = letters:match("[^" .. LETTERS .. "]")
  local _, precise = letters:gsub("p", "")
  if unknown then
    local hint = "the modifiers are " .. LETTERS:gsub(".", "%0 "):sub(1, -2)
    errors.raise("bad_data", ("event '%s': the modifier '%s' is not supported"):format(text, unknown), hint)
  elseif precise > MAX_PRECISE then
    errors.raise("bad_data", ("event '%s': 'p' can be given three times at most"):format(text))
  end
  local function has(set)
    return letters:find("[" .. set .. "]") ~= nil
  end

  if has "ukh" then
    event.exclude_user, event.exclude_kernel, event.exclude_hv = not has "u", not has "k", not has "h"
  end
  if has "GH" then
    event.exclude_guest, event.exclude_host = not has "G", not has "H"
  else
    -- These are the bits that perf sets, and shared counters are found by them.
    event.exclude_guest = letters == "" or has "up"
  end
  event.exclude_idle, event.pinned, event.exclusive = has "I", has "D", has "e"
  event.precise_ip = precise
  event.shared = has "b"
  event.modifiers = letters
end

return modifiers
