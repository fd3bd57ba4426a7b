-- A file system of a spec's own, which it can fill.

local bs = require "bpfscript"
local support = require "tests.support"

local small_disk = {}

local Disk = {}
Disk.__index = Disk

-- Takes all the space but `spare` bytes.
function Disk:fill(spare)
  support.run { "dd", "if=/dev/zero", "of=" .. self.filler, "bs=64k" }
  support.must { "truncate", "-s", -(spare or 0), self.filler }
end

function Disk:free()
  assert(os.remove(self.filler))
end

-- The names in its folder, in order, without what fills it.
function Disk:names()
  return bs.lists.filter(support.names_in(self.folder), function(name)
    return name ~= "filler"
  end)
end

-- It is 4 MiB, so it is nearly full below 205 KiB.
function small_disk.mount()
  local folder = support.folder()
  support.must { "mount", "-t", "tmpfs", "-o", "size=4m", "none", folder }
  support.defer(function()
    support.must { "umount", "--lazy", folder }
  end)
  return setmetatable({ folder = folder, filler = folder .. "/filler" }, Disk)
end

return small_disk
