-- Works out where each program of an object goes, from its section and the options. It attaches nothing.

local check = require "bpfscript.util.check"
local errors = require "bpfscript.util.errors"
local hooks = require "bpfscript.measure.objects.hooks"
local lists = require "bpfscript.util.lists"
local text = require "bpfscript.util.text"

local link_plan = {}

-- By the first word of a section's name. The rest of the name is the place.
local HOOK_OF_SECTION = {
  uprobe = "uprobe",
  ["uprobe.s"] = "uprobe",
  uretprobe = "uretprobe",
  ["uretprobe.s"] = "uretprobe",
  usdt = "usdt",
  ["usdt.s"] = "usdt",
  kprobe = "kprobe",
  kretprobe = "kretprobe",
  ["kprobe.multi"] = "kprobe_section",
  ["kretprobe.multi"] = "kprobe_section",
  ["kprobe.session"] = "kprobe_section",
  ksyscall = "kprobe_section",
  kretsyscall = "kprobe_section",
  tp_btf = "section",
  fentry = "section",
  ["fentry.s"] = "section",
  fexit = "section",
  ["fexit.s"] = "section",
  fmod_ret = "section",
  ["fmod_ret.s"] = "section",
  lsm = "lsm",
  ["lsm.s"] = "lsm",
  lsm_cgroup = "cgroup",
}

local HOOK_OF_TYPE = {
  tracepoint = "tracepoint",
  raw_tracepoint = "raw_tracepoint",
  raw_tracepoint_writable = "raw_tracepoint",
  perf_event = "perf_event",
  xdp = "xdp",
  sched_cls = "tc",
  cgroup_device = "cgroup",
  cgroup_skb = "cgroup",
  cgroup_sock = "cgroup",
  cgroup_sock_addr = "cgroup",
  cgroup_sockopt = "cgroup",
  cgroup_sysctl = "cgroup",
  sock_ops = "cgroup",
}

-- One type of program serves all four, so the first word of a place may choose another than the section does.
local PROBES = {
  kprobe = { kernel = "kprobe", kprobe = "kprobe", uprobe = "uprobe" },
  kretprobe = { kernel = "kretprobe", kprobe = "kretprobe", uprobe = "uretprobe" },
}
PROBES.uprobe, PROBES.uretprobe = PROBES.kprobe, PROBES.kretprobe

-- The options that only some programs follow, and those programs.
local FOLLOWERS = {
  { "pid", "uprobe, usdt and perf_event programs" },
  { "cgroup", "cgroup and perf_event programs" },
  { "device", "XDP and tc programs" },
  { "direction", "tc programs" },
  { "return_probes", "uretprobe programs" },
  { "cpus", "perf_event programs" },
  { "event", "perf_event programs" },
  { "frequency", "perf_event programs" },
  { "period", "perf_event programs" },
}

local LEAVE_OUT = "choose the programs to attach with the option `programs`"

---@class bs.PlannedLink
---@field program core.ObjectProgram
---@field place string  such as "tracepoint:sched:sched_switch"
---@field follows table<string, any>  the options that it obeys; a child counts as `pid`
---@field attach fun(keep: fun(link: core.Link))
---@field notes? string[]
---@field is_exclusive? boolean  no other program can have its place
---@field is_per_cpu? boolean

---@class bs.LinkRequest
---@field file bs.ObjectFile
---@field program core.ObjectProgram
---@field options bs.AttachOptions
---@field targets bs.Targets
---@field named? string  what follows the first slash of the section's name
---@field at? string  the place that the option `at` gives

---Says which program a failure is about.
---@param program core.ObjectProgram
---@param place string?
---@param action function
---@return any result
function link_plan.naming_failures(program, place, action, ...)
  local result, failure = errors.try(action, ...)
  if failure then
    local cause = failure.message:gsub("^cannot %l+ it: ", "")
    local where = place and " to " .. place or ""
    failure.message = text.printable(("cannot attach %s%s: %s"):format(program.name, where, cause))
    failure.hint = failure.hint or (failure.detail or ""):match "libbpf: ([^\n]*)\n?$"
    error(failure)
  end
  return result
end

---@param hook string  of the program's section
---@param place string?
---@return string hook
---@return string? place  without a first word that chose the hook
local function hook_for(hook, place)
  local word, rest = (place or ""):match "^(%l+):([^:].*)$"
  local chosen = PROBES[hook] and (PROBES[hook][word] or PROBES[word] and word)
  return chosen or hook, chosen and rest or place
end

---@param request bs.LinkRequest
---@return bs.PlannedLink[]
local function links_of(request)
  local program = request.program
  local word, named = program.section:match "^([^/]*)/?(.*)"
  local hook = HOOK_OF_SECTION[word] or HOOK_OF_TYPE[program.type]
  if not hook or hook == "xdp" and (named:find "^devmap" or named:find "^cpumap") then
    errors.raise("unsupported", ("attach does not take the section %s"):format(program.section), LEAVE_OUT)
  end
  request.named = named ~= "" and named or nil
  local places, planned = lists.of((request.options.at or {})[program.name] or {}), {}
  for index = 1, math.max(1, #places) do
    local one = lists.copy(request)
    local chosen, place = hook_for(hook, places[index])
    one.at = place
    lists.extend(planned, hooks[chosen](one))
  end
  return planned
end

---@param planned bs.PlannedLink[]
---@return bs.PlannedLink[]  with each program once at each place, or it would see every hit twice
local function without_repeats(planned)
  local seen, holders = {}, {}
  return lists.filter(planned, function(link)
    local name, holder = link.program.name, holders[link.place]
    if link.is_exclusive and holder and holder ~= name then
      local message = ("%s and %s cannot both be attached to %s"):format(holder, name, link.place)
      errors.raise("ambiguous", text.printable(message), LEAVE_OUT)
    end
    local key = name .. " " .. link.place
    local is_new = not seen[key]
    seen[key], holders[link.place] = true, name
    return is_new
  end)
end

---@param planned bs.PlannedLink[]
---@param option string
---@return string[] names  of the programs that do not follow it
---@return boolean  some program does
local function ignoring(planned, option)
  local names = lists.map(planned, function(link)
    return not link.follows[option] and link.program.name or nil
  end)
  return lists.unique(names), #names < #planned
end

---@param planned bs.PlannedLink[]
---@param options bs.AttachOptions
---@param targets bs.Targets
---@return string[] notes  about the programs that a target does not narrow
local function check_options_are_followed(planned, options, targets)
  for _, entry in ipairs(FOLLOWERS) do
    local option, followers = entry[1], entry[2]
    local names, is_followed = ignoring(planned, option)
    if options[option] and not is_followed then
      local message = ("the option %s would have no effect on %s"):format(option, lists.some_of(names))
      local hint = ("it is for %s, where `at` or their section does not decide"):format(followers)
      if option == "pid" then
        hint = ("it is for %s; others have to filter for themselves, as by a global"):format(followers)
      end
      errors.raise("unsupported", text.printable(message), hint)
    end
  end
  local notes = {}
  local limits = { pid = targets.kind == "tasks" and targets.title }
  limits.cgroup, limits.cpus = options.cgroup and "the given cgroups", options.cpus and "the given CPUs"
  for _, option in ipairs { "pid", "cgroup", "cpus" } do
    local names = ignoring(planned, option)
    if limits[option] and names[1] then
      local verb = names[2] and "are" or "is"
      table.insert(notes, ("%s %s not limited to %s"):format(lists.some_of(names), verb, limits[option]))
    end
  end
  return notes
end

---@param file bs.ObjectFile
---@param options bs.AttachOptions
---@param targets bs.Targets
---@return bs.PlannedLink[]
---@return string[] notes
function link_plan.make(file, options, targets)
  local programs = options.programs and file:select(options.programs) or file.programs
  if not programs[1] then
    errors.raise("not_found", file.path .. " has no programs")
  end
  local chosen, planned = lists.set(programs), {}
  for name, places in pairs(options.at or {}) do
    if not chosen[file:program(check.type(name, "string", "attach: at: a program's name"))] then
      errors.misuse("attach: at: %s is not among the `programs`", name)
    end
    check.strings(places, "attach: at: " .. name)
  end
  for _, program in ipairs(programs) do
    local request = { file = file, program = program, options = options, targets = targets }
    lists.extend(planned, link_plan.naming_failures(program, nil, links_of, request))
  end
  planned = without_repeats(planned)
  local notes = check_options_are_followed(planned, options, targets)
  for _, link in ipairs(planned) do
    lists.extend(notes, link.notes or {})
  end
  return planned, lists.map(notes, text.printable)
end

return link_plan
