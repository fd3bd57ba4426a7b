-- bs.serve: an HTTP server for one page, which answers while the script waits.

local check = require "bpfscript.util.check"
local core = require "bpfscript.core.http"
local errors = require "bpfscript.util.errors"
local poll = require("bpfscript.core.wait").poll
local wait = require "bpfscript.system.wait"

local http = {}

-- However often clients ask, pages are made for no more than this share of the time.
local MOST_BUSY = 0.1
local MOST_OPTION_BYTES = 63

---@class bs.Server
---@field url string
---@field package handle core.HttpServer
---@field package make_page fun(): string
---@field package page_expires number
---@field package due number
local Server = {}
Server.__index = Server

-- A server goes on until it is closed, whether or not the script keeps it.
local open_servers = {}

function Server:__tostring()
  return ("server of %s (%s)"):format(self.url, open_servers[self] and "running" or "closed")
end

---@param self bs.Server
---@return integer[]? descriptors
---@return number? due
local function answer(self)
  local descriptors = { self.handle:fd() }
  local began = wait.now()
  local is_asked = next(poll(descriptors, 0)) ~= nil
  if is_asked and began >= self.page_expires then
    local page = check.type(self.make_page(), "bytes", "bs.serve: the page")
    if not open_servers[self] then
      return
    end
    self.handle:set_page(page)
    self.page_expires = began + (wait.now() - began) / MOST_BUSY
  end
  -- A finalizer may have closed it since this call began.
  if open_servers[self] and (is_asked or began >= self.due) then
    self.due = self.handle:serve() + wait.now()
  end
  return descriptors, self.due
end

function Server:close()
  check.self(self, Server, "server")
  open_servers[self] = nil
  wait.unregister(self)
  self.handle:close()
end

---@param address string
---@return string host
---@return integer port
local function split(address)
  local host, port = address:match "^%[(.+)%]:(%d+)$"
  if not host then
    host, port = address:match "^([^:/%s]+):(%d+)$"
  end
  port = tonumber(port or address:match "^%d+$")
  if not port or port > 65535 then
    local message = ("'%s' is not an address such as 9435, 0.0.0.0:9435 or [::1]:9435"):format(address)
    errors.raise("usage", message, "a port alone is on loopback; 0.0.0.0 and [::] are every interface")
  end
  return host or "127.0.0.1", port --[[@as integer]]
end

---@param address string|integer  [HOST:]PORT
---@param make_page fun(): string
---@param options? { path?: string, content_type?: string }
---@return bs.Server
function http.serve(address, make_page, options)
  local host, port = split(tostring(check.type(address, "string|integer", "bs.serve")))
  check.type(make_page, "function", "bs.serve")
  options = check.options(options, { path = "string", content_type = "string" }, "bs.serve")
  local path = options.path or "/"
  local content_type = options.content_type or "text/plain; charset=utf-8"
  if #path > MOST_OPTION_BYTES or not path:find "^/[%w/._~-]*$" then
    errors.misuse("bs.serve: path: expected a path such as /metrics, of up to %d bytes", MOST_OPTION_BYTES)
  elseif #content_type > MOST_OPTION_BYTES or not content_type:find "^[ -~]+$" then
    errors.misuse("bs.serve: content_type: expected up to %d printable ASCII characters", MOST_OPTION_BYTES)
  end
  local handle, url = core.open(host, port, path, content_type)
  local self =
    setmetatable({ handle = handle, url = url, make_page = make_page, page_expires = 0, due = 0 }, Server)
  open_servers[self] = true
  wait.register(self, answer)
  return self
end

return http
