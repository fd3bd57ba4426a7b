-- Reads the text of `perf script`, in which a sample weighs its period. Errors are worded to follow the file's name.

local errors = require "bpfscript.util.errors"
local folded = require "bpfscript.formats.folded"
local model = require "bpfscript.profile.model"
local perf_script_events = require "bpfscript.formats.perf_script_events"
local perf_script_lines = require "bpfscript.formats.perf_script_lines"
local text = require "bpfscript.util.text"
local text_lines = require "bpfscript.formats.text_lines"

local perf_script = {}

---These make perf print all that is read. Once -F is given, a tracepoint has a call chain only if `ip` is named.
perf_script.FLAGS =
  "--header --show-lost-events --show-task-events --max-stack 4000 -F +pid,+period,+ip,+sym,+dso"

local ADVICE = "run perf script " .. perf_script.FLAGS
local HEADER_START, HEADER_END = "^# captured on *: ", "# ========"
local TAB = 9

---Leaves out comments and perf's header, in which a command may take several lines.
---@param input core.Input
---@param about? bs.ProfileAbout  gains the header's host
---@return fun(): integer?, string
local function body_lines(input, about)
  local next_line, in_header = text_lines.of(input), false
  return function()
    for number, line in next_line do
      if line == HEADER_END or line:find(HEADER_START) then
        in_header = line ~= HEADER_END
      elseif in_header and about then
        about.host = about.host or line:match "^# hostname : (.+)"
      elseif not in_header and not (line:find "^#" and not perf_script_lines.sample(line, true)) then
        return number, line
      end
    end
    return nil, ""
  end
end

---A line of perf's may end in a number, as one of folded stacks does.
---@param line string  the first
---@param following string
---@return any  true or a value that counts as true
local function opens_samples(line, following)
  local sample = perf_script_lines.sample(line) or {}
  local has_chain = following:find "^\t *%x+%f[ %z]" and not folded.split(following)
  local is_like_perf = has_chain or sample.timed or sample.period
  if folded.split(line) then
    return is_like_perf and not line:find(";", 1, true)
  end
  return is_like_perf or sample.tid or perf_script_lines.own_frame(" " .. line:gsub("^\t", ""))
end

---@param input core.Input
---@return any  true or a value that counts as true
function perf_script.is(input)
  local next_line = body_lines(input)
  for _, line in next_line do
    if line:find "%S" then
      return opens_samples(line, select(2, next_line()))
    end
  end
  input:rewind()
  return input:read(#HEADER_END + 20):find "^# ========\r?\n# captured on" ~= nil
end

---@param number integer
---@param line string
---@param is_first boolean
local function complain(number, line, is_first)
  if is_first then
    errors.raise("bad_data", "is the text of perf script, but its samples have no time and no event", ADVICE)
  end
  local start = line:sub(1, 60) .. (#line > 60 and "..." or "")
  local message = "has a line that is neither one of perf's samples nor a frame: line %d, '%s'"
  errors.raise("bad_data", message:format(number, text.printable(start)), ADVICE)
end

---@class bs.PerfText
---@field events table<string, bs.PerfEventSamples>  by name
---@field lost number
---@field comms table<integer, string>  the last name that each thread was seen with
---@field input core.Input
---@field unnamed_scale number  of the periods of samples that name no event
---@field frames table<string, bs.Frame|false>  by their lines
---@field open? bs.PerfLine  the sample whose frames are being read
---@field chain string[]  the lines of those frames, leaf first; a source line is joined to its frame's
---@field source? string  the source line of a sample that has no call chain

---@param key string  a frame's line, and after a line break its source line
---@return bs.Frame|false
local function frame_of(key)
  local frame = perf_script_lines.frame(key:match "^[^\n]*")
  local file, line = key:match "\n +([^ ].*):(%d+)"
  if frame and file and file ~= "??" and #line < 10 then
    frame.file, frame.line = file, tonumber(line)
  end
  return frame or false
end

---perf prints ":TID" for a thread that has ended, as all have by the time of its off-CPU samples.
---@param self bs.PerfText
---@param line bs.PerfLine
---@return string? comm
local function name_thread(self, line)
  if not line.tid then
    return line.comm
  elseif line.comm ~= ":" .. line.tid then
    self.comms[line.tid] = line.comm
  end
  return self.comms[line.tid] or line.comm
end

---@param self bs.PerfText
---@param line string  of a record that is no sample, such as PERF_RECORD_EXIT
local function read_record(self, line)
  local start = perf_script_lines.sample(line, true)
  if start then
    name_thread(self, start)
  end
  self.lost = self.lost + (tonumber(line:match "PERF_RECORD_LOST lost (%d+)" or "") or 0)
end

---@param self bs.PerfText
local function close_sample(self)
  local line, chain = self.open, self.chain
  if not line then
    return
  end
  local event = self.events[line.event or ""]
  local own = not chain[1] and perf_script_lines.own_frame(line.rest)
  -- A tracepoint's own text may hold a long number, but no file in brackets after it.
  if own and (own:sub(-1) == ")" or not event.is_tracepoint) then
    chain[1] = self.source and own .. "\n" .. self.source or own
  end
  local stack = {}
  for depth = #chain, 1, -1 do
    local frame = self.frames[chain[depth]]
    if frame then
      stack[#stack + 1] = frame
    end
  end
  event.lacks_periods = event.lacks_periods or not line.period
  event.sums:add {
    stack = stack,
    total = line.period and line.period * (line.event and 1 or self.unnamed_scale) or 1,
    comm = name_thread(self, line),
    pid = line.pid,
    tid = line.tid,
    state = event.state,
    estimated = line.event and not event.is_time and (line.period or 1) > 1,
  }
  self.input:check_limits(event.sums.samples)
  self.open, self.source = nil, nil
  self.chain = {}
end

---@param self bs.PerfText
---@param line string  one that opens no sample
---@return boolean understood
local function continue_sample(self, line)
  local chain = self.chain
  if not self.open then
    return false
  elseif line:find "^  [^ ]" then
    if chain[1] then
      chain[#chain] = chain[#chain]:match "^[^\n]*" .. "\n" .. line
    else
      self.source = line
    end
    return true
  elseif line:find "^%s" and self.frames[line] then
    chain[#chain + 1] = line
    return true
  end
  return false
end

---@param input core.Input
---@param options bs.LoadOptions
---@return bs.Profile
function perf_script.read(input, options)
  local about = { method = "perf", lost = {}, notes = {} }
  local self = {
    events = perf_script_events.table(),
    lost = 0,
    comms = {},
    input = input,
    unnamed_scale = model.NANOSECONDS_IN[options.unit] or 1,
    frames = model.memo(frame_of),
    chain = {},
  }
  local timed
  for number, line in body_lines(input, about) do
    local is_indented = line:byte() == TAB
    local record = not is_indented and line:find("PERF_RECORD_", 1, true)
    local sample = not is_indented and not record and perf_script_lines.sample(line, timed)
    if sample or record or not line:find "%S" then
      close_sample(self)
      self.open = sample or nil
      if sample then
        timed = sample.timed or false
      elseif record then
        read_record(self, line)
      end
    elseif not continue_sample(self, line) then
      complain(number, line, timed == nil)
    end
  end
  close_sample(self)
  if self.lost > 0 then
    about.lost.samples = self.lost
    about.notes[1] = ("perf lost %s, which the totals lack"):format(text.plural(self.lost, "record"))
    about.warnings = { about.notes[1] }
  end
  return perf_script_events.profile(self.events, options, about)
end

return perf_script
