-- FILE.partial: what a session has recorded so far, for the case that the script never gets to save it.

local bs = require "bpfscript"
local new_file = require "bpfscript.tools.record.new_file"
local progress = require "bpfscript.tools.record.progress"

local partial = {}

-- The other half of the 10 s that the file may be behind is for writing it.
local DEFAULT_PERIOD = 5
-- Appending repeats stacks, so the file is written anew when it has outgrown its first part by this much.
local GROWTH_FACTOR, GROWTH_BYTES = 3, 256 * 1024
-- Where that did not even halve it, as with a compiler's stacks, it is not worth doing so soon again.
local PATIENT_GROWTH_FACTOR = 10

---@class bs.PartialFile
---@field path? string  once it exists
---@field package target string  FILE
---@field package session bs.Session
---@field package period bs.Duration
---@field package timer? bs.Timer
---@field package output? bs.Output
---@field package appender? bs.Appender
---@field package pieces? string[]  what the appender is writing
---@field package inode? integer  which no other file can have while `output` is open
---@field package begun number  when it was last written anew
---@field package size integer
---@field package first_size integer  of its first part, or of the one that found no room
---@field package repeats_little? boolean  writing it anew last saved less than half
---@field package is_behind? boolean  a write failed, so it lacks something that `take` will not give again
local Partial = {}
Partial.__index = Partial

---@param target string
---@param number integer
---@return string
local function numbered(target, number)
  return number == 1 and target .. ".partial" or ("%s.%d.partial"):format(target, number)
end

---@param target string
---@return string[] paths  of the partial files that exist, by their numbers
function partial.list(target)
  local folder, name = bs.check.type(target, "string", "bs.record.partials"):match "^(.-)([^/]*)$"
  ---@type integer[]
  local numbers = bs.lists.map(bs.files.list(folder .. ".") or {}, function(entry)
    local number = tonumber(entry:sub(#name + 1):match "^%.(%d%d?%d?%d?)%.partial$") or 1
    return entry == numbered(name, number) and number or nil
  end)
  table.sort(numbers)
  return bs.lists.map(numbers, function(number)
    return numbered(target, number)
  end)
end

---The user may have moved the file away, and another recording may have its name by now.
---@param self bs.PartialFile
---@return boolean
local function is_in_place(self)
  local status = self.path and bs.files.status(self.path)
  return status ~= nil and status.inode == self.inode
end

---@param self bs.PartialFile
local function close_output(self)
  if self.output then
    self.output:discard()
    self.output = nil
  end
end

---@param self bs.PartialFile
local function close_appender(self)
  if self.appender then
    self.appender:close()
    self.appender = nil
  end
end

---A part is written in one piece, once it is known to fit.
---@param self bs.PartialFile
---@param profile bs.Profile
---@return string bytes
local function encode(self, profile)
  local sink = {}
  function sink.write(_, bytes)
    table.insert(self.pieces, bytes)
  end
  self.appender = self.appender or bs.appender(sink)
  self.pieces = {}
  self.appender:append(profile)
  local bytes = table.concat(self.pieces)
  self.pieces = nil
  return bytes
end

---@param self bs.PartialFile
local function write_anew(self)
  close_appender(self)
  local bytes = encode(self, self.session:take { keep = true, whole = true })
  self.first_size = #bytes
  self.repeats_little = self.size > 0 and #bytes > self.size / 2
  local output
  if is_in_place(self) then
    output = new_file.begin(self.path, bytes, true)
  else
    self.path, output = new_file.begin_numbered(function(number)
      return numbered(self.target, number)
    end, bytes)
  end
  close_output(self)
  self.output, self.size, self.begun = output, #bytes, bs.now()
  self.inode = (bs.files.status(self.path) or {}).inode
end

---@param self bs.PartialFile
---@return boolean
local function can_append(self)
  local factor = self.repeats_little and PATIENT_GROWTH_FACTOR or GROWTH_FACTOR
  local has_outgrown = self.size > factor * self.first_size + GROWTH_BYTES
  local reaches_too_far = bs.now() - self.begun >= (self.session.last or math.huge)
  return self.output ~= nil and is_in_place(self) and not (self.is_behind or has_outgrown or reaches_too_far)
end

---@param self bs.PartialFile
local function update(self)
  if can_append(self) then
    local bytes = encode(self, self.session:take { keep = true })
    new_file.append(self.output, self.path, bytes)
    self.size = self.size + #bytes
  elseif not self.is_behind then
    write_anew(self)
  elseif new_file.room(self.target) > self.first_size then
    write_anew(self)
    self.is_behind = false
    progress.note(("%s is up to date again"):format(self.path))
  end
end

---@param self bs.PartialFile
local function start_timer(self)
  self.timer = bs.timer(self.period, function()
    if self.session.state ~= "running" then
      return
    end
    local _, failure = bs.errors.try(update, self)
    if failure and not self.is_behind then
      self.is_behind = true
      progress.note(failure.message .. "; recording goes on, but a kill would lose what comes from now on")
    end
  end)
end

---Stops writing, and says where the file is if there is one.
function Partial:close()
  if is_in_place(self) then
    progress.note(("%s holds what was recorded up to its last update"):format(self.path))
  end
  self.timer:close()
  close_output(self)
  close_appender(self)
  self.path, self.size, self.first_size = nil, 0, 0
end

---Deletes the file, since what it holds is safe elsewhere.
function Partial:remove()
  if is_in_place(self) then
    os.remove(self.path)
  end
  self:close()
end

---The same, for a session that goes on.
function Partial:restart()
  self:remove()
  start_timer(self)
end

---Writes nothing in the first seconds, so a short recording does not pay for it.
---@param session bs.Session
---@param target string
---@param period? bs.Duration
---@return bs.PartialFile
function partial.open(session, target, period)
  if not bs.check.type(session, "table", "protect").take then
    bs.errors.misuse "protect: expected a session"
  end
  local earlier = partial.list(target)
  if earlier[1] then
    progress.note(("%s is from another recording, and stays as it is"):format(bs.lists.some_of(earlier)))
  end
  local self = setmetatable({
    session = session,
    target = target,
    period = period or DEFAULT_PERIOD,
    size = 0,
    first_size = 0,
    begun = 0,
  }, Partial)
  start_timer(self)
  return self
end

return partial
