-- bs.record: the parts of record.lua, for scripts that want its flags or its files.

local record = {}

---Adds record.lua's flags to a parser.
---@param parser table
function record.flags(parser)
  require("bpfscript.tools.record.record_flags").define(parser)
end

---Raises a usage error if the flags do not go together.
---@param flags table
---@return table options  of bs.offcpu with --off-cpu, else of bs.oncpu; without `child`
function record.options(flags)
  return require("bpfscript.tools.record.record_flags").options(flags)
end

---Adds only those of record.lua's flags that choose what to record.
---@param parser table
function record.target_flags(parser)
  require("bpfscript.tools.record.record_flags").define_targets(parser)
end

---@param flags table
---@return table options  of bs.offcpu or bs.oncpu, for those flags
function record.targets(flags)
  return require("bpfscript.tools.record.record_flags").targets(flags)
end

---Raises now if the file cannot be written.
---@param path string
---@return bs.RecordingFile
function record.file(path)
  return require("bpfscript.tools.record.recording_file").open(path)
end

---@param path string  of a recording
---@return string[] paths  of the partial files that recordings to it have left, or are writing
function record.partials(path)
  return require("bpfscript.tools.record.partial").list(path)
end

---Raises now if no file can be written there.
---@param path string
---@param keep? integer|bs.Retention
---@return bs.Rotation
function record.rotation(path, keep)
  return require("bpfscript.tools.record.rotation").open(path, keep)
end

---Shows on a terminal that a session records, until it is closed.
---@param session bs.Session
---@param length? number  in seconds
---@return bs.Progress
function record.progress(session, length)
  return require("bpfscript.tools.record.progress").open(session, length)
end

---@param profile bs.Profile
---@return string  one line: how long it is, and how its time splits
function record.summary(profile)
  return require("bpfscript.tools.record.progress").summary(profile)
end

return record
