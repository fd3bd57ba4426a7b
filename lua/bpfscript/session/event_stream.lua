-- Hands out the records of a ring buffer or perf buffer one at a time, for `session:events`.

local lists = require "bpfscript.util.lists"
local wait = require "bpfscript.system.wait"

local event_stream = {}

-- A program may send without waking the reader, and a perf buffer wakes it only as it fills.
local LOOK_SECONDS = 0.05
-- While events keep coming, the session's end, Ctrl-C and timers are looked for this often.
local SERVICE_SECONDS = 0.005
-- Reading the clock costs as much as an event, so a quick loop does it only once in so many.
local MOST_STRIDE = 64
-- A record that a program has reserved and not yet submitted holds up those behind it.
local SUBMIT_SECONDS = 1

---Makes an event of the `size` bytes after `offset`. A record for which it returns nil is passed over.
---@alias bs.EventDecoder fun(bytes: string, offset: integer, size: integer): any

---The place in the batch is kept here, so that one loop goes on where another was left.
---@class bs.EventStream
---@field buffer core.EventBuffer
---@field package bytes string  the batch
---@field package offsets integer[]
---@field package sizes integer[]
---@field package count integer
---@field package position integer  of the last record that was handed out
---@field package earlier integer  the records of all batches before
local Stream = {}
Stream.__index = Stream

---@return integer  how many records have been handed out
function Stream:received()
  return self.earlier + self.position
end

---@return boolean
function Stream:has_unread()
  return self.position < self.count or self.buffer:has_records()
end

---Polls everything else at least once, and returns soon after there is something to read.
---@param deadline number
---@param is_over fun(): boolean
function Stream:wait(deadline, is_over)
  local function done()
    return is_over() or self:has_unread()
  end
  -- A wait that is done at once does not look for Ctrl-C.
  if deadline == 0 or done() then
    wait.block { deadline = 0 }
  else
    deadline = math.min(deadline, wait.now() + LOOK_SECONDS)
    wait.block { deadline = deadline, descriptors = { self.buffer:descriptor() }, done = done }
  end
end

function Stream:close()
  self.earlier, self.position, self.count, self.bytes = self:received(), 0, 0, ""
  self.buffer:close()
end

---@param self bs.EventStream
---@return boolean  there was a record
local function read_batch(self)
  local count, bytes = self.buffer:read(self.offsets, self.sizes)
  self.earlier, self.position, self.count, self.bytes = self:received(), 0, count, bytes
  return count > 0
end

---@param self bs.EventStream
---@param patience number  seconds to wait for a record that is still being written
---@return boolean  there was a record
local function read_up_to_mark(self, patience)
  local deadline = wait.now() + patience
  while not self.buffer:reached_mark() do
    if read_batch(self) then
      return true
    elseif wait.now() >= deadline then
      break
    elseif not self.buffer:reached_mark() then
      wait.block { deadline = wait.now() + 0.001, patient = true }
    end
  end
  return false
end

---Gives events for as long as `go_on` says so, and then those that were sent until then.
---@param session bs.Session
---@param decode bs.EventDecoder
---@param go_on? fun(may_wait: boolean): boolean
---@param at_end fun(session: bs.Session)
---@return fun(): any
function Stream:iterate(session, decode, go_on, at_end)
  local patience = go_on and SUBMIT_SECONDS or 0
  local stride, countdown, looked_at, served_at = 1, 0, 0, 0
  local has_ended = false
  if not go_on then
    self.buffer:mark()
  end

  local function serve(may_wait)
    if go_on and not go_on(may_wait) then
      go_on = nil
      if session.state ~= "closed" then
        self.buffer:mark()
      end
    end
    served_at = wait.now()
  end

  local function serve_if_due()
    local now = wait.now()
    stride = now - looked_at < SERVICE_SECONDS / 4 and math.min(2 * stride, MOST_STRIDE) or 1
    countdown, looked_at = stride, now
    if now - served_at >= SERVICE_SECONDS or session.state ~= "running" then
      serve(false)
    end
  end

  local function refill()
    if go_on then
      countdown = 0
      if not read_batch(self) then
        serve(true)
      end
    elseif not read_up_to_mark(self, patience) then
      has_ended, countdown = true, 0
      at_end(session)
    end
  end

  local function await_record()
    while not has_ended and session.state ~= "closed" do
      if countdown == 0 then
        serve_if_due()
      elseif self.position == self.count then
        refill()
      else
        return true
      end
    end
    return false
  end

  -- The usual way through has no loop, so LuaJIT compiles it into the script's own.
  local function next_event()
    local is_at_hand = countdown > 0 and self.position < self.count and session.state ~= "closed"
    if not (is_at_hand or await_record()) then
      return nil
    end
    local position = self.position + 1
    countdown, self.position = countdown - 1, position
    local event = decode(self.bytes, self.offsets[position], self.sizes[position])
    if event == nil then
      return next_event()
    end
    return event
  end
  return next_event
end

---@param buffer core.EventBuffer  which the stream closes
---@return bs.EventStream
function event_stream.new(buffer)
  local self = { buffer = buffer, bytes = "", offsets = {}, sizes = {}, count = 0, position = 0, earlier = 0 }
  return setmetatable(self, Stream)
end

---Adds to what a session's poll gave, for a host's event loop.
---@param streams table<bs.EventStream, boolean>
---@param descriptors integer[]
---@param due number
---@param polled_at number  when the host last did
---@return integer[] descriptors
---@return number due
function event_stream.watch(streams, descriptors, due, polled_at)
  descriptors, due = lists.copy(descriptors), math.min(due, polled_at + LOOK_SECONDS)
  for stream in pairs(streams) do
    table.insert(descriptors, stream.buffer:descriptor())
    if stream:has_unread() then
      due = 0
    end
  end
  return descriptors, due
end

return event_stream
