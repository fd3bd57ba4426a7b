-- Finds threads that, at the end of a profile, wait for each other in a circle.

local lists = require "bpfscript.util.lists"

local deadlocks = {}

-- A wait counts as hung after this many nanoseconds, or after half of a shorter profile.
local HUNG = 1e9
-- Ctrl-C and timeouts end a command's waits just before its recording. In seconds.
local END_SLACK = 0.25

-- Only the holder can end these waits.
local DEPENDENT = lists.set { "locked", "writing", "reading", "parent" }

---@class bs.Cycle
---@field threads bs.TimedThread[]  each waits for the next, and the last for the first
---@field certain boolean  no thread outside it could end one of the waits

---@param thread bs.TimedThread
---@return boolean
function deadlocks.is_hung(thread)
  local wait, window = thread.last_wait, thread.profile.window
  if not (wait and window and window.start) or wait.total < math.min(HUNG, window.length / 2) then
    return false
  end
  -- The length of merged profiles is a sum, so their end is not known.
  local outlasts = wait.unfinished and wait.total >= 0.99 * thread.total
  return outlasts or wait.time + wait.total / 1e9 >= window.start + window.length / 1e9 - END_SLACK
end

---A profile does not say when a thread ended. Those that are not hung are left out if all their time together fits
---before the wait.
---@param threads bs.TimedThread[]
---@param waiter bs.TimedThread  that is hung
---@return bs.TimedThread[]
local function living(threads, waiter)
  local room = waiter.profile.window.length - waiter.last_wait.total + END_SLACK * 1e9
  for _, thread in ipairs(threads) do
    room = room - (deadlocks.is_hung(thread) and 0 or thread.total)
  end
  return room < 0 and threads or lists.filter(threads, deadlocks.is_hung)
end

---A thread is stuck if all who could end its wait are.
---@param enders table<bs.TimedThread, bs.TimedThread[]>
---@return table<bs.TimedThread, boolean>
local function stuck_threads(enders)
  local stuck, waiters, freed = {}, {}, {}
  for thread, others in pairs(enders) do
    stuck[thread] = true
    for _, other in ipairs(others) do
      if not waiters[other] then
        waiters[other] = {}
        freed[#freed + 1] = not enders[other] and other or nil
      end
      table.insert(waiters[other], thread)
    end
  end
  while freed[1] do
    for _, thread in ipairs(waiters[table.remove(freed)] or {}) do
      freed[#freed + 1] = stuck[thread] and thread or nil
      stuck[thread] = nil
    end
  end
  return stuck
end

---A search in depth, without recursion, since a queue for a lock can be long. A thread is in at most one cycle.
---@param threads bs.TimedThread[]
---@param holders table<bs.TimedThread, bs.TimedThread[]>
---@return bs.TimedThread[][]
local function find_cycles(threads, holders)
  local cycles, tried, depth_of, path = {}, {}, {}, {}
  local function enter(thread)
    path[#path + 1] = thread
    tried[thread], depth_of[thread] = 0, #path
  end
  for _, start in ipairs(threads) do
    if holders[start] and not tried[start] then
      enter(start)
    end
    while path[1] do
      local thread = path[#path]
      tried[thread] = tried[thread] + 1
      local holder = holders[thread][tried[thread]]
      if depth_of[holder] then
        table.insert(cycles, table.move(path, depth_of[holder], #path, 1, {}))
        for depth = #path, depth_of[holder], -1 do
          depth_of[table.remove(path, depth)] = nil
        end
      elseif not holder then
        depth_of[table.remove(path)] = nil
      elseif holders[holder] and not tried[holder] then
        enter(holder)
      end
    end
  end
  return cycles
end

---Idle threads read from each other too, and a process reads its own pipe to wait for a signal. So a circle that
---another thread could break counts only if one of its threads has work, and reading alone needs two.
---@param threads bs.TimedThread[]
---@param stuck table<bs.TimedThread, boolean>
---@return bs.Cycle?
local function judged(threads, stuck)
  local certain, has_work = true, false
  for _, thread in ipairs(threads) do
    local role = assert(thread.last_part).role
    certain = certain and stuck[thread] or false
    has_work = has_work or role == "locked" or role == "writing"
  end
  if certain and (has_work or threads[2]) or has_work and threads[2] then
    return { threads = threads, certain = certain }
  end
end

---@param times bs.ThreadTimes
---@param thread bs.TimedThread
---@return bs.TimedThread[]?  unless it is not hung, or may well be served by a thread that is not
local function holders_of_hung(times, thread)
  local part = deadlocks.is_hung(thread) and thread.last_part
  -- A wait that its holder ended is over.
  local is_dependent = part and DEPENDENT[part.role] and not (part.cause or ""):find(", woken by ", 1, true)
  local all = part and is_dependent and living(times:holders_of(part), thread) or {}
  local holders = lists.filter(all, function(holder)
    return holder ~= thread or not all[2]
  end)
  local lively = lists.filter(holders, function(holder)
    return not deadlocks.is_hung(holder) or holder.last_part.cause == "timer"
  end)
  return holders[1] and (not lively[1] or assert(part).role == "locked") and holders or nil
end

---@param times bs.ThreadTimes
---@return bs.Cycle[]
function deadlocks.find(times)
  local holders, enders = {}, {}
  for _, thread in ipairs(times.threads) do
    holders[thread] = holders_of_hung(times, thread)
    enders[thread] = holders[thread]
    -- The end of any child may wake a parent.
    if holders[thread] and (thread.last_part.cause or ""):find "^child " then
      enders[thread] = living(lists.unique(lists.extend(times:children_of(thread), holders[thread])), thread)
    end
  end
  local stuck = stuck_threads(enders)
  return lists.map(find_cycles(times.threads, holders), function(threads)
    return judged(threads, stuck)
  end)
end

return deadlocks
