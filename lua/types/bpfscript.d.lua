---@meta bpfscript

---@type bpfscript
local bs

return bs
