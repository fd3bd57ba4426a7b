-- Describes what an off-CPU recording missed: a count and a sentence for each cause.

local losses = require "bpfscript.util.losses"
local text = require "bpfscript.util.text"

local loss_causes = {}

local MORE_MEMORY = "; a higher ceiling on memory (--memory) makes room"

local COUNTED = {
  { "ring", "stack", "found the ring full, and that time is under [lost]" .. MORE_MEMORY },
  { "stacks", "long wait", "ended before the user stack was read, and [lost] stands for it" },
  { "threads", "ended thread", "found no room, and that time is under [lost]" .. MORE_MEMORY },
  {
    "labels",
    "change",
    "of name or cgroup found no room, and the time before has the new one" .. MORE_MEMORY,
  },
  { "waits", "long wait", "could not be kept singly" .. MORE_MEMORY },
  { "samples", "on-CPU sample", "found the ring full, and the others split the running time" },
  {
    "untracked",
    "thread",
    "could not be followed, because the kernel gave no memory; that time is missing",
    gap = true,
  },
  {
    "unread",
    "thread",
    "stalled in a switch during a read; that time is missing until a later read",
    gap = true,
  },
  { "switches", "switch event", "went unseen, and that time is under the state before" },
  { "mappings", "mapping record", "went unseen, so some frames may lack names" },
}

---@param counts table<string, number>
---@param conditions table<string, boolean>
---@return bs.Losses
function loss_causes.describe(counts, conditions)
  local record = losses.new()
  for _, cause in ipairs(COUNTED) do
    local key, noun, consequence = unpack(cause)
    if counts[key] > 0 then
      local warn = cause.gap and record.warn_of_gap or record.warn
      warn(record, ("%s %s"):format(text.plural(counts[key], noun), consequence))
      record:count(key, counts[key])
    end
  end
  if conditions.table_full then
    record:warn("the table of stacks filled up, and later stacks are under [lost]" .. MORE_MEMORY)
  end
  if conditions.kernel_hidden then
    record:note "kernel frames have no names, because the kernel hides its addresses (kptr_restrict)"
  end
  return record
end

return loss_causes
