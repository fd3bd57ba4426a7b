-- For `make soak`: checks that a process does not grow while a spec keeps giving it work.

local assert = require "luassert"
local bs = require "bpfscript"
local support = require "tests.support"

local soak = {}

local SECONDS = assert(bs.script.seconds(os.getenv "BPFSCRIPT_SOAK" or "1h"))
local PARTS = 4

local function footprint(pid)
  local kilobytes = support.read(("/proc/%d/status"):format(pid)):match "RssAnon:%s*(%d+)"
  return assert(tonumber(kilobytes), "the process has ended"), #bs.files.list(("/proc/%d/fd"):format(pid))
end

-- Calls `round` over and over, for as long as the soak lasts.
function soak.stays_flat(pid, round)
  local began, parts = bs.now(), {}
  for part = 1, PARTS do
    local memory, descriptors = {}, {}
    repeat
      round()
      memory[#memory + 1], descriptors[#descriptors + 1] = footprint(pid)
    until bs.now() >= began + SECONDS * part / PARTS
    parts[part] = { memory = bs.lists.median(memory), descriptors = bs.lists.median(descriptors) }
    print(("%d rounds: %d kB, %d descriptors"):format(#memory, parts[part].memory, parts[part].descriptors))
  end
  -- The first part is the warm-up. What awaits its release makes the descriptors vary a little.
  assert.is_true(parts[PARTS].memory <= parts[2].memory * 1.1 + 1024, "memory grew")
  assert.is_true(parts[PARTS].descriptors <= parts[2].descriptors + 8, "descriptors grew")
end

return soak
