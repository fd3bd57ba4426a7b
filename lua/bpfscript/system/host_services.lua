-- What only the bpfscript command may do to its process. In any other program these are absent.

---@class bs.HostServices
---@field raise_priority? fun(): boolean
---@field trim_heap? fun()  gives the pages that malloc has free back to the kernel
---@field catch_user_signal? fun(name: "USR1"|"USR2"): integer  a descriptor that is readable once it has come
---@field take_user_signal? fun(name: "USR1"|"USR2"): boolean  whether it came since the last call
local host_services = {}

return host_services
