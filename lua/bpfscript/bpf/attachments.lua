-- Finds where programs are attached, and says so in words that stay the same when a program is reloaded.

local core = require "bpfscript.core.programs"
local errors = require "bpfscript.util.errors"
local lists = require "bpfscript.util.lists"
local tail_calls = require "bpfscript.bpf.tail_calls"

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

-- These links do not name their attach points in full, so each is matched to one that was found directly.
local KINDS_OF_LINK = {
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
  if attachment.slot then
    parts[2] = ("%s[%d]"):format(attachment.target or "", attachment.slot)
  else
    parts[2] = attachment.target
  end
  if attachment.hook then
    parts[#parts + 1] = attachment.hook
  end
  return table.concat(parts, ":")
end

---Asks only the kinds of attach point that can hold these programs: a walk of all cgroups or processes is slow.
---@param programs table<integer, bs.Program>
---@param of_processes? core.Attachment[]
---@return core.Attachment[]
local function find_attach_points(programs, of_processes)
  local interfaces, cgroups, perf_events, struct_ops
  for _, program in pairs(programs) do
    interfaces = interfaces or ON_INTERFACES[program.type]
    cgroups = cgroups or program.type:find "^cgroup" or program.type == "sock_ops" or program.type == "lsm"
    perf_events = perf_events or ON_PERF_EVENTS[program.type]
    struct_ops = struct_ops or program.type == "struct_ops"
  end
  local found = interfaces and core.attachments "interfaces" or {}
  lists.extend(found, core.attachments "arrays")
  if struct_ops then
    lists.extend(found, core.attachments "struct_ops")
  end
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
    if entry.type_id == link.type_id then
      link.hook = entry.name
    end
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
    if in_kernel[link.program] then
      link.target = in_kernel[link.program]
    else
      local probed = core.describe({ link.other })[1]
      link.target = probed and probed.name or link.target
    end
    link.kind = (link.hook or "tracing"):gsub("^trace_", "")
    link.hook = nil
  end
end

---@param program bs.Program
---@param found core.Attachment
local function add(program, found)
  local kinds = lists.set(found.link > 0 and KINDS_OF_LINK[found.kind] or {})
  for _, known in ipairs(program.attachments) do
    if kinds[known.kind] and known.target and not known.link then
      known.link = found.link
      return
    end
  end
  local attachment = { kind = found.kind, target = found.target, hook = found.hook }
  if found.link > 0 then
    attachment.link = found.link
  end
  if found.kind == "cgroup" and found.hook then
    attachment.hook = found.hook:gsub("^cgroup_", "")
  elseif found.kind == "prog_array" then
    attachment.map, attachment.slot = found.other, found.slot
  end
  table.insert(program.attachments, attachment)
end

---Makes a bare description read as a program that is attached nowhere.
---@param program bs.Program
function attachments.clear(program)
  program.attach = ""
  program.attachments, program.tail_calls, program.extends, program.extensions = {}, {}, {}, {}
end

---The programs that hold freplace programs are added to `by_id`, since those share their attach points.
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
  local links = core.attachments "links"
  local by_id, slots = {}, {}
  for _, program in ipairs(programs) do
    by_id[program.id] = program
    attachments.clear(program)
  end
  relate_extensions(by_id, links)
  links = lists.filter(links, function(link)
    return by_id[link.program]
  end)
  name_traced_functions(links)

  for _, found in ipairs(lists.extend(find_attach_points(by_id, of_processes), links)) do
    if by_id[found.program] then
      add(by_id[found.program], found)
    end
    if found.kind == "prog_array" then
      table.insert(slots, found)
    end
  end

  local callees = tail_calls.read(slots)
  for _, program in ipairs(programs) do
    for _, id in ipairs(program.extends) do
      for _, attachment in ipairs(by_id[id].attachments) do
        if not attachment.slot then
          table.insert(program.attachments, lists.copy(attachment))
        end
      end
    end
    program.attach = table.concat(lists.sorted_keys(lists.set(lists.map(program.attachments, label))), ",")
    program.tail_calls = callees(program)
  end
end

return attachments
