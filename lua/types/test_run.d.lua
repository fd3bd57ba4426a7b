---@meta bpfscript.core.test_run

local test_run = {}

---@param fd integer
---@param runs integer
---@param packet string?
---@param context string?
---@param wants_packet? boolean
---@return integer retval
---@return number nanoseconds  for a run
---@return string? packet  as the last run left it
function test_run.repeated(fd, runs, packet, context, wants_packet) end

---@param fd integer
---@param runs integer
---@param packets string[]
---@param context string?
---@return number nanoseconds  for a run
---@return table<integer, integer> verdicts  runs by return value, for the first 16 values
function test_run.fresh(fd, runs, packets, context) end

---Keeps single runs quick where they would not be, for as long as the result is open.
---@param fd integer
---@return core.Descriptor?
function test_run.keep_ready(fd) end

---@param content string
---@param path string
---@param most integer
---@return string link_type
---@return { bytes: string, length: integer }[] records
function test_run.read_capture(content, path, most) end

return test_run
