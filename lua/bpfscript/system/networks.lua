-- The network namespaces of the machine, named as `ip` names them: by their mount, or else by a process in them.

local files = require "bpfscript.core.files"
local inspectable = require "bpfscript.system.inspectable"
local lists = require "bpfscript.util.lists"
local sysfs = require "bpfscript.system.sysfs"

local networks = {}

---@class bs.Network
---@field inode integer
---@field name string
---@field path string  by which to enter it

---@param link string?  such as "net:[4026531840]"
---@return integer?
local function inode_in(link)
  return tonumber((link or ""):match "^net:%[(%d+)%]$")
end

---@return integer?  the inode of this thread's
function networks.own()
  return inode_in(files.read_link "/proc/thread-self/ns/net")
end

---@param pid integer
---@return bs.Network?
local function of_process(pid)
  local path = ("/proc/%d/ns/net"):format(pid)
  local inode = inode_in(files.read_link(path))
  return inode and { inode = inode, name = ("%d"):format(pid), path = path }
end

---@return bs.Network[]
local function mounted()
  return lists.map(sysfs.mounts "nsfs", function(mount)
    local inode = inode_in(mount.root)
    return inode and { inode = inode, name = mount.path:match "[^/]*$", path = mount.path }
  end)
end

---@return bs.Network[]  each once, without this thread's
function networks.others()
  local by_inode, is_named = {}, {}
  for _, network in ipairs(lists.map(inspectable.pids(), of_process)) do
    by_inode[network.inode] = by_inode[network.inode] or network
  end
  -- The way through a process is kept, since the way to a mount can lead through a file system that is stuck.
  for _, network in ipairs(mounted()) do
    if not is_named[network.inode] then
      is_named[network.inode] = true
      network.path = (by_inode[network.inode] or network).path
      by_inode[network.inode] = network
    end
  end
  by_inode[networks.own() or 0] = nil
  return lists.map(lists.sorted_keys(by_inode), function(inode)
    return by_inode[inode]
  end)
end

---@param name string  of a mount, or the id of any process in it
---@return bs.Network?
function networks.find(name)
  local named = lists.filter(mounted(), function(network)
    return network.name == name
  end)[1]
  local pid = not named and name:find "^%d+$" and #name < 10 and inspectable.among({ tonumber(name) })[1]
  return pid and of_process(pid) or named
end

return networks
