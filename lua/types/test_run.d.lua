---@meta bpfscript.core.test_run

---@class core.ContextTypes
---@field type fun(self: core.ContextTypes, id: integer): core.DataType
---@field close fun(self: core.ContextTypes)

local test_run = {}

---@param fd integer
---@param runs integer
---@param packet string?
---@param context string?
---@param wants_packet? boolean
---@param context_return? "copied"|"in_place"  how this type of program gives its context back, if that is wanted
---@return { retval: integer, nanoseconds: number, data: string?, context: string? }
function test_run.repeated(fd, runs, packet, context, wants_packet, context_return) end

---@param fd integer
---@param runs integer
---@param packets string[]  taken in turn
---@param contexts string[]  likewise
---@return number nanoseconds  for a run
---@return table<integer, integer> verdicts  runs by return value, for the first 16 values
function test_run.fresh(fd, runs, packets, contexts) end

---Loads a program that does nothing, of the same type.
---@param model_fd integer
---@return core.Descriptor
---@return integer fd
function test_run.load_empty(model_fd) end

---@param source string|integer  the name of a struct of the kernel, or the id of a program that declares its own
---@return core.ContextTypes
---@return integer id  of the context's type
function test_run.context_types(source) end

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
