-- Tells a thread that is held up from one that has nothing to do, by the cause and the stack of its wait.

local filter = require "bpfscript.profile.filter"
local lists = require "bpfscript.util.lists"
local model = require "bpfscript.profile.model"
local table_views = require "bpfscript.core.table_views"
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
  locked = { "file lock", "kernel lock", "monitor", "GIL" },
  writing = { "write" },
  reading = { "read" },
  polling = { "poll", "epoll", "select" },
  parent = { "child", "join" },
} do
  for _, kind in ipairs(kinds) do
    ROLES[kind] = role
  end
end

-- Under these functions of glibc, Rust, PostgreSQL, Python and Java, a wait is for a lock whatever its cause says.
local LOCK_FUNCTIONS = {
  "mutex_%a*lock",
  "rwlock_%a*lock",
  "lock_contended",
  "LockAcquire",
  "take_gil",
  "^java%.util%.concurrent%.locks%.[%a$]*Lock%.lock",
}
-- Each of those names has one of these, which C can look for among a million frames.
local LOCK_NAME_PARTS = { "ock", "_gil" }

---@param frame bs.Frame
---@return boolean
local function is_lock_frame(frame)
  return filter.first_match(LOCK_FUNCTIONS, frame.name) ~= nil
end

---@param profile bs.Profile
---@return core.LabelSums[]  of its waits in lock functions
function wait_roles.locking(profile)
  local sums = {}
  for _, samples in ipairs(profile.tables) do
    local frames = {}
    for _, part in ipairs(LOCK_NAME_PARTS) do
      lists.extend(frames, tables.frames_where(samples, is_lock_frame, part))
    end
    lists.extend(
      sums,
      frames[1] and table_views.select(samples, "frames", lists.unique(frames)):by_labels() or {}
    )
  end
  return lists.filter(sums, function(sum)
    return model.ACTIVITY[sum.state] == "blocked"
  end)
end

local is_lock_function = setmetatable({}, { __mode = "k" })

---@param sample bs.Sample
---@return boolean  it would be among those
function wait_roles.is_locking(sample)
  for _, frame in ipairs(model.ACTIVITY[sample.state] == "blocked" and sample.stack or {}) do
    if is_lock_function[frame] == nil then
      is_lock_function[frame] = is_lock_frame(frame)
    end
    if is_lock_function[frame] then
      return true
    end
  end
  return false
end

-- Files under these wait for events, not for storage.
local EVENT_FOLDERS = lists.set { "dev", "proc", "sys" }

---A network or FUSE file system lets a thread sleep interruptibly.
---@param cause string
---@return boolean
local function is_on_storage(cause)
  local folder = cause:match "^[%l%d_]+ /([^/]*)"
  return folder ~= nil and not EVENT_FOLDERS[folder] and not cause:find(", other end ", 1, true)
end

---@param sample bs.Sample
---@param is_locking boolean
---@return bs.WaitRole
function wait_roles.of(sample, is_locking)
  local activity, cause = model.ACTIVITY[sample.state], sample.cause or ""
  local role = ROLES[cause:match "^%l* ?%l*"] or ROLES[cause:match "^%a*"]
  if activity ~= "blocked" then
    return activity == "running" and "running" or "stalled"
  elseif is_locking or role == "locked" or (sample.holder and cause:find(", held by ", 1, true)) then
    return "locked"
  elseif sample.state == "uninterruptible" and role ~= "parent" then
    return "stalled"
  elseif (not role or role == "reading") and is_on_storage(cause) then
    return "stalled"
  end
  return role or "idle"
end

return wait_roles
