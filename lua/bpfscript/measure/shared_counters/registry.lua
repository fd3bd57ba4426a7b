-- The registry in which sessions, ours and perf's, find the shared counters.

local core = require "bpfscript.core.shared_registry"
local core_wait = require "bpfscript.core.wait"
local errors = require "bpfscript.util.errors"
local files = require "bpfscript.core.files"
local lists = require "bpfscript.util.lists"
local shared = require "bpfscript.core.shared"
local wait = require "bpfscript.system.wait"

local registry = {}

local DEFAULT_FOLDER = "/sys/fs/bpf"
local SMALLEST_KEY, LARGEST_KEY = 128, 512
local LOCK_RETRY_SECONDS = 0.002
local JOIN_TIMEOUT, LEAVE_TIMEOUT = 10, 1
-- A version number would not do, since distributions carry newer attributes back into an older perf.
local ASK_PERF = "PERF_CONFIG=/dev/null timeout 30 perf stat -vv -e dummy true 2>&1 </dev/null"

---@class bs.Registry: core.Registry
---@field path? string  none where no bpffs is mounted
---@field unlocked? boolean  it had to be used without its lock
local Registry = {}
Registry.__index = Registry

local key_size

-- Whether this Lua state is in the middle of a locked action.
local has_lock = false

---A perf fails on a registry whose keys are not the size of its own perf_event_attr.
---@return integer
local function installed_key_size()
  if not key_size then
    local pipe = io.popen(ASK_PERF)
    local size = pipe and tonumber((pipe:read "*a" or ""):match "\n%s*size%s+(%d+)\n")
    if pipe then
      pipe:close()
    end
    key_size = math.min(LARGEST_KEY, math.max(SMALLEST_KEY, size or core.kernel_attr_size()))
  end
  return key_size
end

---@param given string?
---@return string?
local function locate(given)
  if not given then
    return core.is_bpffs(DEFAULT_FOLDER) and DEFAULT_FOLDER .. "/perf_attr_map" or nil
  end
  local folder = given:match "^(.*/)" or "."
  local status, failure = files.status(given)
  if errors.is(failure, "permission") then
    error(failure)
  elseif given == "" or status and status.type == "folder" or not core.is_bpffs(folder) then
    errors.raise(
      "bad_data",
      ("'%s' cannot be a registry of shared counters: it is not a file in a BPF file system"):format(given),
      ("name one such as %s/my_counters"):format(DEFAULT_FOLDER)
    )
  end
  return given
end

---@param opened core.Registry
---@param path string?
---@return bs.Registry
local function wrap(opened, path)
  local self = setmetatable(opened, Registry) --[[@as bs.Registry]]
  self.path = path
  return self
end

---@param given? string  a path
---@return bs.Registry?  nil if there is none
function registry.find(given)
  local path = locate(given)
  local opened = errors.catch("not_found", core.open, path)
  return opened and wrap(opened, path)
end

---@param deadline number
local function serve_sessions_until(deadline)
  wait.block { deadline = deadline, patient = true }
end

---@param deadline number
local function sleep_until(deadline)
  core_wait.poll({}, deadline - wait.now())
end

---The kernel has one lock for all anonymous files, which any user can take. So after `timeout` the action
---runs without it; at worst two sessions then lead a counter each.
---@param timeout number  seconds
---@param action fun(): any
---@param pause? fun(deadline: number)  between tries
---@return any
function Registry:locked(timeout, action, pause)
  local deadline = wait.now() + timeout
  pause = pause or serve_sessions_until
  while not self.map:try_lock() do
    if wait.now() >= deadline then
      self.unlocked = self.unlocked or timeout > 0
      break
    end
    pause(wait.now() + LOCK_RETRY_SECONDS)
  end
  local had_lock = has_lock
  has_lock = true
  return errors.finally(action, function()
    self.map:unlock()
    has_lock = had_lock
  end)
end

---@param entry core.RegistryEntry
---@return boolean
local function is_alive(entry)
  local leader = shared.adopt(entry)
  if leader then
    leader.hold:close()
  end
  return leader ~= nil
end

---perf never removes an entry, and fails once its 16 are taken. Needs the lock.
---@return core.RegistryEntry[]  those that are left
function Registry:purge()
  return lists.filter(self.map:entries(), function(entry)
    local alive = is_alive(entry)
    if not alive then
      self.map:set(entry.bytes, nil)
    end
    return alive
  end)
end

---@param self bs.Registry
---@return boolean  nobody has unpinned it
local function is_current(self)
  local current = errors.try(core.open, self.path)
  if current then
    current.map:close()
  end
  return current ~= nil and current.id == self.id
end

---The last session takes away a registry that we pinned, so no later perf can find one of the wrong size.
---@param self bs.Registry
local function leave(self)
  if not self:purge()[1] and self.pinned_by_us and self.path and is_current(self) then
    os.remove(self.path)
  end
end

---@param pause? fun(deadline: number)
function Registry:close(pause)
  errors.try(self.locked, self, LEAVE_TIMEOUT, function()
    leave(self)
  end, pause)
  self.map:close()
end

---As `close`, for a finalizer. That may have interrupted any session, so it serves none while it waits. If it
---has interrupted a locked action, the registry is left to that action's session.
function Registry:close_dropped()
  if has_lock then
    self.map:close()
  else
    self:close(sleep_until)
  end
end

---Calls `join` with the locked registry, which is made if there is none. `join` has to see that it is closed.
---@param given string?  a path
---@param join fun(opened: bs.Registry)
function registry.enter(given, join)
  local path, joined = locate(given), false
  while not joined do
    local self = registry.find(given)
      or wrap(core.create(path, path and installed_key_size() or SMALLEST_KEY), path)
    local _, failure = errors.try(self.locked, self, JOIN_TIMEOUT, function()
      joined = not path or is_current(self)
      if joined then
        join(self)
      end
    end)
    if not joined then
      self.map:close()
    end
    if failure then
      error(failure)
    end
  end
end

return registry
