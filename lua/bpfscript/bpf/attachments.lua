-- Finds where programs are attached, and says so in words that stay the same when a program is reloaded.

local attach_points = require "bpfscript.bpf.attach_points"
local core = require "bpfscript.core.programs"
local errors = require "bpfscript.util.errors"
local lists = require "bpfscript.util.lists"
local tail_calls = require "bpfscript.bpf.tail_calls"

local attachments = {}

---@class bs.Attachment
---@field kind string  "xdp", "tc", "tcx", "cgroup", "tracepoint", "fentry", "freplace", ...
---@field target? string  the interface, cgroup, tracepoint, function, event, socket or map
---@field netns? string  its network namespace, if that is not ours: the name of a mount, or the id of a process
---@field hook? string  "ingress", "inet4_connect", ...
---@field operation? string  the member of a struct_ops
---@field link? integer
---@field map? integer  the id of a program array, devmap or cpumap
---@field slot? integer  in that map

local HAS_SLOTS = lists.set { "prog_array", "devmap", "cpumap" }
-- These links do not name their attach points in full, so each is matched to one that was found directly.
local LINK_OF_KIND = {
  xdp = "xdp",
  tcx = "tcx",
  netkit = "netkit",
  cgroup = "cgroup",
  sockmap = "sockmap",
  netns = "netns",
  perf_event = "perf_event",
  tracepoint = "perf_event",
  kprobe = "perf_event",
  kretprobe = "perf_event",
  uprobe = "perf_event",
  uretprobe = "perf_event",
}

---@param attachment bs.Attachment
---@return string  such as "tc:eth0:ingress", "xdp:eth0@blue" or "prog_array:jump[3]"
local function label(attachment)
  local words = attachment.kind
  if attachment.slot then
    words = ("%s:%s[%d]"):format(words, attachment.target or "", attachment.slot)
  elseif attachment.target then
    words = words .. ":" .. attachment.target
  end
  if attachment.netns then
    words = words .. "@" .. attachment.netns
  end
  return attachment.hook and words .. ":" .. attachment.hook or words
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

-- Newer kernels move each of these events to a PMU of its own.
local CLOCKS = { cpu_clock = "cpu-clock", task_clock = "task-clock" }
---@type table<string, string>?  by type and config
local generic_names

---@param found core.Attachment  on a perf event
---@return string?  as -e takes it
local function name_of_event(found)
  if not generic_names then
    local generic = require "bpfscript.events.generic"
    generic_names = {}
    for _, event in ipairs(lists.map(generic.names(), generic.find)) do
      generic_names[event.type .. " " .. event.config] = event.name
    end
  end
  return CLOCKS[found.target]
    or generic_names[found.event_type .. " " .. found.event_config]
    or found.target and ("%s/config=%s/"):format(found.target, found.event_config)
end

---@param found core.Attachment
---@return bs.Attachment
local function attachment_of(found)
  local attachment = {
    kind = found.kind,
    target = found.event_type and name_of_event(found) or found.target,
    netns = found.netns_name,
    hook = found.hook,
    operation = found.operation,
    link = found.link > 0 and found.link or nil,
  }
  if found.kind == "cgroup" and found.hook then
    attachment.hook = found.hook:gsub("^cgroup_", "")
  elseif HAS_SLOTS[found.kind] then
    attachment.map, attachment.slot = found.other, found.slot
  end
  return attachment
end

---@class bs.AttachmentIndex
---@field unlinked table<string, bs.Attachment[]>  those that were found directly, by what their link would say
---@field on_files table<string, boolean>  by program and label

---@param index bs.AttachmentIndex
---@param program bs.Program
---@param found core.Attachment  links come after all else
local function add(index, program, found)
  local attachment = attachment_of(found)
  local link_kind = LINK_OF_KIND[found.kind]
  local key = link_kind and table.concat({ program.id, link_kind, found.place, found.hook }, " ")
  local unlinked = attachment.link and index.unlinked[key]
  if unlinked and unlinked[1] then
    table.remove(unlinked, 1).link = attachment.link
    return
  elseif unlinked and program.type == "perf_event" then
    -- A profiler has a link on each CPU, and all of those are one place.
    return
  elseif found.pid then
    -- Several processes can have the same socket open, or ones that read alike.
    local words = program.id .. label(attachment)
    if index.on_files[words] then
      return
    end
    index.on_files[words] = true
  end
  table.insert(program.attachments, attachment)
  if key and not attachment.link then
    index.unlinked[key] = lists.extend(index.unlinked[key] or {}, { attachment })
  end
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
---@param of_processes? core.Attachment[]  as for `attach_points.find`
---@param may_be_old? boolean  likewise
function attachments.fill(programs, of_processes, may_be_old)
  local links = core.attachments "links"
  local by_id = {}
  for _, program in ipairs(programs) do
    by_id[program.id] = program
    attachments.clear(program)
  end
  relate_extensions(by_id, links)
  links = lists.filter(links, function(link)
    return by_id[link.program]
  end)
  name_traced_functions(links)

  local found = attach_points.find(by_id, of_processes, may_be_old)
  local index = { unlinked = {}, on_files = {} }
  for _, attachment in ipairs(lists.extend(found, attach_points.name_namespaces(links))) do
    if by_id[attachment.program] then
      add(index, by_id[attachment.program], attachment)
    end
  end

  local callees = tail_calls.read(lists.filter(found, function(attachment)
    return attachment.kind == "prog_array"
  end))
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
