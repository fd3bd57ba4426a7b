-- Ranks what held up the threads of a profile, and sets aside the waits that may be idleness.

local causes = require "bpfscript.profile.causes"
local lists = require "bpfscript.util.lists"
local rows = require "bpfscript.profile.rows"
local wait_chains = require "bpfscript.profile.why.wait_chains"
local wait_roles = require "bpfscript.profile.why.wait_roles"

local findings = {}

-- Of each role, only this many of the largest causes are followed.
local MOST_FOLLOWED = 100
-- Less than this share of the window, or of the largest finding, is noise.
local LEAST_SHARE = 0.02

---One cause, or the running time of threads of one name.
---@class bs.RankedCause
---@field main bs.ThreadPart  the largest of its parts
---@field parts bs.ThreadPart[]
---@field total number
---@field similar integer  how many further causes are pooled in it
---@field links bs.ChainLink[]  from `main`
---@field weight number

---The holder of a contended lock keeps changing. A timer is no object that threads share.
---@param part bs.ThreadPart
---@return string
local function group_key(part)
  local cause = part.cause and causes.without_holder_id(part --[[@as bs.Sample]])
  local is_shared = cause and cause:find " " and part.role ~= "idle"
  local subject = part.role == "locked" and cause and causes.subject(cause) or cause
  return ("%s\0%s\0%s\0%s\0%s"):format(
    part.thread.host,
    part.activity,
    part.role,
    subject,
    is_shared or part.comm
  )
end

---@param a bs.ThreadPart|bs.RankedCause
---@param b bs.ThreadPart|bs.RankedCause
---@return boolean
local function is_longer(a, b)
  return a.total > b.total
end

---@param parts bs.ThreadPart[]
---@param key_of fun(part: bs.ThreadPart): string
---@return bs.RankedCause[]  without links or weights
local function grouped(parts, key_of)
  local groups, found = {}, {}
  for _, part in ipairs(parts) do
    local key = key_of(part)
    if not found[key] then
      found[key] = { main = part, parts = {}, total = 0, similar = 0 }
      table.insert(groups, found[key])
    end
    local group = found[key]
    group.main, group.total = is_longer(part, group.main) and part or group.main, group.total + part.total
    table.insert(group.parts, part)
  end
  return groups
end

---@param part bs.ThreadPart
---@return string
local function kind_key(part)
  return ("%s %s %s"):format(part.activity, part.role, (part.cause or ""):match "^%a*")
end

---A thousand files or rivals can matter together though none does alone, so small causes of one kind are pooled.
---@param parts bs.ThreadPart[]
---@param least number
---@return bs.RankedCause[]  without links or weights
local function largest_groups(parts, least)
  local groups, small = {}, {}
  for _, group in ipairs(grouped(parts, group_key)) do
    if group.total > least then
      table.insert(groups, group)
    else
      lists.extend(small, group.parts)
    end
  end
  for _, pool in ipairs(grouped(small, kind_key)) do
    pool.similar = #grouped(pool.parts, group_key) - 1
    groups[#groups + 1] = pool.total > least and pool or nil
  end
  local taken = {}
  groups = rows.first(groups, nil, is_longer) --[=[@as bs.RankedCause[]]=]
  return lists.filter(groups, function(group)
    local role = group.main.role
    taken[role] = (taken[role] or 0) + 1
    return taken[role] <= MOST_FOLLOWED
  end)
end

---@param part bs.ThreadPart
---@return boolean
local function never_woke(part)
  return part.count <= 1 and part.total >= 0.99 * part.thread.total
end

---A read is held up if it is a client's, or as far as its writer is busy. It counts half, so that the writer's own
---finding comes first.
---@param group bs.RankedCause
---@return number  how long its threads were held up
local function weight_of(group)
  local main, links = group.main, group.links
  if wait_roles.BUSY[main.role] then
    return group.total
  elseif main.role ~= "reading" and main.role ~= "polling" then
    return 0
  elseif main.role == "reading" and causes.is_of_client(assert(main.cause)) and not never_woke(main) then
    return group.total / 2
  end
  for position = 2, #links do
    local link = links[position]
    if link.part.role == "parent" or (link.guessed and never_woke(main)) then
      return 0
    elseif wait_roles.BUSY[link.part.role] then
      return group.total * link.total / main.total / 2
    end
  end
  return 0
end

---@param groups bs.RankedCause[]
---@param tellers bs.RankedCause[]
---@return bs.RankedCause[]  without those that a teller's chain shows for the most part
local function untold(groups, tellers)
  local told = {}
  for _, teller in ipairs(tellers) do
    for position = 2, #teller.links do
      local link = teller.links[position]
      told[link.part] = math.max(told[link.part] or 0, link.total)
    end
  end
  return lists.filter(groups, function(group)
    return (told[group.main] or 0) < group.total / 2
  end)
end

---@param groups bs.RankedCause[]
---@param window number  its length
---@return bs.RankedCause[]
local function held_up(groups, window)
  local ranked = rows.first(groups, nil, function(a, b)
    return a.weight > b.weight
  end)
  local least = LEAST_SHARE * math.max(window, ranked[1] and ranked[1].weight or 0)
  ranked = lists.filter(ranked, function(group)
    return group.weight > least
  end)
  local kept = untold(
    ranked,
    lists.filter(ranked, function(group)
      return wait_roles.BUSY[group.main.role]
    end)
  )
  -- Chains that lead to each other would leave nothing.
  return kept[1] and kept or ranked
end

---@param times bs.ThreadTimes
---@param profile bs.Profile  whose threads are the subject
---@param deadlocked table<bs.ThreadPart, boolean>  are left out
---@return bs.RankedCause[] held_up  the worst first
---@return bs.RankedCause[] idle  those that end now and then come first
function findings.rank(times, profile, deadlocked)
  local parts, longest = {}, 0
  for _, thread in ipairs(times.threads) do
    for _, part in ipairs(thread.profile == profile and thread.parts or {}) do
      -- A child that is a subject speaks for itself.
      local child = part.role == "parent" and times:holders_of(part)[1]
      parts[#parts + 1] = not deadlocked[part] and not (child and child.profile == profile) and part or nil
      longest = math.max(longest, thread.total)
    end
  end
  local groups = largest_groups(parts, LEAST_SHARE * longest)
  for _, group in ipairs(groups) do
    group.links = wait_chains.follow(times, group.main, deadlocked)
    group.weight = weight_of(group)
  end
  local busy = held_up(groups, longest)
  local is_busy = lists.set(busy)
  local idle = lists.filter(untold(groups, busy), function(group)
    return not is_busy[group] and not wait_roles.BUSY[group.main.role]
  end)
  return busy,
    rows.first(idle, nil, function(a, b)
      if never_woke(a.main) ~= never_woke(b.main) then
        return never_woke(b.main)
      end
      return is_longer(a, b)
    end)
end

return findings
