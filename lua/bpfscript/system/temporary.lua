-- Where temporary files go.

local lists = require "bpfscript.util.lists"

local temporary = {}

-- Unlike /tmp, /var/tmp is seldom in memory.
local USUAL_FOLDERS = { "/var/tmp", "/tmp", "/dev/shm" }

---@return string[] folders  the best first
function temporary.folders()
  local own = (os.getenv "TMPDIR" or ""):match "^/.*"
  return lists.extend({ own }, USUAL_FOLDERS)
end

return temporary
