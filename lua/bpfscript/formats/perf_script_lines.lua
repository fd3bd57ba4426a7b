-- Parses the lines that `perf script` prints. Its -F leaves any field out, but never changes their order:
--
--   COMM PID/TID [CPU] MISC TIME: PERIOD EVENT: TRACE ADDRESS SYMBOL+OFFSET (FILE)
--
-- A call chain follows instead of the last three, a frame a line. Where a number could be one of two fields,
-- the width to which perf pads it decides.

local model = require "bpfscript.profile.model"
local sample_table = require "bpfscript.core.sample_table"

local perf_script_lines = {}

local ID_WIDTH, PERIOD_WIDTH, ADDRESS_WIDTH = 5, 10, 16
-- The thread and the event lie within this many bytes, which bounds what a pattern can cost.
local LONGEST_START = 400

---@class bs.PerfLine
---@field comm? string
---@field pid? integer
---@field tid? integer
---@field timed? boolean
---@field period? number
---@field event? string
---@field rest string  what follows the event

---@param text string
---@return string
local function without_last_spaces(text)
  return text:match "^.*[^ ]" or ""
end

---@param text string
---@param pattern string  of a whole word
---@param width? integer  the least that the word takes up, with the spaces that pad it
---@return string before  all of `text` if its last word is not such a field
---@return string? word
local function take_last(text, pattern, width)
  local start, word = text:match "^.*%f[^ %z]()([^ ]+)$"
  if not (word and word:find(pattern)) then
    return text
  end
  local before = without_last_spaces(text:sub(1, start - 1))
  -- One space separates two fields.
  if #text - #before - math.min(#before, 1) < (width or 0) then
    return text
  end
  return before, word
end

---@param word string?
---@return integer?  nil for the -1 of a thread that has gone
local function id_of(word)
  local id = tonumber(word)
  if id and id >= 0 and id < 2 ^ 32 then
    return id
  end
end

---@param start string  up to the time or the period
---@return bs.PerfLine
local function read_thread(start)
  local unmarked = take_last(without_last_spaces(start), "^[KUHGgMESp]+$")
  local before, cpu = take_last(unmarked, "^%[%-?%d+%]$")
  local comm, ids = take_last(before, "^%-?%d+/%-?%d+$")
  if not ids then
    comm, ids = take_last(before, "^%-?%d+$", ID_WIDTH)
  end
  local pid, tid = (ids or ""):match "^(.*)/(.*)$"
  if not (ids or cpu) then
    comm = without_last_spaces(start)
  end
  local found = { comm = comm:match "[^ ].*", pid = id_of(pid), tid = id_of(tid or ids), rest = "" }
  if found.comm == model.NONE then
    found.comm = nil
  end
  return found
end

---@param line string
---@return bs.PerfLine?
local function read_timed(line)
  local time, after = line:sub(1, LONGEST_START):match "%f[^ %z]()%d+%.%d%d%d%d%d%d+:()%f[ %z]"
  if not time then
    return nil
  end
  local found = read_thread(line:sub(1, time - 1))
  local period, past_period = line:match("^ +(%d+)()%f[ %z]", after)
  local event, past_event = line:match("^ +([^ ]+):()%f[ %z]", past_period or after)
  if period and not event and past_period - after > ADDRESS_WIDTH then
    -- That was an address which happens to have no letters.
    period, past_period = nil, nil
  end
  found.timed = true
  found.period, found.event = tonumber(period), event
  found.rest = line:sub(past_event or past_period or after)
  return found
end

---@param line string
---@return bs.PerfLine?
local function read_untimed(line)
  local start = line:sub(1, LONGEST_START)
  -- A thread's name may hold a colon too, as in "tmux: server", so the word after a number is preferred.
  local at, event, after = start:match "[%d%]] +()(%a[^ ]*):()%f[ %z]"
  if not at then
    at, event, after = start:match "^.*%f[^ %z]()(%a[^ ]*):() *$"
  end
  if not at then
    return nil
  end
  local before, period = take_last(without_last_spaces(start:sub(1, at - 1)), "^%d+$", PERIOD_WIDTH)
  local found = read_thread(before)
  found.period, found.event = tonumber(period), event
  found.rest = line:sub(after)
  return found
end

---@param line string
---@param timed? boolean  whether the file's samples have times; either will do if nil
---@return bs.PerfLine?  nil unless the line opens a sample
function perf_script_lines.sample(line, timed)
  if timed then
    return read_timed(line)
  elseif timed == false then
    return read_untimed(line)
  end
  return read_timed(line) or read_untimed(line)
end

---@param rest string  of a sample's line
---@return string?  the frame at its end, where there is no call chain
function perf_script_lines.own_frame(rest)
  local found, previous_end = nil, 1
  for start, word, stop in rest:gmatch "()([^ ]+)()" do
    -- With -F +addr, a data address comes first.
    if stop - previous_end > ADDRESS_WIDTH and #word <= ADDRESS_WIDTH and word:find "^%x+$" then
      found = start
    end
    previous_end = stop
  end
  return found and rest:sub(found --[[@as integer]])
end

---A symbol that perf.data itself carries, as a BPF program's, is its own file.
---@param text string
---@return integer?  where the bracket opens in "NAME (NAME)"
local function repeated_name(text)
  local length = math.floor((#text - #" ()") / 2)
  return text:sub(length + 1) == (" (%s)"):format(text:sub(1, length)) and length + 2 or nil
end

---@param text string  "SYMBOL+OFFSET (FILE)", of which any part may be missing
---@return string symbol
---@return string? file
local function split_symbol(text)
  local symbol, file = text, nil
  if text:sub(-1) == ")" then
    -- Symbols hold brackets too, as in "run (app.py:4)" and "f(void (*)(int))".
    local opening = text:match "%+0x%x+ ()%("
      or text:match "%f[^ %z]()%([/[]"
      or text:match "%f[^ %z]()%(inlined%)$"
    opening = opening or text:match "^%[unknown%] ()%(" or repeated_name(text)
    if opening then
      symbol, file = text:sub(1, math.max(opening - 2, 0)), text:sub(opening + 1, -2)
    end
  end
  return symbol:match "^(.*)%+0x%x+$" or symbol, file
end

---@param line string
---@return bs.Frame?  nil unless the line is one of a call chain
function perf_script_lines.frame(line)
  local address, text = line:match "^%s*(%x+)%f[ %z] ?(.*)$"
  if not address then
    return nil
  end
  local name, file = split_symbol(without_last_spaces(text))
  local mapping
  if file and file:find "^[/[]" and file ~= "[unknown]" then
    mapping = { path = file }
  end
  if name == "" then
    name = "0x" .. address
  elseif name == "[unknown]" and mapping then
    -- The address may be an offset into the file or not, as perf's version has it, so only the file is kept.
    name = mapping.path:match "^%[.*%]$" or ("[%s]"):format(mapping.path:match "^.*/(.*)$" or mapping.path)
  end
  local kind = sample_table.guess_kind(name, address, mapping and mapping.path)
  return { name = name, kind = kind, mapping = mapping, program = name:match "^bpf_prog_%x+_(.+)" }
end

return perf_script_lines
