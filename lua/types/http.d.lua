---@meta bpfscript.core.http

---@class core.HttpServer
---@field fd fun(self: core.HttpServer): integer  readable when `serve` has work
---@field set_page fun(self: core.HttpServer, text: string)
---@field serve fun(self: core.HttpServer): number  the seconds after which it must be called again
---@field close fun(self: core.HttpServer)

---@class core.http
---@field open fun(host: string, port: integer, path: string, type: string): server: core.HttpServer, url: string
local http

return http
