-- Where programs are attached, in words that stay the same when a program is reloaded.

local core = require "bpfscript.core.programs"
local errors = require "bpfscript.util.errors"
local lists = require "bpfscript.util.lists"

local attachments = {}

---@class bs.Attachment
---@field kind string  "xdp", "tc", "tcx", "cgroup", "tracepoint", "fentry", "freplace", ...
---@field target? string  the interface, cgroup, tracepoint, function or map
---@field hook? string  "ingress", "inet4_connect", ...
---@field link? integer
---@field map? integer  the id of a program array
---@field slot? integer  in that array

local ON_INTERFACES = lists.set { "xdp", "sched_cls" }
local ON_PERF_EVENTS = lists.set { "kprobe", "tracepoint" }

-- Such a link says less about its place than the place says about its programs.
local PLACES_OF_LINK = {
  xdp = { "xdp" },
  tcx = { "tcx" },
  netkit = { "netkit" },
  cgroup = { "cgroup" },
  perf_event = { "tracepoint", "kprobe", "kretprobe", "uprobe", "uretprobe" },
}

---@param attachment bs.Attachment
---@return string  such as "tc:eth0:ingress" or "prog_array:jump[3]"
local function label(attachment)
  local parts = { attachment.kind }
  parts[#parts + 1] = attachment.slot and ("%s[%d]"):format(attachment.target or "", attachment.slot)
    or attachment.target
  parts[#parts + 1] = attachment.hook
  return table.concat(parts, ":")
end

---Asks only the kinds of place that can hold these programs: a walk of all cgroups or processes is slow.
---@param programs table<integer, bs.Program>
---@param of_processes? core.Attachment[]
---@return core.Attachment[]
local function find_places(programs, of_processes)
  local interfaces, cgroups, perf_events, struct_ops
  for _, program in pairs(programs) do
    interfaces = interfaces or ON_INTERFACES[program.type]
    cgroups = cgroups or program.type:find "^cgroup" or program.type == "sock_ops" or program.type == "lsm"
    perf_events = perf_events or ON_PERF_EVENTS[program.type]
    struct_ops = struct_ops or program.type == "struct_ops"
  end
  local found = lists.extend(interfaces and core.attachments "interfaces" or {}, core.attachments "arrays")
  lists.extend(found, struct_ops and core.attachments "struct_ops" or {})
  local mount = cgroups and require("bpfscript.system.sysfs").mounts("cgroup2")[1]
  if mount then
    lists.extend(found, core.attachments("cgroups", mount.path))
  end
  if perf_events and not of_processes then
    of_processes = select(2, require("bpfscript.bpf.holders").of_all_processes())
  end
  return lists.extend(found, of_processes or {})
end

---@param hosts table<integer, any>  by id
---@param links? core.Attachment[]  all that there are, if the caller has looked already
---@return core.Attachment[] links  by which freplace programs have replaced functions of those programs
function attachments.replacing(hosts, links)
  return lists.filter(links or core.attachments "links", function(link)
    local program = link.kind == "tracing" and hosts[link.other] and core.describe({ link.program })[1]
    return program and program.type == "ext"
  end)
end

---An freplace program's link has no attach type of its own, and reads as the first there is.
---@param link core.Attachment
---@param host bs.Program
local function name_replaced_function(link, host)
  link.kind, link.target, link.hook = "freplace", host.name, nil
  for _, entry in ipairs(errors.try(core.functions, host.id) or {}) do
    link.hook = entry.type_id == link.type_id and entry.name or link.hook
  end
end

---@param links core.Attachment[]
local function name_traced_functions(links)
  local tracing = lists.filter(links, function(link)
    return link.kind == "tracing"
  end)
  local in_kernel = {}
  local ids = lists.map(tracing, function(link)
    return link.program
  end)
  for _, target in ipairs(core.kernel_targets(ids)) do
    in_kernel[target.id] = target.name
  end
  for _, link in ipairs(tracing) do
    local probed = not in_kernel[link.program] and core.describe({ link.other })[1]
    link.target = in_kernel[link.program] or probed and probed.name or link.target
    link.kind, link.hook = (link.hook or "tracing"):gsub("^trace_", ""), nil
  end
end

---@param program bs.Program
---@param found core.Attachment
local function add(program, found)
  local kinds = lists.set(found.link > 0 and PLACES_OF_LINK[found.kind] or {})
  for _, known in ipairs(program.attachments) do
    if kinds[known.kind] and known.target and not known.link then
      known.link = found.link
      return
    end
  end
  local in_array = found.kind == "prog_array"
  program.attachments[#program.attachments + 1] = {
    kind = found.kind,
    target = found.target,
    hook = found.kind == "cgroup" and found.hook and found.hook:gsub("^cgroup_", "") or found.hook,
    link = found.link > 0 and found.link or nil,
    map = in_array and found.other or nil,
    slot = in_array and found.slot or nil,
  }
end

---Makes a bare description read as a program that is attached nowhere.
---@param program bs.Program
function attachments.clear(program)
  program.attachments, program.attach, program.tail_calls = {}, "", {}
  program.extends, program.extensions = {}, {}
end

---The programs that hold freplace programs are added to `by_id`, since their places are those programs' too.
---@param by_id table<integer, bs.Program>
---@param links core.Attachment[]
local function relate_extensions(by_id, links)
  for _, link in ipairs(links) do
    local extension = by_id[link.program]
    if link.kind == "tracing" and extension and extension.type == "ext" and not by_id[link.other] then
      by_id[link.other] = core.describe({ link.other })[1]
      if by_id[link.other] then
        attachments.clear(by_id[link.other])
      end
    end
  end
  for _, link in ipairs(attachments.replacing(by_id, links)) do
    local host, extension = by_id[link.other], by_id[link.program]
    host.extensions = lists.unique(lists.extend(host.extensions, { link.program }))
    name_replaced_function(link, host)
    if extension then
      extension.extends = lists.unique(lists.extend(extension.extends, { host.id }))
      extension.extends_type = host.type
    end
  end
end

---Gives each program its `attachments`, `attach`, `tail_calls`, `extends` and `extensions`.
---@param programs bs.Program[]
---@param of_processes? core.Attachment[]  those through perf events, if the caller has looked already
function attachments.fill(programs, of_processes)
  local by_id, members, links = {}, {}, core.attachments "links"
  for _, program in ipairs(programs) do
    by_id[program.id] = program
    attachments.clear(program)
  end
  relate_extensions(by_id, links)
  links = lists.filter(links, function(link)
    return by_id[link.program]
  end)
  name_traced_functions(links)

  for _, found in ipairs(lists.extend(find_places(by_id, of_processes), links)) do
    if by_id[found.program] then
      add(by_id[found.program], found)
    end
    if found.kind == "prog_array" then
      members[found.other] = lists.extend(members[found.other] or {}, { found.program })
    end
  end

  for _, program in ipairs(programs) do
    for _, id in ipairs(program.extends) do
      for _, place in ipairs(by_id[id].attachments) do
        program.attachments[#program.attachments + 1] = not place.slot and lists.copy(place) or nil
      end
    end
    program.attach = table.concat(lists.sorted_keys(lists.set(lists.map(program.attachments, label))), ",")
    local callees = {}
    for _, map in ipairs(program.maps) do
      lists.extend(callees, members[map] or {})
    end
    program.tail_calls = lists.unique(callees)
  end
end

return attachments
