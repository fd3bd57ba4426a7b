-- Finds the hooks that run a program, in enough detail to tell what they cost and which programs share them.

local core = require "bpfscript.core.hooks"
local errors = require "bpfscript.util.errors"
local lists = require "bpfscript.util.lists"

local hook_sites = {}

---@class bs.HookSite
---@field key string  the same for all programs on one hook
---@field name? string  of its function or tracepoint in the kernel
---@field family bs.HookFamily
---@field is_return boolean
---@field is_multi? boolean
---@field instructions? core.InstructionKind[]  those that may lie under a uprobe
---@field pid? integer  to which a uprobe is known to be limited

-- The cheapest and the dearest, for a file that cannot be read.
local ANY_INSTRUCTION = { "emulated", "stepped" }
-- These call the function from the trampoline, as fexit does.
local TRAMPOLINES = { fentry = "entry", fexit = "return", modify_return = "return", lsm_mac = "return" }
local PROBES = lists.set { "uprobe", "uretprobe", "kprobe", "kretprobe", "tracepoint" }
local LINKS = lists.set { "perf_event", "uprobe_multi", "kprobe_multi" }

---@param attachment bs.Attachment
---@return core.LinkPlaces?
local function places_of(attachment)
  if PROBES[attachment.kind] and attachment.target then
    local name, offset = attachment.target:match "^(.*)%+(0x%x+)$"
    return { kind = attachment.kind, name = name or attachment.target, offsets = { tonumber(offset or "0") } }
  end
  return attachment.link and errors.try(core.link_places, attachment.link) or nil
end

---The kernel keeps a path as it was given, so it means what it meant to the process that attached the probe.
---@param places core.LinkPlaces
---@param holder? bs.Holder
---@return string? root
---@return string? path
local function file_of(places, holder)
  local path, process = places.name, holder and "/proc/" .. holder.pid
  if places.is_multi and places.pid then
    return ("/proc/%d/root"):format(places.pid), path
  elseif path:find "^/proc/%d" then
    return nil, path
  elseif path:find "^/proc/self/" then
    return nil, process and process .. path:sub(#"/proc/self" + 1)
  elseif not path:find "^/" then
    return nil, process and process .. "/cwd/" .. path
  end
  return process and process .. "/root", path
end

---A file system that does not answer would hold up the session. A file's status may come from a cache all the same.
---@param readers core.Readers
---@param path string
---@return boolean
local function answers(readers, path)
  return readers:is_file(path) and not readers:blocks(path)
end

---@param places core.LinkPlaces
---@param holder? bs.Holder
---@param readers core.Readers
---@return string identity  of the file
---@return core.InstructionKind[]?  by offset
local function read_file(places, holder, readers)
  local root, path = file_of(places, holder)
  local whole_path = path and (root or "") .. path
  local status = whole_path
    and errors.try(answers, readers, whole_path)
    and require("bpfscript.core.files").status(whole_path)
  if not status then
    return places.name
  end
  local identity = ("%.0f %.0f"):format(status.device, status.inode)
  return identity, (errors.try(core.instruction_kinds, root, path, places.offsets))
end

---@param places core.LinkPlaces
---@param holder? bs.Holder
---@param readers core.Readers
---@return bs.HookSite[]
local function uprobe_sites(places, holder, readers)
  local file, instructions = read_file(places, holder, readers)
  local sites = {}
  for position, offset in ipairs(places.offsets) do
    sites[position] = {
      key = ("uprobe %s %.0f"):format(file, offset),
      family = "uprobe",
      is_return = places.kind == "uretprobe",
      is_multi = places.is_multi,
      instructions = instructions and { instructions[position] } or ANY_INSTRUCTION,
      pid = places.pid,
    }
  end
  return sites
end

---@param family bs.HookFamily
---@param name? string
---@param is_return boolean
---@param attachment bs.Attachment
---@return bs.HookSite  which is shared with no other, if it has no name
local function kernel_site(family, name, is_return, attachment)
  local key = ("%s %s"):format(family, name or attachment.link or attachment)
  return { key = key, name = name, family = family, is_return = is_return }
end

---@param attachment bs.Attachment
---@param places core.LinkPlaces
---@return bs.HookSite?
---@return string? reason
local function perf_site(attachment, places)
  local name = places.name ~= "" and places.name or nil
  if places.kind == "tracepoint" then
    local side = places.name:match "^sys_(%l+)_."
    local is_syscall = side == "enter" or side == "exit"
    return kernel_site(is_syscall and "syscall" or "tracepoint", name, side == "exit", attachment)
  elseif jit.arch == "x64" and (places.offsets[1] or 0) > 0 then
    return nil, "a kprobe inside a function may be a jump or a trap"
  end
  local site = kernel_site("kprobe", name, places.kind == "kretprobe", attachment)
  site.key, site.is_multi = ("%s %d"):format(site.key, places.offsets[1] or 0), places.is_multi
  return site
end

---@param program bs.Program
---@param attachment bs.Attachment
---@param readers fun(): core.Readers
---@return bs.HookSite[]?
---@return string? reason
local function sites_of(program, attachment, readers)
  local kind = attachment.kind
  if kind == "raw_tracepoint" then
    return { kernel_site("raw_tracepoint", attachment.target, false, attachment) }
  elseif TRAMPOLINES[kind] then
    return { kernel_site("trampoline", attachment.target, TRAMPOLINES[kind] == "return", attachment) }
  elseif kind == "prog_array" or kind == "iter" then
    return {}
  elseif not (PROBES[kind] or LINKS[kind]) then
    return nil, ("there is no trial for hooks of the kind %s"):format(kind)
  end
  local places = places_of(attachment)
  if not places then
    return nil, "the kernel does not say where its link leads"
  elseif places.kind:find "^u" then
    return uprobe_sites(places, program.holders and program.holders[1], readers())
  end
  local site, reason = perf_site(attachment, places)
  return site and { site }, reason
end

---@class bs.ProgramHooks
---@field sites bs.HookSite[]
---@field reason? string  why the cost of some hook cannot be known
---@field is_iterator? boolean  a reader runs it, and no hook

---@param programs bs.Program[]  with their holders, where those are known
---@return table<integer, bs.ProgramHooks>  by id
function hook_sites.of(programs)
  local opened
  local function readers()
    opened = opened or require("bpfscript.core.readers").open()
    return opened
  end
  return errors.finally(function()
    local found = {}
    for _, program in ipairs(programs) do
      local hooks = { sites = {} }
      for _, attachment in ipairs(program.attachments) do
        local sites, reason = sites_of(program, attachment, readers)
        lists.extend(hooks.sites, sites or {})
        hooks.reason = hooks.reason or reason
        hooks.is_iterator = hooks.is_iterator or attachment.kind == "iter"
      end
      found[program.id] = hooks
    end
    return found
  end, function()
    if opened then
      opened:close()
    end
  end)
end

return hook_sites
