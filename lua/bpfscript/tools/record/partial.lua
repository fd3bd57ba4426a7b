-- FILE.partial: what a session has recorded so far, for the case that the script never gets to save it.

local bs = require "bpfscript"
local content = require "bpfscript.tools.record.content"
local new_file = require "bpfscript.tools.record.new_file"
local part_notes = require "bpfscript.tools.record.part_notes"
local progress = require "bpfscript.tools.record.progress"

local partial = {}

-- The other half of the 10 s that the file may be behind is for writing it.
local DEFAULT_PERIOD = 5
-- Appending repeats stacks. Once the file is this much larger than it need be, it may be written anew.
local GROWTH_FACTOR, GROWTH_BYTES = 3, 256 * 1024
-- The file falls behind while that happens. This much takes two or three seconds.
local MOST_QUICK_BYTES = 16 * 2 ^ 20
-- From this size on, it is better to fall behind once than to grow without end.
local HUGE_BYTES = 2 ^ 30
-- A try that finds no room is not repeated for a few bytes more.
local RETRY_FACTOR = 1.25

---@class bs.PartialFile
---@field path? string  once it exists
---@field package target string  FILE
---@field package session bs.Session
---@field package period bs.Duration
---@field package timer? bs.Timer
---@field package output? bs.Output
---@field package appender? bs.Appender
---@field package put? bs.PutBytes  takes the part that the appender is encoding
---@field package inode? integer  which no other file can have while `output` is open
---@field bytes integer  of all parts
---@field package samples integer  in all parts, by `profile:size`
---@field package first_bytes integer  of the first part, or as much of it as found room
---@field package review_bytes number  beyond this size, it is time to see whether writing anew pays
---@field package review_time number  and so it is from then on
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

---@param self bs.PartialFile
---@param part bs.Profile
---@param put bs.PutBytes
local function encode(self, part, put)
  self.put = put
  self.appender = self.appender
    or bs.appender(content.sink(function(bytes)
      self.bytes = self.bytes + #bytes
      self.put(bytes)
    end))
  self.samples = self.samples + part:size()
  self.appender:append(part_notes.without_amounts(part))
end

---@param self bs.PartialFile
---@param bytes number
local function plan_review(self, bytes)
  self.review_bytes = bytes + GROWTH_BYTES
  self.review_time = bs.now() + (self.session.last or math.huge)
end

---@param self bs.PartialFile
local function write_anew(self)
  local whole, replaces = self.session:take { keep = true, whole = true }, is_in_place(self)
  -- A flight recorder that waited for a busy disk would forget what a signal asks it to save.
  local first_part = { needs_sync = replaces and not self.session.last }
  function first_part.write(put)
    close_appender(self)
    self.bytes, self.samples = 0, 0
    encode(self, whole, function(bytes)
      self.first_bytes = self.bytes
      put(bytes)
    end)
  end
  local output
  if replaces then
    output = new_file.begin(self.path, first_part, true)
  else
    self.path, output = new_file.begin_numbered(function(number)
      return numbered(self.target, number)
    end, first_part)
  end
  close_output(self)
  self.output, self.inode = output, (bs.files.status(self.path) or {}).inode
  plan_review(self, GROWTH_FACTOR * self.bytes)
end

---It does not wait for the disk, which the processes that are measured may keep busy.
---@param self bs.PartialFile
local function append(self)
  local output, part = assert(self.output), self.session:take { keep = true }
  new_file.append(output, self.path, function(put)
    encode(self, part, put)
  end)
  output:start_sync()
end

---Estimates the size of a new file from the number of its samples, which is far cheaper than encoding them.
---@param self bs.PartialFile
---@return boolean pays  to write the file anew now
local function review(self)
  local reaches_too_far = bs.now() >= self.review_time
  if self.bytes <= self.review_bytes and not reaches_too_far then
    return false
  end
  local needed = self.bytes * self.session:read():size() / math.max(self.samples, 1)
  local is_affordable = needed <= MOST_QUICK_BYTES or self.bytes > HUGE_BYTES
  plan_review(self, math.max(GROWTH_FACTOR * needed, is_affordable and self.bytes or HUGE_BYTES))
  return is_affordable and (reaches_too_far or needed <= self.bytes / 2) and needed < self.output:room()
end

---@param self bs.PartialFile
local function update(self)
  if self.is_behind then
    if new_file.room(self.target) > RETRY_FACTOR * self.first_bytes then
      write_anew(self)
      self.is_behind = false
      progress.note(("%s is up to date again"):format(self.path))
    end
  elseif not is_in_place(self) or review(self) then
    write_anew(self)
  else
    append(self)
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
  self.path, self.first_bytes = nil, 0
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
    first_bytes = 0,
  }, Partial)
  start_timer(self)
  return self
end

return partial
