-- What each thread of a profile did with its time, arranged for going from a wait to its holder.

local keys = require "bpfscript.profile.keys"
local lists = require "bpfscript.util.lists"
local model = require "bpfscript.profile.model"
local process_records = require "bpfscript.profile.process_records"
local rows = require "bpfscript.profile.rows"
local tables = require "bpfscript.profile.tables"
local wait_roles = require "bpfscript.profile.why.wait_roles"

local thread_times = {}

local MOST_LIKELY_HOLDERS = 200

---All the time that one thread spent in one activity for one cause, inside or outside lock functions.
---@class bs.ThreadPart
---@field thread bs.TimedThread
---@field comm? string
---@field activity bs.Activity
---@field cause? string
---@field holder? bs.CauseHolder
---@field role bs.WaitRole
---@field total number
---@field count number
---@field waits bs.Wait[]  the long ones, by time

---@class bs.TimedThread
---@field profile bs.Profile
---@field pid integer
---@field tid integer
---@field host? string
---@field total number
---@field parts bs.ThreadPart[]
---@field last_wait? { time: number, total: number, stack: bs.Frame[], unfinished: boolean? }  of the long ones
---@field last_part? bs.ThreadPart  which has that wait

---@class bs.ThreadTimes
---@field threads bs.TimedThread[]
---@field package by_tid table<any, bs.TimedThread>
---@field package by_pid table<any, bs.TimedThread[]>
---@field package children table<any, integer[]>  pids, by their parent
---@field package child_threads table<any, bs.TimedThread[]>  likewise; filled on first use
---@field package busiest table<bs.TimedThread[], bs.TimedThread[]>
---@field package parts table<bs.Profile, table<string, bs.ThreadPart>>
local Times = {}
Times.__index = Times

---@param sample bs.Sample
---@param is_locking boolean
---@return string
local function part_key(sample, is_locking)
  local activity = model.ACTIVITY[sample.state]
  return ("%s\0%s\0%s\0%s\0%s\0%s"):format(
    is_locking,
    sample.host,
    sample.tid,
    activity,
    sample.comm,
    sample.cause
  )
end

---@param profile bs.Profile
---@param sample bs.Sample
---@param is_locking? boolean  for labels, which have no stack to tell that by
---@return bs.ThreadPart?  that has its time
function Times:part_of(profile, sample, is_locking)
  return self.parts[profile][part_key(sample, is_locking or wait_roles.is_locking(sample))]
end

---@param part bs.ThreadPart
---@return bs.TimedThread[]  its holder, or all threads of a process; none if the holder was not recorded
function Times:holders_of(part)
  local holder, host = part.holder or {}, part.thread.host
  if holder.tid then
    return { self.by_tid[keys.identity(holder.tid, host)] }
  elseif part.cause == "child" then
    return self:children_of(part.thread)
  end
  return holder.pid and self:threads_of(holder.pid, host) or {}
end

---@param threads bs.TimedThread[]
---@return bs.TimedThread[]  those with most work, and then those that wake up most often
local function busiest_of(threads)
  local busy, counts = {}, {}
  for _, thread in ipairs(threads) do
    busy[thread], counts[thread] = 0, 0
    for _, part in ipairs(thread.parts) do
      busy[thread] = busy[thread] + (wait_roles.BUSY[part.role] and part.total or 0)
      counts[thread] = counts[thread] + part.count
    end
  end
  return rows.first(threads, MOST_LIKELY_HOLDERS, function(a, b)
    return busy[a] > busy[b] or (busy[a] == busy[b] and counts[a] > counts[b])
  end)
end

---Hundreds of waits may lead to one process of thousands of threads.
---@param part bs.ThreadPart
---@return bs.TimedThread[]  what holders_of gives, or the busiest of those
function Times:likely_holders_of(part)
  local all = self:holders_of(part)
  return #all > MOST_LIKELY_HOLDERS and self.busiest[all] or all
end

---@param pid integer
---@param host string?
---@return bs.TimedThread[]  none if only some were recorded, as far as that shows
function Times:threads_of(pid, host)
  local identity = keys.identity(pid, host)
  return self.by_tid[identity] and self.by_pid[identity] or {}
end

---@param parent bs.TimedThread
---@return bs.TimedThread[]  of the children of its process, all of whose threads get the same list
function Times:children_of(parent)
  local identity = keys.identity(parent.pid, parent.host)
  if not self.child_threads[identity] then
    self.child_threads[identity] = {}
    for _, pid in ipairs(lists.unique(self.children[identity] or {})) do
      lists.extend(self.child_threads[identity], self:threads_of(pid, parent.host))
    end
  end
  return self.child_threads[identity]
end

---@param self bs.ThreadTimes
---@param profile bs.Profile
---@param sample bs.Sample
---@return bs.TimedThread
local function find_thread(self, profile, sample)
  local identity = keys.identity(sample.tid, sample.host)
  if not self.by_tid[identity] then
    local pid = sample.pid or sample.tid
    local thread =
      { profile = profile, pid = pid, tid = sample.tid, host = sample.host, total = 0, parts = {} }
    local process = keys.identity(pid, sample.host)
    self.by_tid[identity], self.by_pid[process] = thread, self.by_pid[process] or {}
    table.insert(self.by_pid[process], thread)
    table.insert(self.threads, thread)
  end
  return self.by_tid[identity]
end

---@param self bs.ThreadTimes
---@param profile bs.Profile
---@param sum core.LabelSums
---@param is_locking boolean
---@return bs.ThreadPart?  unless its thread is unknown, or is taken from another profile
local function find_part(self, profile, sum, is_locking)
  local thread = sum.tid and sum.state and sum.total > 0 and find_thread(self, profile, sum)
  local parts, key = self.parts[profile], part_key(sum, is_locking)
  if thread and thread.profile == profile and not parts[key] then
    parts[key] = {
      thread = thread,
      comm = sum.comm,
      activity = model.ACTIVITY[sum.state],
      cause = sum.cause,
      holder = sum.holder,
      role = wait_roles.of(sum, is_locking),
      total = 0,
      count = 0,
      waits = {},
    }
    table.insert(thread.parts, parts[key])
  end
  return parts[key]
end

---@param part bs.ThreadPart?
---@param sum core.LabelSums
---@param sign 1|-1
local function charge(part, sum, sign)
  if part then
    part.total, part.count = part.total + sign * sum.total, part.count + sign * sum.count
    part.thread.total = part.thread.total + sign * sum.total
  end
end

-- The longest pause between two polls, as a share of the first one.
local POLLING_PAUSE = 0.25

---HotSpot 17 and 21 wake a thread every second to try a monitor again. Those waits count as one.
---@param part bs.ThreadPart
---@param wait bs.Wait  the latest of its waits
local function note_last_wait(part, wait)
  local thread, before = part.thread, part.waits[#part.waits - 1]
  local polls = thread.last_part == part
    and (part.cause or ""):find "^monitor .*, held by "
    and (wait.time - before.time) * 1e9 < (1 + POLLING_PAUSE) * before.total
  local start = polls and thread.last_wait.time or wait.time
  thread.last_wait = {
    time = start,
    total = (wait.time - start) * 1e9 + wait.total,
    stack = wait.stack,
    unfinished = wait.unfinished,
  }
  thread.last_part = part
end

---@param self bs.ThreadTimes
---@param profile bs.Profile
local function add_profile(self, profile)
  self.parts[profile] = {}
  for _, sum in ipairs(tables.by_labels(profile)) do
    charge(find_part(self, profile, sum, false), sum, 1)
  end
  for _, sum in ipairs(wait_roles.locking(profile)) do
    charge(find_part(self, profile, sum, false), sum, -1)
    charge(find_part(self, profile, sum, true), sum, 1)
  end
  for wait in profile:waits() do
    local part = self:part_of(profile, wait)
    if part then
      table.insert(part.waits, wait)
    end
    -- A hung thread that is killed waits for a CPU once more.
    if part and part.activity == "blocked" then
      note_last_wait(part, wait)
    end
  end
  for _, process in ipairs(process_records.of(profile)) do
    local parent = keys.identity(process.parent or 0, process.host)
    self.children[parent] = self.children[parent] or {}
    table.insert(self.children[parent], process.pid)
  end
end

---@param profiles bs.Profile[]  a thread that is in several is taken from the first
---@return bs.ThreadTimes
function thread_times.new(profiles)
  local self = setmetatable({ threads = {}, by_tid = {}, by_pid = {}, children = {}, parts = {} }, Times)
  self.child_threads, self.busiest = {}, model.memo(busiest_of)
  for _, profile in ipairs(lists.unique(profiles)) do
    add_profile(self, profile)
  end
  for _, thread in ipairs(self.threads) do
    thread.parts = lists.filter(thread.parts, function(part)
      return part.total > 0
    end)
  end
  return self
end

return thread_times
