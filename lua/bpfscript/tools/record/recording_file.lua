-- The file of one recording: checked before it starts, and written somewhere whatever goes wrong.

local bs = require "bpfscript"
local content = require "bpfscript.tools.record.content"
local new_file = require "bpfscript.tools.record.new_file"
local partial = require "bpfscript.tools.record.partial"

local recording_file = {}

---@class bs.RecordingFile
---@field is_stream boolean
---@field shares_stdout boolean
---@field package path string
---@field package format string
---@field package output? bs.Output
---@field package partial? bs.PartialFile
local File = {}
File.__index = File

function File:__tostring()
  return ("recording to %s%s"):format(self.path, self.output and "" or " (closed)")
end

---@param self bs.RecordingFile
local function check_open(self)
  bs.check.self(self, File, "recording file")
  if not self.output then
    bs.errors.misuse "the file is closed"
  end
end

---Keeps FILE.partial up to date while the script waits. A stream has no name to keep it under.
---@param session bs.Session
---@param period? bs.Duration
function File:protect(session, period)
  check_open(self)
  if self.partial then
    bs.errors.misuse "protect: the file has a session already"
  elseif not self.is_stream then
    self.partial = partial.open(session, self.path, period)
  end
end

---Unlike the files that the user did not name, it may take all of the disk.
---@param output bs.Output
---@param whole bs.Content
local function write(output, whole)
  whole.write(function(bytes)
    output:write(bytes)
  end)
  new_file.publish(output, whole.needs_sync)
end

---If that fails, it saves the profile elsewhere, and raises an error that says where.
---@param profile bs.Profile
function File:save(profile)
  check_open(self)
  bs.check.type(profile, "table", "save")
  local has_partial = self.partial and self.partial.path ~= nil
  local _, failure = bs.errors.try(write, self.output, content.of(profile, self.format, has_partial))
  local elsewhere = failure and new_file.write_elsewhere(content.of(profile, "pprof", has_partial), ".pb.gz")
  if self.partial and (elsewhere or not failure) then
    self.partial:remove()
  end
  self:close()
  if failure then
    -- A new error, since that of a closed pipe would end the script without a word.
    local outcome = elsewhere and "the recording is in " .. elsewhere or "no temporary folder could take it"
    bs.errors.raise(failure.kind, ("%s; %s"):format(failure.message, outcome))
  end
end

function File:close()
  bs.check.self(self, File, "recording file")
  if self.output then
    self.output:discard()
    self.output = nil
  end
  if self.partial then
    self.partial:close()
    self.partial = nil
  end
end

---@param path string
---@return bs.RecordingFile
function recording_file.open(path)
  local format = bs.format_of(bs.check.type(path, "string", "bs.record.file")) or "pprof"
  local output = bs.output(path, { keep_old = true, owner_only = true })
  local _, failure = bs.errors.try(function()
    if output.is_terminal then
      bs.script.usage "a recording is not for a terminal: name a file with -o"
    elseif not output.is_stream then
      new_file.try_disk(path)
    end
  end)
  if failure then
    output:discard()
    error(failure)
  end
  local self = {
    path = path,
    format = format,
    output = output,
    is_stream = output.is_stream,
    shares_stdout = output.shares_stdout,
  }
  return setmetatable(self, File)
end

return recording_file
