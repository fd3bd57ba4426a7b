-- Asks the places that can hold some programs what is attached to them. The kernel has no one list of that.

local core = require "bpfscript.core.programs"
local errors = require "bpfscript.util.errors"
local lists = require "bpfscript.util.lists"
local wait = require "bpfscript.system.wait"

local attach_points = {}

-- Only the searches that can find a program of its type are made, since some walk every cgroup or process.
local SEARCHES_OF_TYPE = {
  xdp = { "interfaces", "namespaces", "network_maps" },
  sched_cls = { "interfaces", "namespaces" },
  flow_dissector = { "interfaces", "namespaces" },
  ext = { "namespaces" },
  sk_skb = { "network_maps" },
  sk_msg = { "network_maps" },
  socket_filter = { "files" },
  sk_reuseport = { "files" },
  perf_event = { "files" },
  kprobe = { "perf_events" },
  tracepoint = { "perf_events" },
  struct_ops = { "struct_ops" },
  sock_ops = { "cgroups" },
  lsm = { "cgroups" },
}
local OF_CGROUP_TYPES = { "cgroups" }

-- A measurement asks whenever a program is loaded. A search that takes longer than this gets only a share of
-- its time, and in between its last answer is used.
local CHEAP_SECONDS, MOST_TIME_SEARCHING = 0.05, 0.01

---@param programs table<any, bs.Program>
---@return table<string, boolean>
local function searches_for(programs)
  local types, wanted = {}, {}
  for _, program in pairs(programs) do
    types[program.type] = true
  end
  for name in pairs(types) do
    for _, search in ipairs(SEARCHES_OF_TYPE[name] or name:find "^cgroup" and OF_CGROUP_TYPES or {}) do
      wanted[search] = true
    end
  end
  return wanted
end

---Gives `netns_name` to those that lie in another network namespace than ours.
---@param found core.Attachment[]
---@param others? bs.Network[]  if the caller has listed them
---@return core.Attachment[] found
function attach_points.name_namespaces(found, others)
  local in_some = lists.filter(found, function(attachment)
    return attachment.netns
  end)
  local networks = in_some[1] and require "bpfscript.system.networks"
  local own, names = networks and networks.own(), nil
  for _, attachment in ipairs(in_some) do
    if attachment.netns ~= own then
      if not names then
        names = {}
        for _, network in ipairs(others or networks.others()) do
          names[network.inode] = network.name
        end
      end
      attachment.netns_name = names[attachment.netns] or ("net[%d]"):format(attachment.netns)
    end
  end
  return found
end

---Those whose cost grows with the machine's processes.
---@type table<string, fun(): core.Attachment[]>
local FAR_SEARCHES = {}

function FAR_SEARCHES.namespaces()
  local others = require("bpfscript.system.networks").others()
  return attach_points.name_namespaces(core.attachments("namespaces", nil, others), others)
end

---Programs are still worth listing where the search cannot be loaded: without BTF, or against a security policy.
function FAR_SEARCHES.files()
  local found, failure = errors.try(core.attachments, "files")
  if failure and failure.kind ~= "unsupported" and failure.kind ~= "permission" then
    error(failure)
  end
  return attach_points.name_namespaces(found or {})
end

---@type table<string, { found: core.Attachment[]?, cost: number, due: number }>
local latest = {}

---@param name string
---@return core.Attachment[]
local function paced(name)
  local last = latest[name] or { cost = 0, due = 0 }
  if last.found and wait.now() < last.due then
    return last.found
  end
  local started = os.clock()
  local found = FAR_SEARCHES[name]()
  -- One slow search, as when the kernel's BTF is first read, does not put off the next.
  local cost = os.clock() - started
  local usual = math.min(cost, last.cost)
  latest[name] = { cost = cost, due = 0 }
  if usual > CHEAP_SECONDS then
    latest[name].found, latest[name].due = found, wait.now() + usual / MOST_TIME_SEARCHING
  end
  return found
end

---@param programs table<any, bs.Program>
---@param may_be_old? boolean
---@return core.Attachment[]  on sockets and sampling perf events, and in other network namespaces
function attach_points.far(programs, may_be_old)
  local wanted, found = searches_for(programs), {}
  for _, name in ipairs(lists.sorted_keys(FAR_SEARCHES)) do
    if wanted[name] then
      lists.extend(found, may_be_old and paced(name) or FAR_SEARCHES[name]())
    end
  end
  return found
end

---@param programs bs.Program[]
---@return core.Attachment[]  on sockets and sampling perf events, if any of those programs can be
function attach_points.on_files(programs)
  return searches_for(programs).files and FAR_SEARCHES.files() or {}
end

---@return bs.Hierarchy?
local function cgroup_v2()
  return (errors.catch("unsupported", require("bpfscript.system.cgroups").hierarchy, true))
end

---@param programs table<any, bs.Program>
---@param of_processes? core.Attachment[]  those through perf events and the far ones, if the caller has them
---@param may_be_old? boolean  a slow search's last answer will do
---@return core.Attachment[]  which may be of other programs too; without links
function attach_points.find(programs, of_processes, may_be_old)
  local wanted, found = searches_for(programs), core.attachments "arrays"
  for _, place in ipairs { "interfaces", "network_maps", "struct_ops" } do
    if wanted[place] then
      lists.extend(found, core.attachments(place))
    end
  end
  local hierarchy = wanted.cgroups and cgroup_v2()
  if hierarchy then
    lists.extend(found, core.attachments("cgroups", hierarchy.path))
  end
  if of_processes then
    return lists.extend(found, of_processes)
  elseif wanted.perf_events then
    lists.extend(found, (select(2, require("bpfscript.bpf.holders").of_all_processes())))
  end
  return lists.extend(found, attach_points.far(programs, may_be_old))
end

---@param device string  "eth0", or "eth0@NAMESPACE"
---@return core.Attachment[]
function attach_points.of_device(device)
  local found = core.attachments("interfaces", device)
  local name, namespace = device:match "^(.+)@([^@]+)$"
  local network = namespace and require("bpfscript.system.networks").find(namespace)
  return network and lists.extend(found, core.attachments("namespaces", name, { network })) or found
end

---@param name string  as for a cgroup that is a target
---@return core.Attachment[]  of that cgroup and those below it; raises if there is no such cgroup
function attach_points.of_cgroup(name)
  local cgroups = require "bpfscript.system.cgroups"
  return core.attachments("cgroups", cgroups.find(name, cgroups.hierarchy(true)).path)
end

return attach_points
