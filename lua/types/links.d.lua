---@meta bpfscript.core.links

---@alias core.Link { close: fun(self: any) }

---@class core.LinkPlace
---@field pid integer  -1 for any
---@field cpu integer  likewise
---@field cgroup? string  its folder
---@field inherit? boolean
---@field on_exec? boolean
---@field frequency? integer
---@field period? integer

---`usdt` ends with the path, the provider and the name.
---An event's `probed` is the path of a uprobe, or the function of a kprobe.
---@class core.links
---@field section fun(object: core.Object, program: integer): core.Link
---@field raw_tracepoint fun(object: core.Object, program: integer, name: string): core.Link
---@field usdt fun(object: core.Object, program: integer, pid: integer, ...: string): core.Link
---@field event fun(object: core.Object, program: integer, event: table, place: core.LinkPlace): core.Link
---@field device fun(object: core.Object, program: integer, device: string, hook: "xdp"|"ingress"|"egress"): core.Link
---@field cgroup fun(object: core.Object, program: integer, folder: string): core.Link
local links

return links
