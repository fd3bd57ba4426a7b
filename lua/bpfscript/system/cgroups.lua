-- Finds cgroups in the hierarchy that perf events follow: v1's perf_event where that is mounted, otherwise v2.

local errors = require "bpfscript.util.errors"
local files = require "bpfscript.core.files"
local lists = require "bpfscript.util.lists"
local sysfs = require "bpfscript.system.sysfs"

local cgroups = {}

---Of the machine's top cgroup. In a container, the top of the mount is another.
cgroups.ROOT_ID = 1

---@class bs.Cgroup
---@field name string  as it was asked for
---@field path string  its folder
---@field id integer  the kernel's id, which is the folder's inode
---@field version 1|2

---@class bs.Hierarchy
---@field path string  where it is mounted
---@field root string  the cgroup that is seen there
---@field version 1|2

---@param controller string
---@return table<1|2, bs.Hierarchy>  by version; that of v1 has the controller
local function hierarchies(controller)
  local found = {}
  for _, mount in ipairs(sysfs.mounts()) do
    local version
    if mount.type == "cgroup2" then
      version = 2
    elseif mount.type == "cgroup" and mount.options:find("," .. controller .. ",", 1, true) then
      version = 1
    end
    if version and not (found[version] and #found[version].root <= #mount.root) then
      found[version] = { path = mount.path, root = mount.root, version = version }
    end
  end
  return found
end

---@return bs.Hierarchy?  the one that has CPU quotas
function cgroups.cpu_hierarchy()
  local found = hierarchies "cpu"
  return found[1] or found[2]
end

---@param needs_v2? boolean  as cgroup programs do
---@return bs.Hierarchy
function cgroups.hierarchy(needs_v2)
  local found = hierarchies "perf_event"
  if needs_v2 then
    return found[2] or errors.raise("unsupported", "cgroup v2 is not mounted")
  elseif not next(found) then
    errors.raise("unsupported", "neither cgroup v2 nor v1's perf_event is mounted")
  end
  return found[1] or found[2]
end

---@param hierarchy? bs.Hierarchy
---@return string[] names  of every cgroup, parents first; the top one is "/"
function cgroups.names(hierarchy)
  local paths = require("bpfscript.core.targets").cgroups((hierarchy or cgroups.hierarchy()).path)
  return lists.map(paths, function(path)
    return path == "/" and path or path:sub(2)
  end)
end

---@param name string  below the mount, such as "system.slice"; or the folder's whole path
---@param hierarchy? bs.Hierarchy
---@return bs.Cgroup
function cgroups.find(name, hierarchy)
  hierarchy = hierarchy or cgroups.hierarchy()
  local top = hierarchy.path
  local below = ((name .. "/"):sub(1, #top + 1) == top .. "/" and name:sub(#top + 1) or name)
  local path = (top .. "/" .. below):gsub("/+", "/"):gsub("/$", "")
  local status, failure = files.status(path)
  if errors.is(failure, "permission") then
    error(failure)
  elseif name == "" or not status or status.type ~= "folder" or (path .. "/"):find "/%.%./" then
    local hint = require("bpfscript.util.suggest").hint(below:gsub("^/", ""), cgroups.names(hierarchy))
    error(errors.new("not_found", ("no cgroup '%s' under %s"):format(name, top), hint))
  end
  return { name = name, path = path, id = status.inode, version = hierarchy.version }
end

---@param cgroup bs.Cgroup
---@return boolean  false also if another has taken its name
function cgroups.exists(cgroup)
  local status = files.status(cgroup.path)
  return status ~= nil and status.inode == cgroup.id
end

---@param pid integer
---@param hierarchy bs.Hierarchy
---@return string name
local function search_members(pid, hierarchy)
  local members = hierarchy.version == 2 and "cgroup.threads" or "tasks"
  for _, name in ipairs(cgroups.names(hierarchy)) do
    local tids = sysfs.read(("%s/%s/%s"):format(hierarchy.path, name, members)) or ""
    if ("\n" .. tids .. "\n"):find(("\n%d\n"):format(pid), 1, true) then
      return name == "/" and name or "/" .. name
    end
  end
  error(errors.new("not_found", ("the cgroup of process %d is not under %s"):format(pid, hierarchy.path)))
end

---@param pid integer
---@param hierarchy? bs.Hierarchy
---@return string? name  such as "/system.slice/ssh.service"; nil if the process is gone
function cgroups.of(pid, hierarchy)
  hierarchy = hierarchy or cgroups.hierarchy()
  for controllers, name in (sysfs.read(("/proc/%d/cgroup"):format(pid)) or ""):gmatch "%d+:([^:\n]*):([^\n]*)" do
    if hierarchy.version == 2 and controllers == "" or ("," .. controllers .. ","):find ",perf_event," then
      -- Both paths start at the top of our cgroup namespace, which hides the names above it.
      local root = hierarchy.root:gsub("/?$", "/", 1)
      local below = "/" .. name:sub(#root + 1)
      if (name .. "/"):sub(1, #root) == root and not (below .. "/"):find "^/%.%./" then
        return below
      end
      return search_members(pid, hierarchy)
    end
  end
end

return cgroups
