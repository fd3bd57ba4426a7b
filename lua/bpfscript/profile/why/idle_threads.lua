-- Finds the waits of threads that did no work, which summaries fold into one line, and the threads that hang.

local causes = require "bpfscript.profile.causes"
local deadlocks = require "bpfscript.profile.why.deadlocks"
local findings = require "bpfscript.profile.why.findings"
local keys = require "bpfscript.profile.keys"
local lists = require "bpfscript.util.lists"
local model = require "bpfscript.profile.model"
local tables = require "bpfscript.profile.tables"
local thread_times = require "bpfscript.profile.why.thread_times"
local wait_chains = require "bpfscript.profile.why.wait_chains"
local wait_roles = require "bpfscript.profile.why.wait_roles"

local idle_threads = {}

-- Shares of a thread's time. It did no work if it ran for less than the first, and was busy for less than the second.
local RUNNING_SHARE, BUSY_SHARE = 0.01, 0.5
-- To be waited for matters from this share of a thread's time.
local AWAITED_SHARE = 0.02
-- Only so many hung threads are followed to their holders.
local MOST_FOLLOWED = 100

---@class bs.Idleness
---@field is_idle fun(sample: bs.Sample): boolean  of a sample, a long wait or labels
---@field hung_thread fun(sample: bs.Sample): bs.TimedThread?  if the sample has the wait that it hangs in
---@field has_work boolean  some thread was busy or held up for long

---@type bs.Idleness
local UNJUDGED = {
  is_idle = function()
    return false
  end,
  hung_thread = function() end,
  has_work = false,
}

---@param thread bs.TimedThread
---@return boolean
local function did_work(thread)
  local running, busy = 0, 0
  for _, part in ipairs(thread.parts) do
    running = running + (part.role == "running" and part.total or 0)
    busy = busy + (wait_roles.BUSY[part.role] and part.total or 0)
  end
  return running >= RUNNING_SHARE * thread.total or busy >= BUSY_SHARE * thread.total
end

---@param times bs.ThreadTimes
---@return bs.ThreadPart[]  the last waits of the threads that were held up at the end
local function hung_parts(times)
  local parts = {}
  for _, cycle in ipairs(deadlocks.find(times)) do
    for _, thread in ipairs(cycle.threads) do
      parts[#parts + 1] = thread.last_part
    end
  end
  for _, thread in ipairs(times.threads) do
    local is_held_up = deadlocks.is_hung(thread) and wait_roles.BUSY[thread.last_part.role]
    parts[#parts + 1] = is_held_up and thread.last_part or nil
  end
  return lists.unique(parts)
end

---A thread that sleeps while it holds what others wait for is the answer, however little it does.
---@param times bs.ThreadTimes
---@param busy bs.RankedCause[]
---@param hung bs.ThreadPart[]
---@return table<bs.TimedThread, boolean>
local function holders(times, busy, hung)
  local held, found = {}, {}
  local function add(thread, total)
    held[thread] = (held[thread] or 0) + total
    found[thread] = held[thread] > AWAITED_SHARE * thread.total
  end
  for _, group in ipairs(busy) do
    for position = 2, #group.links do
      add(group.links[position].part.thread, group.links[position].total)
    end
    for _, part in ipairs(group.main.role == "locked" and group.parts or {}) do
      local holder = part.holder and part.holder.tid and times:holders_of(part)[1]
      if holder then
        add(holder, part.total)
      end
    end
  end
  for index = 1, math.min(#hung, MOST_FOLLOWED) do
    for _, link in ipairs(wait_chains.follow(times, hung[index], {})) do
      add(link.part.thread, math.huge)
    end
  end
  return found
end

---A child that did nothing but wait until it ended, such as `sleep` in a script, has held up its parent. So has
---the writer of a pipe, if a reader that had work got its data in the end.
---@param times bs.ThreadTimes
---@param working table<bs.TimedThread, boolean>
---@return table<bs.TimedThread, boolean>
local function awaited_threads(times, working)
  local function is_working(thread)
    return working[thread]
  end
  local awaited = {}
  for _, thread in ipairs(times.threads) do
    for _, part in ipairs(thread.parts) do
      local is_over = part ~= thread.last_part or not thread.last_wait.unfinished
      local awaits = part.role == "parent" or working[thread] and (part.cause or ""):find "^read pipe:"
      local matters = awaits and part.holder and part.total > AWAITED_SHARE * thread.total
      awaited[#awaited + 1] = matters and is_over and times:holders_of(part) or nil
    end
  end
  local found = {}
  for _, threads in ipairs(lists.unique(awaited)) do
    for _, thread in ipairs(lists.filter(threads, is_working)[1] and {} or threads) do
      found[thread] = true
    end
  end
  return found
end

---@param times bs.ThreadTimes
---@param part bs.ThreadPart  of a thread that did no work and holds up nobody
---@param is_awaited boolean
---@return boolean
local function is_idle_part(times, part, is_awaited)
  if part.role == "parent" then
    -- A child that was recorded speaks for itself.
    return times:holders_of(part)[1] ~= nil
  end
  return not (wait_roles.BUSY[part.role] or is_awaited or causes.is_of_client(part.cause or ""))
end

---@param profile bs.Profile
---@return bs.Idleness
local function judge(profile)
  local times = thread_times.new { profile }
  local busy, hung = findings.rank(times, profile, {}), hung_parts(times)
  local working, holding = lists.set(lists.filter(times.threads, did_work)), holders(times, busy, hung)
  local is_hung, awaited, idle = lists.set(hung), awaited_threads(times, working), {}
  for _, thread in ipairs(times.threads) do
    for _, part in ipairs((working[thread] or holding[thread]) and {} or thread.parts) do
      idle[part] = not is_hung[part] and is_idle_part(times, part, awaited[thread])
    end
  end
  return {
    -- Labels have no stack, so time stays if some of it with the same labels was in a lock function.
    is_idle = function(sample)
      return idle[times:part_of(profile, sample)] and not times:part_of(profile, sample, true) or false
    end,
    hung_thread = function(sample)
      local part = times:part_of(profile, sample)
      return is_hung[part] and assert(part).thread or nil
    end,
    has_work = (busy[1] or hung[1]) ~= nil,
  }
end

---Every wait of a span or a critical path is on the way to a result. In a saved selection of waits, a thread's
---time has gaps in which it may have worked.
---@param profile bs.Profile
---@return boolean
local function can_judge(profile)
  if profile.method == model.CRITICAL_PATH or profile.is_of_spans or profile.unit ~= model.NANOSECONDS then
    return false
  end
  local all, has = tables.by_labels(profile), {}
  for _, labels in ipairs(all) do
    has[labels.span and "span" or model.ACTIVITY[labels.state] or model.NONE] = true
  end
  local has_no_gaps = profile.window
    and profile.total >= 0.999 * profile.window.length * keys.thread_count(all)
  return not has.span and has.blocked and (has.running or has_no_gaps) or false
end

---A filtered profile is judged by the whole one, which shows who worked.
---@param profile bs.Profile
---@return bs.Idleness
function idle_threads.of(profile)
  local whole = profile.unfiltered or profile
  whole.idleness = whole.idleness or can_judge(whole) and judge(whole) or UNJUDGED
  return whole.idleness
end

---For summaries. If no thread has work, the waits are all that there is to show, so none is set aside.
---@param profile bs.Profile
---@return core.LabelSums[] shown
---@return boolean has_idle  some were set aside
function idle_threads.shown_labels(profile)
  local idleness, all, shown, idle = idle_threads.of(profile), tables.by_labels(profile), {}, {}
  for _, labels in ipairs(idleness.has_work and all or {}) do
    table.insert(idleness.is_idle(labels) and idle or shown, labels)
  end
  if idle[1] and keys.thread_count(idle) < keys.thread_count(all) then
    return shown, true
  end
  return all, false
end

---The same as profiles.
---@param profile bs.Profile
---@return bs.Profile shown
---@return bs.Profile? idle  the rest, if there is any
function idle_threads.split(profile)
  local _, has_idle = idle_threads.shown_labels(profile)
  if not has_idle then
    return profile
  end
  return profile:filter { idle = false }, profile:filter { idle = true }
end

return idle_threads
