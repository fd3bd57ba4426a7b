-- Writes a recording: a gzipped pprof file, as docs/recording-format.md describes it.

local check = require "bpfscript.util.check"
local errors = require "bpfscript.util.errors"
local extra_records = require "bpfscript.formats.extra_records"
local lists = require "bpfscript.util.lists"
local model = require "bpfscript.profile.model"
local pprof_encoder = require "bpfscript.core.pprof_encoder"

local pprof_writer = {}

pprof_writer.FIRST_COMMENT = "bpfscript format: " .. model.VERSION

---@param about bs.Profile|bs.ProfileAbout
---@return string[]  all but the first
function pprof_writer.comments(about)
  local lines = {}
  for _, name in ipairs { "host", "method", "event" } do
    if about[name] then
      lines[#lines + 1] = ("%s: %s"):format(name, about[name])
    end
  end
  for _, cause in ipairs(lists.sorted_keys(about.lost)) do
    lines[#lines + 1] = ("lost: %.17g %s"):format(about.lost[cause], cause)
  end
  for _, note in ipairs(about.notes) do
    lines[#lines + 1] = "note: " .. note
  end
  for _, warning in ipairs(about.warnings) do
    lines[#lines + 1] = "warning: " .. warning
  end
  lines[#lines + 1] = "gap: " .. (about.gap and "yes" or "no")
  return lines
end

---@param profile bs.Profile
---@return string name
---@return string unit
function pprof_writer.total_type(profile)
  local samples = profile.tables[1]
  local first = samples and samples:size() > 0 and samples:sample(1, {})
  if profile.unit ~= model.NANOSECONDS then
    return profile.event or profile.unit, profile.unit
  elseif first and not first.state and profile.event then
    -- Time from another tool's file has no states, and need not be wall time.
    return profile.event, profile.unit
  end
  return "wall", profile.unit
end

---@param encoder core.PprofEncoder
---@param tables core.SampleTable[]
---@param put bs.PutBytes
function pprof_writer.write_samples(encoder, tables, put)
  for _, samples in ipairs(tables) do
    local next_id = 1
    while next_id <= samples:size() do
      next_id = encoder:samples(samples, next_id)
      put(encoder:take())
    end
  end
end

---@param profile bs.Profile
---@param options table
---@param put bs.PutBytes
function pprof_writer.write(profile, options, put)
  check.options(options, {}, "the format pprof")
  local encoder, window = pprof_encoder.new(), profile.window or {}
  errors.finally(function()
    pprof_writer.write_samples(encoder, profile.tables, put)
    encoder:waits(profile.wait_list)
    extra_records.write(encoder, profile.extras, put)
    encoder:comment(pprof_writer.FIRST_COMMENT)
    for _, comment in ipairs(pprof_writer.comments(profile)) do
      encoder:comment(comment)
    end
    encoder:window(window.start and window.start * 1e9, window.length)
    -- The type comes last, so that a file is refused if it is cut short after it was unpacked.
    encoder:type(pprof_writer.total_type(profile))
    encoder:end_member()
    put(encoder:take())
  end, function()
    encoder:close()
  end)
end

return pprof_writer
