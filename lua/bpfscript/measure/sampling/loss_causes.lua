-- Describes what a recording missed: a count for each cause, and sentences about the effects.

local text = require "bpfscript.util.text"
local truncation = require "bpfscript.measure.sampling.truncation"

local loss_causes = {}

local MORE_MEMORY = "a higher ceiling on memory (--memory) makes room"
-- Shorter pauses of idle CPUs move a total by less than chance does.
local NOTABLE_PAUSE = 0.05
-- A thread that ends loses about half a sample, so fewer exits than these cost under 5%, or a few samples.
local NOTABLE_EXITS, NOTABLE_EXITS_PER_SAMPLE = 10, 0.1

-- Each has a key of the counts, which is also that in `lost`, a noun and a consequence.
local OTHER_LOSSES = {
  {
    "labels",
    "change",
    "of name or cgroup came too fast or found no room, so some time has the next one; " .. MORE_MEMORY,
  },
  { "waits", "long wait", "could not be kept singly; " .. MORE_MEMORY },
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
  {
    "unreadable",
    "wait",
    "got [unreadable] for a user stack, because the process's memory was locked or could not be read",
  },
  { "switches", "switch event", "went unseen, and that time is under the state before" },
  { "mappings", "mapping record", "went unseen, so some frames may lack names" },
  {
    "unanswered",
    "stack",
    "may lack user frames or their names, because a process, a file system or a debuginfod server did not answer",
  },
}

---@param counts core.RecorderCounts
---@return number  the share of the samples that the recorder did not skip
function loss_causes.share_unwound(counts)
  return counts.skipped > 0 and counts.samples / (counts.samples + counts.skipped) or 1
end

---What any sampled event can miss. It leaves the effect of lost samples to the caller.
---@param counts core.RecorderCounts
---@param advice string  how to get fewer samples, such as "lower the frequency"
---@param record bs.Losses
---@param is_time_exact? boolean  the samples only divide totals that were measured otherwise
function loss_causes.of_samples(counts, advice, record, is_time_exact)
  if counts.skipped > 0 then
    local format = "the recorder could not keep up, so it sampled less often: "
      .. "it kept %s of the samples, chosen at random, and they stand for the rest"
    record:note(format:format(text.percent(loss_causes.share_unwound(counts))))
  end
  if is_time_exact then
    return
  elseif counts.throttles > 0 then
    local format = "the kernel paused sampling %s for interrupting too often, so totals are too low; %s"
    record:warn_of_gap(format:format(text.plural(counts.throttles, "time"), advice))
  end
  if counts.paused > NOTABLE_PAUSE * counts.timed then
    local format = "the kernel left idle CPUs unsampled for %s of the time, "
      .. "so work that followed a long rest may be missing; lower the frequency"
    record:warn_of_gap(format:format(text.percent(counts.paused / math.max(counts.timed, 1))))
  end
end

---@param counts core.RecorderCounts  of events that were opened on each thread
---@return string?
function loss_causes.short_threads(counts)
  if
    counts.exits >= math.max(NOTABLE_EXITS, NOTABLE_EXITS_PER_SAMPLE * (counts.samples + counts.skipped))
  then
    local format = "%s ended, and each had a sampling period of its own, so the total of short processes "
      .. "and threads is too low; sample their cgroup or whole CPUs instead"
    return format:format(text.plural(counts.exits, "thread"))
  end
end

---@param counts core.RecorderCounts
---@param advice string
---@return string?  for a recording that has no [lost] for those samples
function loss_causes.unread_samples(counts, advice)
  if counts.lost_samples > 0 then
    local all = text.plural(counts.lost_samples + counts.skipped + counts.samples, "sample")
    local format = "%s of %s were lost because they were not read in time; %s"
    return format:format(text.number(counts.lost_samples), all, advice)
  end
end

---@param result core.RecorderResult
---@param record bs.Losses
---@return string[] causes  of what is under [lost]
local function count_lost_stacks(result, record)
  local causes = {}
  local function add(key, count, cause)
    record:count(key, count)
    causes[#causes + 1] = count > 0 and cause or nil
  end
  local counts = result.counts
  local obstacle = result.obstacle ~= "" and " and " .. result.obstacle or ""
  add("memory", counts.overflows, ("the memory for stacks (--memory) ran out%s"):format(obstacle))
  add("ring", counts.ring, "stacks found the ring full")
  add("stacks", counts.stacks, "long waits ended before their user stacks were read")
  add("threads", counts.threads, "ended threads found no room in memory (--memory)")
  return causes
end

---The losses that need only their count.
---@param counts table<string, any>  may lack some
---@param record bs.Losses
function loss_causes.of_counts(counts, record)
  for _, cause in ipairs(OTHER_LOSSES) do
    local key, noun, consequence = unpack(cause)
    if (counts[key] or 0) > 0 then
      local warn = cause.gap and record.warn_of_gap or record.warn
      warn(record, ("%s %s"):format(text.plural(counts[key], noun), consequence))
      record:count(key, counts[key])
    end
  end
end

---@param lines string?  the unwinder's notes, one on each line
---@param record bs.Losses
function loss_causes.of_unwinding(lines, record)
  for sentence in (lines or ""):gmatch "[^\n]+" do
    record:note(sentence)
  end
end

---@class bs.LostAmount
---@field is_time boolean
---@field other_cause? string  of something under [lost]

---@param result core.RecorderResult
---@param amount bs.LostAmount
---@param record bs.Losses
function loss_causes.of_recording(result, amount, record)
  local counts = result.counts
  local causes = count_lost_stacks(result, record)
  causes[#causes + 1] = amount.other_cause
  if result.lost > 0 then
    local lost = amount.is_time and text.time(result.lost) or text.plural(result.lost, "event")
    local share = 100 * result.lost / math.max(result.total, result.lost)
    local why = causes[1] and ", because " .. table.concat(causes, "; ") or ""
    record:warn(("[lost] holds %s, which is %.2f%% of the total%s"):format(lost, share, why))
  elseif causes[1] then
    record:warn("some stacks are missing, because " .. table.concat(causes, "; "))
  end
  record:count("samples", counts.lost_samples)

  loss_causes.of_counts(counts, record)
  loss_causes.of_unwinding(result.unwind_notes, record)
  record:note(truncation.note(result, amount.is_time))
  if counts.processes > 0 then
    record:note("some processes lack their executable or command line, for want of room; " .. MORE_MEMORY)
  end
  if counts.evicted > 0 then
    record:warn("the recording reaches less far back than was asked for, because " .. result.obstacle)
  end
  if counts.failures > 0 then
    local format = "the recorder failed %s and went on, so some stacks may be missing: %s"
    record:warn(format:format(text.plural(counts.failures, "time"), result.failure))
  end
end

return loss_causes
