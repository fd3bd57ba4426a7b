-- Follows a wait to its root: to what its holder did meanwhile, then to what that wait's holder did, and so on.
--
-- Long waits have times, which show what happened meanwhile. Of the rest there are only totals. There, the holder's
-- activity that took about as long as the wait is the best guess.

local lists = require "bpfscript.util.lists"
local rows = require "bpfscript.profile.rows"
local wait_roles = require "bpfscript.profile.why.wait_roles"

local wait_chains = {}

local MOST_LINKS = 16
-- The share of a wait that an activity must cover to explain it, and to be worth showing if none does.
local EXPLAINS, CONTRIBUTES = 0.5, 0.1

---@class bs.ChainLink
---@field part bs.ThreadPart
---@field total number  how much of the wait before it this can account for
---@field guessed? boolean  something else can account for it too

---@param waits bs.Wait[]
---@return number
local function length_of(waits)
  local sum = 0
  for _, wait in ipairs(waits) do
    sum = sum + wait.total
  end
  return sum
end

---@param these bs.Wait[]  of one thread, by time
---@param those bs.Wait[]  likewise
---@return number  in nanoseconds
local function overlap(these, those)
  local sum, a, b = 0, 1, 1
  while these[a] and those[b] do
    local this_end, that_end = these[a].time + these[a].total / 1e9, those[b].time + those[b].total / 1e9
    sum = sum + math.max(math.min(this_end, that_end) - math.max(these[a].time, those[b].time), 0)
    if this_end < that_end then
      a = a + 1
    else
      b = b + 1
    end
  end
  return sum * 1e9
end

---@param wait bs.ThreadPart
---@param holder bs.TimedThread
---@return number  how much of the wait falls in the time for which the holder was recorded
local function watched(wait, holder)
  return wait.thread.profile == holder.profile and wait.total or wait.total * holder.total / wait.thread.total
end

---@param wait bs.ThreadPart
---@param holder bs.TimedThread
---@return table<bs.ThreadPart, number>  the most of the wait that each of the holder's parts can cover, from 0 to 1
local function shares_of(wait, holder)
  local shares, timed = {}, length_of(wait.waits)
  local is_timed = timed >= EXPLAINS * wait.total and wait.thread.profile == holder.profile
  local uncovered = timed
  for _, part in ipairs(holder.parts) do
    shares[part] = is_timed and overlap(wait.waits, part.waits) or 0
    uncovered = uncovered - shares[part]
  end
  for _, part in ipairs(holder.parts) do
    if is_timed then
      shares[part] = (shares[part] + math.min(part.total - length_of(part.waits), uncovered)) / timed
    else
      shares[part] = math.min(part.total / watched(wait, holder), 1)
    end
  end
  return shares
end

---@param part bs.ThreadPart
---@param thread bs.TimedThread
---@return boolean
local function is_held_by(part, thread)
  local holder = part.activity == "blocked" and part.holder or {}
  return holder.tid == thread.tid
    or (not holder.tid and holder.pid == thread.pid and part.thread.pid ~= thread.pid)
end

---@param part bs.ThreadPart
---@return string?  unless its holder is only a waker, which may have queued for the same lock
local function lock_of(part)
  return part.cause and part.cause:match "^(.*), held by "
end

---Outside a deadlock, a holder does not wait for its own waiter, nor for the lock that it holds.
---@param part bs.ThreadPart
---@param wait bs.ThreadPart
---@return boolean
local function can_coincide(part, wait)
  return not is_held_by(part, wait.thread) and not (lock_of(wait) and lock_of(part) == lock_of(wait))
end

---@class bs.ChainCandidate
---@field part bs.ThreadPart
---@field share number
---@field rivals integer  how many other parts explain the wait

---@param wait bs.ThreadPart
---@param holder bs.TimedThread
---@param deadlocked table<bs.ThreadPart, boolean>
---@return bs.ChainCandidate?
local function best_of_thread(wait, holder, deadlocked)
  local shares, best, explaining = shares_of(wait, holder), nil, 0
  local function fit(part)
    local ratio = part.total / watched(wait, holder)
    return shares[part] >= EXPLAINS and 1 + math.min(ratio, 1 / ratio) or shares[part]
  end
  for _, part in ipairs(holder.parts) do
    if shares[part] >= CONTRIBUTES and (deadlocked[part] or can_coincide(part, wait)) then
      explaining = explaining + (shares[part] >= EXPLAINS and 1 or 0)
      best = best and fit(best) >= fit(part) and best or part
    end
  end
  return best and { part = best, share = shares[best], rivals = math.max(explaining - 1, 0) }
end

---Of the threads of a process, one that explains the wait and has work is the likeliest, and then one that wakes up.
---@param candidate bs.ChainCandidate
---@return number
local function likelihood(candidate)
  local part = candidate.part
  if candidate.share < EXPLAINS then
    return candidate.share
  end
  return (wait_roles.BUSY[part.role] and 3 or 1) + (part.count > 1 and 1 or 0) + candidate.share / 2
end

---@param times bs.ThreadTimes
---@param wait bs.ThreadPart
---@param seen table<bs.TimedThread, boolean>
---@param deadlocked table<bs.ThreadPart, boolean>
---@return bs.ChainCandidate?
local function next_link(times, wait, seen, deadlocked)
  ---@type bs.ChainCandidate[]
  local candidates = lists.map(times:likely_holders_of(wait), function(holder)
    return not seen[holder] and best_of_thread(wait, holder, deadlocked) or nil
  end)
  local best = rows.first(candidates, 1, function(a, b)
    return likelihood(a) > likelihood(b)
  end)[1]
  if best then
    best.rivals = best.rivals + #candidates - 1
  end
  return best
end

---@param times bs.ThreadTimes
---@param first bs.ThreadPart
---@param deadlocked table<bs.ThreadPart, boolean>  a chain ends at these
---@return bs.ChainLink[]
function wait_chains.follow(times, first, deadlocked)
  local links, seen = { { part = first, total = first.total } }, { [first.thread] = true }
  -- Whoever took a thread's CPU was running, so there is nothing to follow.
  while #links < MOST_LINKS and links[#links].part.activity == "blocked" do
    local last = links[#links]
    local found = not deadlocked[last.part] and next_link(times, last.part, seen, deadlocked)
    local total = found and last.total * math.min(found.share, 1) or 0
    if not found or total < CONTRIBUTES * first.total then
      break
    end
    seen[found.part.thread] = true
    links[#links + 1] = { part = found.part, total = total, guessed = found.rivals > 0 or nil }
  end
  return links
end

return wait_chains
