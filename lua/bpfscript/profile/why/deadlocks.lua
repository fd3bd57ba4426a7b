-- Finds threads that, at the end of a profile, wait for each other in a circle.
--
-- Thousands of threads may each wait for a process that has thousands. So they share one list of its threads, and
-- each such list is gone through once.

local lists = require "bpfscript.util.lists"
local model = require "bpfscript.profile.model"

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

---The threads of a process, or of a process's children.
---@class bs.Crowd
---@field all bs.TimedThread[]
---@field has table<bs.TimedThread, boolean>
---@field hung bs.TimedThread[]
---@field unhung_total number  the time of the others
---@field has_timer boolean  a hung one waits for a timer

---@param threads bs.TimedThread[]
---@return bs.Crowd
local function crowd_of(threads)
  local crowd = { all = threads, has = lists.set(threads), hung = {}, unhung_total = 0, has_timer = false }
  for _, thread in ipairs(threads) do
    if deadlocks.is_hung(thread) then
      table.insert(crowd.hung, thread)
      crowd.has_timer = crowd.has_timer or thread.last_part.cause == "timer"
    else
      crowd.unhung_total = crowd.unhung_total + thread.total
    end
  end
  return crowd
end

---A profile does not say when a thread ended. Those that are not hung are left out if all their time together fits
---before the wait.
---@param crowd bs.Crowd
---@param waiter bs.TimedThread  that is hung
---@return bs.TimedThread[]
local function living(crowd, waiter)
  local room = waiter.profile.window.length - waiter.last_wait.total + END_SLACK * 1e9
  return crowd.unhung_total > room and crowd.all or crowd.hung
end

---@return table<any, table>
local function empty_lists()
  return model.memo(function()
    return {}
  end)
end

---A thread is stuck if all who could end its wait are.
---@param enders table<bs.TimedThread, bs.TimedThread[]>
---@return table<bs.TimedThread, boolean>
local function stuck_threads(enders)
  local stuck, waiters, memberships, freed = {}, empty_lists(), empty_lists(), {}
  for thread, list in pairs(enders) do
    stuck[thread] = true
    table.insert(waiters[list], thread)
  end
  for list in pairs(waiters) do
    for _, other in ipairs(list) do
      freed[#freed + 1] = not enders[other] and other or nil
      table.insert(memberships[other], list)
    end
  end
  while freed[1] do
    for _, list in ipairs(memberships[table.remove(freed)]) do
      for _, thread in ipairs(waiters[list]) do
        freed[#freed + 1], stuck[thread] = thread, nil
      end
      waiters[list] = nil
    end
  end
  return stuck
end

---A search in depth, without recursion, since a queue for a lock can be long. A thread is in at most one cycle.
---It waits for itself only if its process has no other thread.
---@param threads bs.TimedThread[]
---@param holders table<bs.TimedThread, bs.TimedThread[]>
---@return bs.TimedThread[][]
local function find_cycles(threads, holders)
  local cycles, tried, depth_of, path = {}, {}, {}, {}
  local function enter(thread)
    path[#path + 1] = thread
    tried[thread], depth_of[thread] = 0, #path
  end
  local function is_done(thread)
    return thread and (not holders[thread] or (tried[thread] and not depth_of[thread]))
  end
  local done = {}
  local function next_holder(thread)
    local list = holders[thread]
    done[list] = done[list] or 0
    while is_done(list[done[list] + 1]) do
      done[list] = done[list] + 1
    end
    tried[thread] = math.max(tried[thread], done[list]) + 1
    if list[tried[thread]] == thread and list[2] then
      tried[thread] = tried[thread] + 1
    end
    return list[tried[thread]]
  end
  for _, start in ipairs(threads) do
    if holders[start] and not tried[start] then
      enter(start)
    end
    while path[1] do
      local holder = next_holder(path[#path])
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
---@param crowds table<bs.TimedThread[], bs.Crowd>
---@param thread bs.TimedThread
---@return bs.TimedThread[]?  unless it is not hung, or may well be served by a thread that is not
local function holders_of_hung(times, crowds, thread)
  local part = deadlocks.is_hung(thread) and thread.last_part
  -- A wait that its holder ended is over.
  if not (part and DEPENDENT[part.role]) or (part.cause or ""):find(", woken by ", 1, true) then
    return nil
  end
  local crowd = crowds[times:holders_of(part)]
  local holders = living(crowd, thread)
  local is_lively = #holders > #crowd.hung or crowd.has_timer
  return holders[1] and (not is_lively or part.role == "locked") and holders or nil
end

---@param times bs.ThreadTimes
---@return bs.Cycle[]
function deadlocks.find(times)
  local holders, enders, crowds = {}, {}, model.memo(crowd_of)
  for _, thread in ipairs(times.threads) do
    local own = holders_of_hung(times, crowds, thread)
    holders[thread], enders[thread] = own, own
    -- The end of any child may wake a parent.
    if own and (thread.last_part.cause or ""):find "^child " then
      local children = crowds[times:children_of(thread)]
      local all = children.has[own[1]] and children or crowd_of(lists.extend(lists.copy(own), children.all))
      enders[thread] = living(all, thread)
    end
  end
  local stuck = stuck_threads(enders)
  return lists.map(find_cycles(times.threads, holders), function(threads)
    return judged(threads, stuck)
  end)
end

return deadlocks
