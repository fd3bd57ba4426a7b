-- Tells a thread that is held up from one that has nothing to do, by the cause of its wait.

local lists = require "bpfscript.util.lists"
local model = require "bpfscript.profile.model"
local tables = require "bpfscript.profile.tables"

local wait_roles = {}

---@alias bs.WaitRole
---| "running"
---| "stalled"  # by a CPU, a disk or the kernel
---| "locked"   # out by another thread
---| "writing"  # to someone who does not read
---| "reading"  # from someone who may be slow, or may have nothing to say
---| "polling"  # likewise, but the wait may time out
---| "parent"   # of a process or thread whose end it waits for
---| "idle"     # as far as its cause tells

---The roles in which a thread has work to do.
wait_roles.BUSY = lists.set { "running", "stalled", "locked", "writing" }

---By the first two words of a cause, or else by its first.
---@type table<string, bs.WaitRole>
local ROLES = {}
for role, kinds in pairs {
  stalled = { "page fault", "disk", "fsync", "fdatasync", "connect", "stopped", "frozen" },
  locked = { "file lock", "kernel lock" },
  writing = { "write" },
  reading = { "read" },
  polling = { "poll", "epoll", "select" },
  parent = { "child", "join" },
} do
  for _, kind in ipairs(kinds) do
    ROLES[kind] = role
  end
end

-- Under these, a futex is a lock even if nobody knows its holder.
local LOCK_FUNCTIONS = { "mutex_%a*lock", "rwlock_%a*lock", "lock_contended" }

---@param profile bs.Profile
---@return fun(sample: bs.Sample): bs.WaitRole
function wait_roles.reader(profile)
  local locks = lists.set(
    lists.map(tables.by_labels(profile:filter { cause = "^futex", frame = LOCK_FUNCTIONS }), function(sum)
      return sum.cause
    end)
  )
  return function(sample)
    local activity, cause = model.ACTIVITY[sample.state], sample.cause or ""
    local role = ROLES[cause:match "^%l* ?%l*"] or ROLES[cause:match "^%l*"]
    if activity ~= "blocked" then
      return activity == "running" and "running" or "stalled"
    elseif locks[cause] or (sample.holder and cause:find(", held by ", 1, true)) then
      return "locked"
    elseif sample.state == "uninterruptible" and role ~= "parent" and role ~= "locked" then
      return "stalled"
    end
    return role or "idle"
  end
end

return wait_roles
