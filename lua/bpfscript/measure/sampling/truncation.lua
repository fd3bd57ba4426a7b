-- The note that says why a recording has much under [truncated].

local lists = require "bpfscript.util.lists"
local text = require "bpfscript.util.text"

local truncation = {}

local NOTABLE_SHARE = 0.01
-- A few samples of a short recording are not worth a note.
local LEAST_NANOSECONDS, LEAST_EVENTS = 100e6, 100
local NOTABLE_SHARE_OF_CAUSES = 0.2

-- By the keys of the counts.
local CAUSES = {
  {
    "cut_at_copy",
    "stacks go on beyond what was copied of them (--call-graph dwarf,SIZE, or stack_size, copies up to 1M)",
  },
  { "cut_at_depth", "stacks are deeper than 1,023 frames" },
  { "cut_without_rule", "some code has neither unwinding rules nor a frame pointer, or could not be read" },
  { "cut_without_mapping", "some code lies where no mapping is known" },
  { "cut_in_32_bits", "32-bit code is not unwound" },
}

---@param result core.RecorderResult
---@param is_time boolean
---@return string?
function truncation.note(result, is_time)
  local counts, all = result.counts, 0
  if
    result.truncated <= NOTABLE_SHARE * result.total
    or result.truncated < (is_time and LEAST_NANOSECONDS or LEAST_EVENTS)
  then
    return nil
  end
  for _, cause in ipairs(CAUSES) do
    all = all + counts[cause[1]]
  end
  local causes = lists.map(CAUSES, function(cause)
    return counts[cause[1]] > 0 and counts[cause[1]] >= NOTABLE_SHARE_OF_CAUSES * all and cause[2] or nil
  end)
  if counts.cut_at_copy > 0 and result.copy_obstacle then
    table.insert(causes, "the copy of a sample's stack could not grow, as " .. result.copy_obstacle)
  end
  local why = causes[1] and ", because " .. table.concat(causes, "; ") or ""
  return ("%s of the total is [truncated]%s"):format(text.percent(result.truncated / result.total), why)
end

return truncation
