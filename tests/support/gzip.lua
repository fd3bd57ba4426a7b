-- Compresses and unpacks text with the gzip command.

local support = require "tests.support"

local gzip = {}

local function through(flag, bytes)
  return support.must { "sh", "-c", 'gzip $0 <"$1"', flag, support.write(support.folder() .. "/bytes", bytes) }
end

function gzip.pack(bytes)
  return through("-n", bytes)
end

function gzip.unpack(bytes)
  return through("-d", bytes)
end

return gzip
