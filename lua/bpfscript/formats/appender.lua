-- bs.appender: a recording that grows. Each profile becomes a gzip member with further fields of one pprof message.

local check = require "bpfscript.util.check"
local errors = require "bpfscript.util.errors"
local extra_records = require "bpfscript.formats.extra_records"
local lists = require "bpfscript.util.lists"
local merge = require "bpfscript.profile.merge"
local pprof_encoder = require "bpfscript.core.pprof_encoder"
local pprof_writer = require "bpfscript.formats.pprof_writer"
local profile = require "bpfscript.profile"
local span_numbers = require "bpfscript.profile.span_numbers"
local wait_parts = require "bpfscript.profile.wait_parts"

local appender = {}

local RECURRED =
  "some of these notes applied again later, so their figures cover only a part of the recording"

---@class bs.Appender
---@field package output { write: fun(self: any, bytes: string) }
---@field package encoder? core.PprofEncoder  none after a failure
---@field package about? bs.ProfileAbout  of all profiles so far
---@field package host? string  of the first
---@field package comments table<string, boolean>  those of `about`
---@field package wordings table<string, string>  the first note of each wording
---@field package open_waits bs.OpenWaits
---@field package span_numbers bs.SpanNumbers
---@field package has_start? boolean
local Appender = {}
Appender.__index = Appender

function Appender:__tostring()
  return "appender to " .. tostring(self.output)
end

---@param note string
---@return string  what it has in common with the same note on other figures
local function wording_of(note)
  return (note:gsub("%d[%d.,]* ?[num]?s%f[%A]", "0"):gsub("%d[%d.,]*", "0"))
end

---Notes would pile up if each interval's figures made a new one.
---@param self bs.Appender
---@param added bs.Profile
---@return bs.ProfileAbout  with the first note of each wording in place of later ones
local function without_new_figures(self, added)
  local about, has_recurred = lists.copy(added), false
  local function first_wording(note)
    local wording = wording_of(note)
    self.wordings[wording] = self.wordings[wording] or note
    return self.wordings[wording]
  end
  about.notes = lists.map(added.notes, function(note)
    has_recurred = has_recurred or first_wording(note) ~= note
    return first_wording(note)
  end)
  about.warnings = lists.map(added.warnings, first_wording)
  about.notes[#about.notes + 1] = has_recurred and RECURRED or nil
  return about
end

---A later comment on the host, a loss or the gap replaces an earlier one.
---@param self bs.Appender
---@param encoder core.PprofEncoder
local function encode_about(self, encoder)
  local about = assert(self.about)
  local comments, window = pprof_writer.comments(about), about.window or {}
  for _, comment in ipairs(comments) do
    if not self.comments[comment] then
      encoder:comment(comment)
    end
  end
  self.comments = lists.set(comments)
  encoder:window(not self.has_start and window.start and window.start * 1e9 or nil, window.length)
  self.has_start = self.has_start or window.start ~= nil
end

---@param self bs.Appender
---@param encoder core.PprofEncoder
---@param added bs.Profile
local function write(self, encoder, added)
  local function put(bytes)
    if bytes ~= "" then
      self.output:write(bytes)
    end
  end
  if not self.about then
    -- A member of its own, so that the file opens even if the first profile is not written whole.
    encoder:comment(pprof_writer.FIRST_COMMENT)
    encoder:comment "appended: yes"
    encoder:type(pprof_writer.total_type(added))
    encoder:end_member()
    self.host = added.host
  end
  local about = without_new_figures(self, added)
  self.about = merge.about(self.about and { self.about, about } or { about })
  added = added.host ~= self.host and merge.with_host(added) or added
  added = self.span_numbers:claim(added)
  pprof_writer.write_samples(encoder, added.tables, put)
  encoder:waits(wait_parts.mark(added, self.open_waits))
  extra_records.write(encoder, added.extras, put)
  encode_about(self, encoder)
  encoder:end_member()
  put(encoder:take())
end

---@param added bs.Profile
function Appender:append(added)
  check.self(self, Appender, "appender")
  if not profile.is(added) then
    errors.misuse("append: expected a profile, got %s", type(added))
  end
  local encoder = self.encoder
  if not encoder then
    errors.raise(
      "system",
      "cannot append to a recording that is closed, or whose last part was not written whole"
    )
  end
  merge.check_units(self.about or added, added, "append to", "a recording", "a profile")
  self.encoder = nil
  errors.closing_on_failure(assert(encoder), write, self, encoder, added)
  self.encoder = encoder
end

---Frees what it remembers of the file, which the garbage collector would otherwise do.
function Appender:close()
  check.self(self, Appender, "appender")
  if self.encoder then
    self.encoder:close()
    self.encoder = nil
  end
end

---@param output bs.Output|{ write: fun(self: any, bytes: string) }
---@return bs.Appender
function appender.new(output)
  if type(output) ~= "table" or type(output.write) ~= "function" then
    errors.misuse("bs.appender: expected what bs.output returns, got %s", type(output))
  end
  local self = {
    output = output,
    encoder = pprof_encoder.new(),
    comments = {},
    wordings = {},
    open_waits = {},
    span_numbers = span_numbers.new(),
  }
  return setmetatable(self, Appender)
end

return appender
