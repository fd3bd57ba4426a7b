-- Finds what keeps programs loaded besides their attachments: processes' descriptors, and pins.

local bit = require "bit"
local core = require "bpfscript.core.programs"
local errors = require "bpfscript.util.errors"
local files = require "bpfscript.core.files"
local inspectable = require "bpfscript.system.inspectable"
local lists = require "bpfscript.util.lists"

local holders = {}

---@class bs.Holder
---@field pid integer
---@field comm string

local SMALL_FILE = 65536
local HOLDS_PROGRAM = lists.set { "anon_inode:bpf-prog", "anon_inode:bpf_link", "anon_inode:bpf-link" }
local PERF_EVENT, SOCKET = "anon_inode:[perf_event]", "socket:"
-- bs_statistics_hold sets this flag, so that a measurement is not taken for the owner of what it measures.
local O_APPEND = 1024

---@param details string  of a descriptor, from fdinfo
---@return boolean
local function is_held_to_measure(details)
  return bit.band(tonumber(details:match "\nflags:%s*(%d+)" or "0", 8), O_APPEND) ~= 0
end

---@param pid integer  of one that is inspectable
---@return table<integer, boolean> ids  of the programs that it holds
---@return core.Attachment[] attachments  made through its perf events
---@return boolean may_hold_more  on its sockets and sampling perf events, which /proc does not show
function holders.of_process(pid)
  local ids, attachments, may_hold_more = {}, {}, false
  for _, fd in ipairs(files.list(("/proc/%d/fd"):format(pid)) or {}) do
    local kind = files.read_link(("/proc/%d/fd/%s"):format(pid, fd))
    may_hold_more = may_hold_more or kind == PERF_EVENT or (kind or ""):sub(1, #SOCKET) == SOCKET
    if HOLDS_PROGRAM[kind] then
      local details = files.read(("/proc/%d/fdinfo/%s"):format(pid, fd), SMALL_FILE) or ""
      if not is_held_to_measure(details) then
        ids[tonumber(details:match "\nprog_id:%s*(%d+)") or 0] = true
      end
    elseif kind == PERF_EVENT then
      for _, attachment in ipairs(core.attachments("perf_event", pid, tonumber(fd))) do
        ids[attachment.program] = true
        attachments[#attachments + 1] = attachment
      end
    end
  end
  return ids, attachments, may_hold_more
end

---@return table<integer, bs.Holder[]> by_program
---@return core.Attachment[] attachments  made through perf events
function holders.of_all_processes()
  local by_program, attachments = {}, {}
  for _, pid in ipairs(inspectable.pids()) do
    local ids, more = holders.of_process(pid)
    lists.extend(attachments, more)
    local comm = next(ids) and files.read(("/proc/%d/comm"):format(pid), SMALL_FILE)
    if comm then
      local name = comm:gsub("\n$", "")
      for id in pairs(ids) do
        by_program[id] = lists.extend(by_program[id] or {}, { { pid = pid, comm = name } })
      end
    end
  end
  return by_program, attachments
end

---@param by_program table<integer, bs.Holder[]>  gains the processes whose sockets and perf events those are
---@param found core.Attachment[]
function holders.add_those_of(by_program, found)
  local gained = {}
  for _, attachment in ipairs(found) do
    local id = attachment.program
    if attachment.pid then
      gained[id] = gained[id] or {}
      gained[id][attachment.pid] = { pid = attachment.pid, comm = attachment.comm }
    end
  end
  for id, by_pid in pairs(gained) do
    for _, holder in ipairs(by_program[id] or {}) do
      by_pid[holder.pid] = holder
    end
    by_program[id] = lists.map(lists.sorted_keys(by_pid), function(pid)
      return by_pid[pid]
    end)
  end
end

---@param folder string
---@param by_program table<integer, string[]>
local function add_pins(folder, by_program)
  local names = files.list(folder) or {}
  table.sort(names)
  for _, name in ipairs(names) do
    local path = folder .. "/" .. name
    local status = not files.read_link(path) and files.status(path)
    if status and status.type == "folder" then
      add_pins(path, by_program)
    elseif status then
      local id = errors.try(core.pinned, path) or 0
      by_program[id] = lists.extend(by_program[id] or {}, { path })
    end
  end
end

---@return table<integer, string[]> by_program  the paths at which it, or a link of it, is pinned
---@return table<integer, string> tops  by program: what lies at the top of the bpffs on the way to its first pin
function holders.pins()
  local by_program, tops = {}, {}
  for _, mount in ipairs(require("bpfscript.system.sysfs").mounts "bpf") do
    add_pins(mount.path, by_program)
    for id, paths in pairs(by_program) do
      tops[id] = tops[id] or mount.path .. paths[1]:match("/[^/]*", #mount.path + 1)
    end
  end
  -- One mount may lie over another, or inside it.
  for id, paths in pairs(by_program) do
    by_program[id] = lists.unique(paths)
  end
  return by_program, tops
end

return holders
