-- For `make soak`: checks that a process does not grow while a spec keeps giving it work.

local assert = require "luassert"
local bs = require "bpfscript"

local soak = {}

local SECONDS = assert(bs.script.seconds(os.getenv "BPFSCRIPT_SOAK" or "1h"))
local PARTS = 4

-- Of the process and its children.
local function footprint(pid)
  local status = bs.files.read(("/proc/%d/status"):format(pid)) or ""
  local kilobytes = tonumber(status:match "RssAnon:%s*(%d+)") or 0
  local descriptors = #(bs.files.list(("/proc/%d/fd"):format(pid)) or {})
  for _, thread in ipairs(bs.threads(pid)) do
    for child in (bs.files.read(("/proc/%d/task/%d/children"):format(pid, thread.tid)) or ""):gmatch "%d+" do
      local more_kilobytes, more_descriptors = footprint(tonumber(child))
      kilobytes, descriptors = kilobytes + more_kilobytes, descriptors + more_descriptors
    end
  end
  return kilobytes, descriptors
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
  assert.is_true(parts[PARTS].memory > 0, "the process has ended")
  -- The first part is the warm-up. What awaits its release makes the descriptors vary a little.
  assert.is_true(parts[PARTS].memory <= parts[2].memory * 1.1 + 1024, "memory grew")
  assert.is_true(parts[PARTS].descriptors <= parts[2].descriptors + 8, "descriptors grew")
end

return soak
