-- For each kind of hook, turns a program and its place into the links that a session's start will make.

local cgroups = require "bpfscript.system.cgroups"
local cpus = require "bpfscript.system.cpus"
local errors = require "bpfscript.util.errors"
local links = require "bpfscript.core.links"
local lists = require "bpfscript.util.lists"
local pmus = require "bpfscript.events.pmus"
local sysfs = require "bpfscript.system.sysfs"
local tasks = require "bpfscript.system.tasks"

---@type table<string, fun(request: bs.LinkRequest): bs.PlannedLink[]>
local hooks = {}

local DEFAULT_EVENT, DEFAULT_FREQUENCY = "cpu-clock", 99
local DIRECTIONS = lists.set { "ingress", "egress" }
local ESRCH = 3
local RETURN_PROBES_HINT =
  "outside Go, and if no exception or coroutine switch crosses it, give return_probes = true"

---A link that one call makes.
---@param request bs.LinkRequest
---@param place string
---@param follows table<string, any>
---@param make function  of `core.links`
---@return bs.PlannedLink
local function single_link(request, place, follows, make, ...)
  local arguments = { ... }
  local function attach(keep)
    keep(make(request.file:handle(), request.program.index, unpack(arguments)))
  end
  return { program = request.program, place = place, follows = follows, attach = attach }
end

---@param request bs.LinkRequest
---@param form string  of a place
---@param option? string  that can give it too
---@return any never
local function ask_for_place(request, form, option)
  local program = request.program
  local hint = ('give %sat = { %s = "%s" }'):format(option and option .. ", or " or "", program.name, form)
  errors.raise("not_found", ("its section %s does not say where"):format(program.section), hint)
end

---@param request bs.LinkRequest
---@param prefix string  the kind, with which `at` may begin
---@param form string
---@return string
local function place_of(request, prefix, form)
  local at = request.at and request.at:gsub("^" .. prefix .. ":", "")
  return at or request.named or ask_for_place(request, form)
end

---@param request bs.LinkRequest
---@param option "device"|"cgroup"
---@param at string?
---@return string[]
local function places_from(request, option, at)
  return lists.of(at or request.options[option] or ask_for_place(request, option:upper(), option))
end

---A program on a tracepoint or a probe runs on every CPU, whichever one the event is opened on.
---@return core.LinkPlace
local function everywhere()
  return { pid = -1, cpu = cpus.online()[1] }
end

---@param name "kprobe"|"uprobe"
---@param probed string  the function, or the file
---@param offset integer
---@param is_return boolean
---@return table event
local function probe_event(name, probed, offset, is_return)
  local config, config2 = is_return and "0x1" or "0x0", ("0x%x"):format(offset)
  return { name = name, type = pmus.probe_type(name), config = config, probed = probed, config2 = config2 }
end

---@param place string  such as "vfs_read+0x10"
---@return string name
---@return integer offset
local function split_offset(place)
  local name, offset = place:match "^(.*)%+(%d%w*)$"
  if name and tonumber(offset) then
    return name, tonumber(offset) --[[@as integer]]
  end
  return place, 0
end

---@param request bs.LinkRequest
---@param keep fun(link: core.Link)
---@param event table
---@param place core.LinkPlace
---@return boolean  false if the thread has ended
local function attach_to_event(request, keep, event, place)
  local link, failure = errors.try(links.event, request.file:handle(), request.program.index, event, place)
  if link then
    keep(link)
  elseif failure and failure.errno ~= ESRCH then
    error(failure)
  end
  return link ~= nil
end

function hooks.section(request)
  if request.at then
    local message = ("the section %s fixes its place, so `at` cannot"):format(request.program.section)
    errors.raise("unsupported", message)
  end
  return { single_link(request, (request.program.section:gsub("/", ":", 1)), {}, links.section) }
end

-- Without the kprobe PMU, libbpf would write a probe into tracefs, where it outlives the process.
function hooks.kprobe_section(request)
  pmus.probe_type "kprobe"
  return hooks.section(request)
end

-- The kernel attaches such a program even if it is never going to run it.
function hooks.lsm(request)
  local active = sysfs.read(sysfs.path "kernel/security/lsm")
  if active and not ("," .. active .. ","):find ",bpf," then
    errors.raise("unsupported", "bpf is not among this kernel's active security modules (lsm= at boot)")
  end
  return hooks.section(request)
end

function hooks.raw_tracepoint(request)
  local name = place_of(request, "rawtracepoint", "NAME")
  return { single_link(request, "rawtracepoint:" .. name, {}, links.raw_tracepoint, name) }
end

-- libbpf would need tracefs to be mounted.
function hooks.tracepoint(request)
  local place = place_of(request, "tracepoint", "GROUP:NAME")
  local group, name = place:match "^([^:/]+)[:/]([^:/]+)$"
  local found = group and require("bpfscript.events.tracepoints").find(group, name) or {}
  if not found[1] then
    errors.raise("not_found", "this kernel has no tracepoint " .. place:gsub("/", ":"))
  end
  return lists.map(found, function(event)
    return single_link(request, "tracepoint:" .. event.name, {}, links.event, event, everywhere())
  end)
end

---@param request bs.LinkRequest
---@param kind "kprobe"|"kretprobe"
---@return bs.PlannedLink[]
local function kernel_probe(request, kind)
  local place = place_of(request, kind, "FUNCTION")
  local name, offset = split_offset(place)
  local event = probe_event("kprobe", name, offset, kind == "kretprobe")
  return { single_link(request, kind .. ":" .. place, {}, links.event, event, everywhere()) }
end

function hooks.kprobe(request)
  return kernel_probe(request, "kprobe")
end

function hooks.kretprobe(request)
  return kernel_probe(request, "kretprobe")
end

---@param request bs.LinkRequest
---@param at string
---@param entries_only boolean
---@param offset? integer  within each function
---@return bs.ResolvedPoint[]
local function resolve(request, at, entries_only, offset)
  local child = request.targets.child
  local command = child and child.held and child.argv or nil
  local pids = not command and request.targets.pids[1] and request.targets.pids or nil
  local options =
    { pids = pids, command = command, entries_only = entries_only, unpaired = true, untyped = true }
  options.return_probes, options.offset = request.options.return_probes, offset
  local points = require("bpfscript.events.points").resolve(at, options)
  for _, point in ipairs(points) do
    if point.kind == "span" then
      errors.raise("bad_data", ("%s is a span, and a program needs a single point"):format(at))
    end
  end
  return points
end

---@param request bs.LinkRequest
---@param place string
---@param attach fun(keep: fun(link: core.Link), pid: integer)  to one process, or with -1 to all
---@return bs.PlannedLink
local function in_processes(request, place, attach)
  local targets = request.targets
  local function attach_to_each(keep)
    for _, pid in ipairs(targets.kind == "tasks" and targets:running_pids() or { -1 }) do
      attach(keep, pid)
    end
  end
  return { program = request.program, place = place, follows = { pid = true }, attach = attach_to_each }
end

---A held command is still a copy of this process, whose calls are not the command's.
---@param request bs.LinkRequest
---@return boolean?
local function awaits_exec(request)
  return request.targets.child and request.targets.child.held
end

---A uprobe on any one thread covers its whole process, but the first thread may have ended.
---@param request bs.LinkRequest
---@param keep fun(link: core.Link)
---@param event table
---@param pid integer
local function attach_uprobe(request, keep, event, pid)
  local place = pid == -1 and everywhere() or { pid = pid, cpu = -1, on_exec = awaits_exec(request) }
  if attach_to_event(request, keep, event, place) then
    return
  end
  for _, thread in ipairs(tasks.threads(pid)) do
    if attach_to_event(request, keep, event, { pid = thread.tid, cpu = -1 }) then
      return
    end
  end
end

---A function's ends are its return instructions, unless a return probe cannot crash its process.
---@param request bs.LinkRequest
---@param kind "uprobe"|"uretprobe"
---@return bs.PlannedLink[]
local function user_probe(request, kind)
  local place = place_of(request, kind, "PATH:FUNCTION")
  local name, offset = split_offset(place)
  if offset > 0 and kind == "uretprobe" then
    errors.raise("bad_data", ("%s has an offset, and a return probe needs a whole function"):format(place))
  end
  return lists.map(resolve(request, "uprobe:" .. name, kind == "uprobe", offset), function(point)
    local sites = kind == "uprobe" and point.begins or point.ends
    if not sites[1] then
      local message = ("%s %s"):format(point.name, point.why_unfinished or "never returns")
      errors.raise("unsupported", message, point.why_unfinished and RETURN_PROBES_HINT)
    end
    local shown = point.name:gsub("^uprobe", kind) .. (offset > 0 and ("+0x%x"):format(offset) or "")
    local link = in_processes(request, shown, function(keep, pid)
      for _, site in ipairs(sites) do
        local event = probe_event("uprobe", site.path, site.offset, site.hook == "uretprobe")
        attach_uprobe(request, keep, event, pid)
      end
    end)
    link.notes, link.follows.return_probes = point.notes, kind == "uretprobe"
    return link
  end)
end

function hooks.uprobe(request)
  return user_probe(request, "uprobe")
end

function hooks.uretprobe(request)
  return user_probe(request, "uretprobe")
end

-- libbpf finds the sites again, since it has to tell the program where their arguments are.
function hooks.usdt(request)
  local at = "usdt:" .. place_of(request, "usdt", "PATH:PROVIDER:NAME")
  return lists.map(resolve(request, at, true), function(point)
    local provider, name = point.name:match "([^:]*):([^:]*)$"
    local paths = lists.unique(lists.map(point.begins, function(site)
      return site.path
    end))
    return in_processes(request, point.name, function(keep, pid)
      for _, path in ipairs(paths) do
        keep(links.usdt(request.file:handle(), request.program.index, pid, path, provider, name))
      end
    end)
  end)
end

function hooks.xdp(request)
  return lists.map(places_from(request, "device", request.at), function(device)
    local link =
      single_link(request, "xdp:" .. device, { device = not request.at }, links.device, device, "xdp")
    link.is_exclusive = true
    return link
  end)
end

function hooks.tc(request)
  local device, direction = (request.at or ""):match "^(.-):?([^:]*)$"
  if not DIRECTIONS[direction] then
    device, direction = request.at, nil
  end
  device = device ~= "" and device or nil
  direction = direction or DIRECTIONS[request.named] and request.named
  local follows = { device = not device, direction = not direction or direction == request.options.direction }
  direction = direction or request.options.direction or ask_for_place(request, "ingress", "direction")
  return lists.map(places_from(request, "device", device), function(name)
    return single_link(request, ("tc:%s:%s"):format(name, direction), follows, links.device, name, direction)
  end)
end

function hooks.cgroup(request)
  if request.program.section == "cgroup/skb" then
    errors.raise("bad_data", "its section names no direction", "use cgroup_skb/ingress or cgroup_skb/egress")
  end
  return lists.map(places_from(request, "cgroup", request.at), function(name)
    local folder = cgroups.find(name, cgroups.hierarchy(true)).path
    return single_link(request, "cgroup:" .. folder, { cgroup = not request.at }, links.cgroup, folder)
  end)
end

---@param request bs.LinkRequest
---@param on_cpus integer[]
---@param folders string[]  of cgroups
---@return core.LinkPlace[]
local function sampled_places(request, on_cpus, folders)
  local subjects = lists.map(folders, function(folder)
    return { pid = -1, cgroup = folder }
  end)
  if not folders[1] and request.targets.kind == "tasks" then
    on_cpus = request.options.cpus and on_cpus or { -1 }
    for _, pid in ipairs(request.targets:running_pids()) do
      for _, thread in ipairs(awaits_exec(request) and { { tid = pid } } or tasks.threads(pid)) do
        table.insert(subjects, { pid = thread.tid, inherit = true, on_exec = awaits_exec(request) })
      end
    end
  elseif not folders[1] then
    subjects[1] = { pid = -1 }
  end
  local places, options = {}, request.options
  for _, subject in ipairs(subjects) do
    for _, cpu in ipairs(on_cpus) do
      local place = lists.copy(subject)
      place.cpu, place.period = cpu, options.period
      place.frequency = not options.period and (options.frequency or DEFAULT_FREQUENCY) or nil
      table.insert(places, place)
    end
  end
  return places
end

function hooks.perf_event(request)
  local options = request.options
  -- Beside a pid, a cgroup is for the cgroup programs.
  local folders = lists.map(lists.of(not options.pid and options.cgroup or {}), function(name)
    return cgroups.find(name).path
  end)
  local follows = { cpus = true, frequency = true, period = true, event = not request.at }
  follows.cgroup, follows.pid = folders[1], not folders[1]
  local events = require("bpfscript.events").parse(request.at or options.event or DEFAULT_EVENT)
  return lists.map(events, function(event)
    local function attach(keep)
      local on_cpus = cpus.within(cpus.select(options.cpus or "all"), event.cpus)
      for _, place in ipairs(sampled_places(request, on_cpus, folders)) do
        attach_to_event(request, keep, event, place)
      end
    end
    return {
      program = request.program,
      place = "perf_event:" .. event.name,
      follows = follows,
      attach = attach,
      is_per_cpu = folders[1] ~= nil or request.targets.kind ~= "tasks",
    }
  end)
end

return hooks
