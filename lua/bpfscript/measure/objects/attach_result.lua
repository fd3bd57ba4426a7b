-- What a session of an attached object returns: where its programs were, and how many events came and were lost.

local lists = require "bpfscript.util.lists"
local losses = require "bpfscript.util.losses"
local text = require "bpfscript.util.text"

local attach_result = {}

---@class bs.BufferRow
---@field name string
---@field type "ring"|"perf"
---@field received integer
---@field lost? integer  nil where it is unknown

---@class bs.AttachResult
---@field method "attach"
---@field window bs.Window
---@field attachments { program: string, place: string }[]
---@field buffers bs.BufferRow[]
---@field received integer
---@field lost? integer  nil where it is unknown
---@field complete boolean
---@field notes string[]
---@field warnings string[]
local Result = {}

function Result:__tostring()
  local parts = {}
  parts[1] = text.table(
    { "PROGRAM", "PLACE" },
    lists.map(self.attachments, function(attachment)
      return { attachment.program, attachment.place }
    end)
  )
  local rows = lists.map(self.buffers, function(row)
    return { row.name, row.type, text.number(row.received), row.lost and text.number(row.lost) or "unknown" }
  end)
  if rows[1] then
    table.insert(parts, text.table({ "BUFFER", "TYPE", ">RECEIVED", ">LOST" }, rows))
  end
  if self.notes[1] then
    table.insert(parts, table.concat(self.notes, "\n"))
  end
  return table.concat(parts, "\n\n")
end

local ENLARGE = "read it sooner, or enlarge it with the option `sizes` of bs.object"

---@param buffer bs.ObjectBuffer
---@param totals bs.Sums
---@param record bs.Losses
---@return bs.BufferRow
local function buffer_row(buffer, totals, record)
  local row = { name = buffer.name, type = buffer.type, received = totals.received }
  local name = text.printable(buffer.name)
  if totals.lost > 0 then
    local count = (totals.counts_all_losses and "" or "at least ") .. text.plural(totals.lost, "event")
    record:warn(("%s was full, and lost %s; %s"):format(name, count, ENLARGE))
  end
  if buffer.lacks_cpus then
    record:warn_of_gap(("%s has no buffer on some CPUs, whose events were dropped uncounted"):format(name))
  elseif totals.counts_all_losses or buffer.type == "perf" and totals.near_full == 0 then
    row.lost = totals.lost
  elseif totals.near_full == 0 then
    record:note(("%s does not count the events that it drops, but it was never nearly full"):format(name))
  elseif totals.lost == 0 then
    record:warn_of_gap(
      ("%s was nearly full, and may have dropped events uncounted; %s"):format(name, ENLARGE)
    )
  end
  if buffer.stream:has_unread() then
    record:note(("%s holds events that have not been read"):format(name))
  end
  return row
end

---@param collector bs.ObjectCollector
---@param totals bs.Sums
---@param window bs.Window
---@return bs.AttachResult
function attach_result.make(collector, totals, window)
  local result = { method = "attach", window = window, buffers = {}, received = 0, lost = 0 }
  local record = losses.new()
  for _, note in ipairs(collector.notes) do
    record:note(note)
  end
  result.attachments = lists.map(collector.planned, function(link)
    return { program = link.program.name, place = link.place }
  end)
  for index, buffer in ipairs(collector.buffers) do
    local row = buffer_row(buffer, totals.buffers[index], record)
    result.buffers[index], result.received = row, result.received + row.received
    result.lost = result.lost and row.lost and result.lost + row.lost
  end
  for _, name in ipairs(lists.sorted_keys(totals.misses)) do
    if totals.misses[name] > 0 then
      local sentence = "the kernel skipped %s of %s, since a BPF program was already running on that CPU"
      record:warn(sentence:format(text.plural(totals.misses[name], "run"), text.printable(name)))
    end
  end
  if totals.has_new_cpus then
    record:warn_of_gap "a CPU came online, and perf_event programs did not run on it"
  end
  result.notes, result.warnings, result.complete = record.notes, record.warnings, not record.warnings[1]
  return setmetatable(result, Result)
end

return attach_result
