-- Makes a Profile from samples, adding up those that differ in nothing but their figures.
--
--   local b = builder.new()
--   local main = { name = "main", kind = "user" }
--   b:add { stack = { main }, total = 2e9, comm = "app", pid = 7, tid = 7, state = "sleeping" }
--   local profile = b:finish { method = "sample", host = builder.host(), window = { start = t, length = 2e9 } }

local files = require "bpfscript.core.files"
local lists = require "bpfscript.util.lists"
local sample_table = require "bpfscript.core.sample_table"

local builder = {}

---@class bs.ProfileBuilder
---@field samples core.SampleTable
---@field package frame_ids table<bs.Frame, integer>
---@field package waits bs.Wait[]
local Builder = {}
Builder.__index = Builder

---The caller keeps `sample` and its stack, and may use them again. A frame must not change once it was added.
---@param sample bs.Sample
function Builder:add(sample)
  self.samples:add(sample, self.frame_ids)
end

---Keeps a long wait singly. That adds nothing to any total: give its time to `add` as well.
---@param wait bs.Wait
function Builder:add_wait(wait)
  local own = lists.copy(wait)
  own.count, own.longest, own.estimated = nil, nil, nil
  own.unfinished = own.unfinished or nil
  self.waits[#self.waits + 1] = own
end

---Nothing can be added afterwards.
---@param about? bs.ProfileAbout
---@return bs.Profile
function Builder:finish(about)
  return require("bpfscript.profile").from_tables(about or {}, { self.samples:finish() }, self.waits)
end

---@return bs.ProfileBuilder
function builder.new()
  local frame_ids = setmetatable({}, { __mode = "k" })
  return setmetatable({ samples = sample_table.new(), frame_ids = frame_ids, waits = {} }, Builder)
end

---@return string?  this machine's name, for a profile's `host`
function builder.host()
  return (files.read("/proc/sys/kernel/hostname", 4096) or ""):match "[^\n]+"
end

return builder
