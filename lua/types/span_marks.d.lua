---@meta bpfscript.core.span_marks

---@class core.span_marks
---@field begin_span fun(label: string?)
---@field end_span fun()
local span_marks

return span_marks
