-- How many bytes does a command read from each file?
--   bpfscript examples/bytes_by_file.lua COMMAND...
local bs = require "bpfscript"

local child = bs.spawn(arg[1] and { unpack(arg) } or bs.script.usage "expected a command")
-- All of these take the file first. What a command maps into memory or passes to sendfile is not seen.
local at = { "syscall:read", "syscall:readv", "syscall:pread*", "syscall:copy_file_range", "syscall:splice" }
local result = bs.counters({ at = at, by = "file(arg0)", value = "retval", child = child }):run()

local bytes = {}
for _, row in ipairs(result.rows) do
  if row.is_value and row.key then
    bytes[row.key] = (bytes[row.key] or 0) + (row.value or 0)
  end
end
local rows = bs.lists.map(bs.lists.sorted_keys(bytes), function(file)
  return { bytes[file], file }
end)
table.sort(rows, function(a, b)
  return a[1] > b[1] or a[1] == b[1] and a[2] < b[2]
end)
print(bs.text.table({ ">BYTES", "FILE" }, rows))
bs.script.notes(result.warnings)
return bs.script.end_command(child)
