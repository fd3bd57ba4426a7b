-- What the names in brackets mean, for a reader who has only the page.

local glossary = {}

---@type [string, string][]
glossary.ENTRIES = {
  { "[running]", "The thread ran, but too briefly for a sample to catch its stack." },
  { "[new thread]", "The thread had been created, and had not run yet." },
  { "[unsampled]", "Short waits, none of which was sampled for its stack." },
  { "[filtered]", "Waits whose stacks the recording was told to leave out." },
  { "[lost]", "There was no room for the stack, or it could not be read in time." },
  { "[unreadable]", "The process was stuck, so its user stack could not be read." },
  { "[truncated]", "The outer frames of these stacks could not be unwound." },
  { "[unknown]", "Code at an address where nothing was known to be mapped." },
  { "[anon]", "Code that was made at run time, and has no symbols." },
  { "[kernel]", "Kernel code whose symbols were hidden." },
  { "[none]", "These samples have no thread name or no stack." },
  { "[not recorded]", "Time that the timeline lacks." },
  { "[unseen switch]", "Time around a context switch that the kernel hid." },
  { "[preempted]", "The thread could have run on, but had to give up its CPU." },
  { "[queued]", "The thread had been woken, and waited for a CPU." },
  { "[sleeping]", "The thread waited for an event, such as a lock, data or a timer." },
  { "[uninterruptible]", "The thread waited in the kernel, usually for a disk or a kernel lock." },
}

---@param name string
---@return string?
function glossary.meaning(name)
  for _, entry in ipairs(glossary.ENTRIES) do
    if entry[1] == name then
      return entry[2]
    end
  end
end

return glossary
