-- Recognises the kinds of file that people try to load and that we cannot read, and says how to convert each.

local compression = require "bpfscript.util.compression"
local errors = require "bpfscript.util.errors"
local folded = require "bpfscript.formats.folded"
local perf_script = require "bpfscript.formats.perf_script"

local unreadable = {}

---How much of a file is looked at.
unreadable.BYTES = 65536

-- What gperftools, jemalloc and Go's `?debug=1` write.
local LEGACY_PPROF = {
  "^heap profile: +%d+: ",
  "^heap_v2/%d",
  "^%l+ profile: total %d",
  "^%-%-%- contention",
  "^%-%-%- mutex:",
  "^%-%-%- heapz ",
  "^%-%-%- threadz ",
  -- A CPU profile starts with the words 0, 3 and 0, of 8 or 4 bytes and in either byte order.
  "^%z%z%z%z%z%z%z%z\3%z%z%z%z%z%z%z%z%z%z%z%z%z%z%z",
  "^%z%z%z%z%z%z%z%z%z%z%z%z%z%z%z\3%z%z%z%z%z%z%z%z",
  "^%z%z%z%z\3%z%z%z%z%z%z%z",
  "^%z%z%z%z%z%z%z\3%z%z%z%z",
}

---@param line string
---@return boolean
local function is_legacy_pprof(line)
  for _, pattern in ipairs(LEGACY_PPROF) do
    if line:find(pattern) then
      return true
    end
  end
  return false
end

---Raises where a file is plainly of such a kind. Errors are worded to follow the file's name.
---@param content string  the start of the file
---@param path string
function unreadable.refuse(content, path)
  local start = content:sub(1, unreadable.BYTES):gsub("^\239\187\191", "")
  local line = start:match "^%s*([^\r\n]*)"
  local word = (path == "-" or path:find "[^%w_./-]") and "FILE" or path
  if content == "" or content == "\31" then
    errors.raise("bad_data", content == "" and "is empty" or "is cut short")
  elseif content:find "^PERFILE2.%z" or content:find "^2ELIFREP%z" then
    local hint = ("convert it: perf script -i %s %s > perf.txt"):format(word, perf_script.FLAGS)
    errors.raise("unsupported", "is a perf.data file, which bpfscript writes but does not read", hint)
  elseif compression.of(content) then
    errors.raise(
      "unsupported",
      "is compressed or archived, by " .. compression.of(content),
      "unpack it first"
    )
  elseif is_legacy_pprof(line) then
    local hint = ("convert it: go tool pprof -proto PROGRAM %s > converted.pb.gz"):format(word)
    errors.raise("unsupported", "is in one of pprof's legacy formats, which bpfscript does not read", hint)
  elseif content:find "^\255\254" or content:find "^\254\255" then
    errors.raise("bad_data", "is UTF-16 text", "save it as UTF-8")
  elseif folded.split(line) and not line:find "%z%z" then
    -- A binary's first line can end in a digit by chance, but text has no run of NULs.
    return
  elseif line:find "^Attaching %d+ probe" or line:find "^@[%w_]*%[" then
    errors.raise(
      "unsupported",
      "is bpftrace's output, not folded stacks",
      "fold it with FlameGraph's stackcollapse-bpftrace.pl"
    )
  elseif line:find '^%[?%s*{%s*"' or line:find "^[[{]%s*$" then
    errors.raise("bad_data", "is JSON, not a recording or folded stacks")
  elseif line:find "[%z\1-\6\14-\26]" then
    errors.raise("bad_data", "is not a recording, or is damaged")
  end
end

return unreadable
