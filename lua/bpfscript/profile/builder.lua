-- Makes a Profile from samples, adding up those that differ in nothing but their figures.
--
--   local b = builder.new()
--   local main = b:frame { name = "main", kind = "user" }
--   b:add { stack = { main }, total = 2e9, comm = "app", pid = 7, tid = 7, state = "sleeping" }
--   local profile = b:finish { method = "sample", host = builder.host(), window = { start = t, length = 2e9 } }

local buffer = require "string.buffer"
local files = require "bpfscript.core.files"
local lists = require "bpfscript.util.lists"
local new_table = require "table.new"

local builder = {}

---@class bs.ProfileBuilder
---@field package frames table<string, bs.Frame>  by their tokens
---@field package tokens table<bs.Frame, string>  short names of the frames seen, of which keys are made
---@field package by_content table<string, string>
---@field package mappings table<string, bs.Mapping>
---@field package frame_count integer
---@field package samples bs.Sample[]
---@field package positions table<string, integer>  in `samples`
---@field package shared integer  this many of `samples` may belong to a finished profile
---@field package copied table<integer, boolean>  those of them that no longer do
---@field package waits bs.Wait[]
local Builder = {}
Builder.__index = Builder

local FRAME_FIELDS = { "name", "kind", "address", "file", "line", "source", "program", "program_id" }
local MAPPING_FIELDS = { "path", "build_id", "start", "limit", "offset" }

local key, frame_key = buffer.new(), buffer.new()

---Adds a value in a form that no other run of values joins into.
---@param target string.buffer
---@param value string|number|nil
local function put_field(target, value)
  if type(value) == "string" then
    target:put(#value, ":", value)
  else
    target:put(value or "", ",")
  end
end

---@param record table
---@param fields string[]
---@return string
local function content(record, fields)
  frame_key:reset()
  for index = 1, #fields do
    put_field(frame_key, record[fields[index]])
  end
  return frame_key:tostring()
end

---@param self bs.ProfileBuilder
---@param frame bs.Frame
---@return string token
local function intern(self, frame)
  local place = frame.mapping and content(frame.mapping, MAPPING_FIELDS) or ""
  local identity = content(frame, FRAME_FIELDS) .. place
  local token = self.by_content[identity]
  if not token then
    local own = lists.copy(frame)
    if frame.mapping then
      self.mappings[place] = self.mappings[place] or lists.copy(frame.mapping)
      own.mapping = self.mappings[place]
    end
    self.frame_count = self.frame_count + 1
    token = ("%x;"):format(self.frame_count)
    self.by_content[identity] = token
    self.frames[token] = own
    self.tokens[own] = token
  end
  self.tokens[frame] = token
  return token
end

---Optional: `add` takes any frames. It is quickest with tables that it has seen, which must not have changed.
---@param frame bs.Frame
---@return bs.Frame  the one table for frames that are equal to it
function Builder:frame(frame)
  return self.frames[self.tokens[frame] or intern(self, frame)]
end

---@param self bs.ProfileBuilder
---@param thread bs.Sample|bs.Waker
local function put_thread(self, thread)
  local stack, tokens = thread.stack, self.tokens
  put_field(key, thread.tid)
  put_field(key, thread.pid)
  put_field(key, thread.comm)
  for depth = 1, #stack do
    key:put(tokens[stack[depth]] or intern(self, stack[depth]))
  end
  key:put "|"
end

---@param self bs.ProfileBuilder
---@param thread bs.Sample|bs.Waker
---@return table
local function own_copy(self, thread)
  local copy, stack = new_table(0, 8), new_table(#thread.stack, 0)
  for name, value in pairs(thread) do
    copy[name] = value
  end
  for depth = 1, #thread.stack do
    stack[depth] = self:frame(thread.stack[depth])
  end
  copy.stack = stack
  if thread.waker then
    copy.waker = own_copy(self, thread.waker)
  end
  return copy
end

---The caller keeps `sample` and its stack, and may use them again.
---@param sample bs.Sample
function Builder:add(sample)
  put_field(key:reset(), sample.state)
  put_field(key, sample.cgroup)
  put_field(key, sample.host)
  put_thread(self, sample)
  if sample.waker then
    put_thread(self, sample.waker)
  end
  local identity = key:tostring()
  local position = self.positions[identity]
  if not position then
    local own = own_copy(self, sample)
    own.count = own.count or 1
    if own.estimated == false then
      own.estimated = nil
    end
    position = #self.samples + 1
    self.samples[position] = own
    self.positions[identity] = position
    return
  end
  if position <= self.shared and not self.copied[position] then
    self.samples[position] = lists.copy(self.samples[position])
    self.copied[position] = true
  end
  local sum = self.samples[position]
  sum.total, sum.count = sum.total + sample.total, sum.count + (sample.count or 1)
  if sample.estimated then
    sum.estimated = true
  end
  if sample.longest then
    sum.longest = math.max(sum.longest or 0, sample.longest)
  end
end

---Keeps a long wait singly. That adds nothing to any total: give its time to `add` as well.
---@param wait bs.Wait
function Builder:add_wait(wait)
  local own = own_copy(self, wait)
  own.count, own.longest, own.estimated = nil, nil, nil
  own.unfinished = own.unfinished or nil
  self.waits[#self.waits + 1] = own
end

---May be repeated: what is added later changes no profile that was made before.
---@param about? bs.ProfileAbout
---@return bs.Profile
function Builder:finish(about)
  self.shared = #self.samples
  self.copied = {}
  local samples, waits = lists.extend({}, self.samples), lists.extend({}, self.waits)
  return require("bpfscript.profile").new(about or {}, samples, waits)
end

---@return bs.ProfileBuilder
function builder.new()
  return setmetatable({
    frames = {},
    tokens = setmetatable({}, { __mode = "k" }),
    by_content = {},
    mappings = {},
    frame_count = 0,
    samples = {},
    positions = {},
    shared = 0,
    copied = {},
    waits = {},
  }, Builder)
end

---@return string?  this machine's name, for a profile's `host`
function builder.host()
  return (files.read("/proc/sys/kernel/hostname", 4096) or ""):match "[^\n]+"
end

return builder
