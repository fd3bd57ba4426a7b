-- The file of one recording: checked before it starts, and written somewhere whatever goes wrong.

local bs = require "bpfscript"
local new_file = require "bpfscript.tools.record.new_file"
local partial = require "bpfscript.tools.record.partial"

local recording_file = {}

---@class bs.RecordingFile
---@field is_stream boolean
---@field shares_stdout boolean
---@field package path string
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

---@param profile bs.Profile
---@return string? path
local function save_elsewhere(profile)
  return new_file.write_elsewhere(profile:render "pprof", ".pb.gz")
end

---If that fails, it saves the profile elsewhere, and raises an error that says where.
---@param profile bs.Profile
function File:save(profile)
  check_open(self)
  local _, failure = bs.errors.try(bs.check.type(profile, "table", "save").save, profile, self.output)
  local elsewhere = failure and bs.errors.try(save_elsewhere, profile)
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
  bs.format_of(bs.check.type(path, "string", "bs.record.file"))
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
  local self =
    { path = path, output = output, is_stream = output.is_stream, shares_stdout = output.shares_stdout }
  return setmetatable(self, File)
end

return recording_file
