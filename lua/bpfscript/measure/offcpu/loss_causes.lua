-- Describes what an off-CPU recording missed: a count and a sentence for each cause.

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
  { "untracked", "thread", "could not be followed, because the kernel gave no memory; that time is missing" },
  { "unread", "thread", "stalled in a switch during a read; that time is missing until a later read" },
  { "switches", "switch event", "went unseen, and that time is under the state before" },
  { "mappings", "mapping record", "went unseen, so some frames may lack names" },
}

local CONDITIONS = {
  { "table_full", "the table of stacks filled up, and later stacks are under [lost]" .. MORE_MEMORY },
  { "kernel_hidden", "kernel frames have no names, because the kernel hides its addresses (kptr_restrict)" },
}

---@param counts table<string, number>
---@param conditions table<string, boolean>
---@return table<string, number> lost
---@return string[] notes
function loss_causes.describe(counts, conditions)
  local lost, notes = {}, {}
  for _, cause in ipairs(COUNTED) do
    local key, noun, consequence = unpack(cause)
    if counts[key] > 0 then
      lost[key] = counts[key]
      notes[#notes + 1] = ("%s %s"):format(text.plural(counts[key], noun), consequence)
    end
  end
  for _, condition in ipairs(CONDITIONS) do
    local key, note = unpack(condition)
    if conditions[key] then
      notes[#notes + 1] = note
    end
  end
  return lost, notes
end

return loss_causes
