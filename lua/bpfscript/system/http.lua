-- Answers Prometheus's scrapes while the script waits.

local core = require "bpfscript.core.http"
local errors = require "bpfscript.util.errors"
local poll = require("bpfscript.core.wait").poll
local wait = require "bpfscript.system.wait"

local server = {}

local CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

-- However often clients ask, pages are made for no more than this share of the time.
local MOST_BUSY = 0.1

---@class bs.MetricsServer
---@field url string
---@field package handle core.HttpServer
---@field package stale number  when the page stops being good enough
---@field package due number
local Server = {}
Server.__index = Server

---@param make_page fun(): string
---@return integer[] descriptors
---@return number due
function Server:poll(make_page)
  local descriptors, began = { self.handle:fd() }, wait.now()
  local is_asked = next(poll(descriptors, 0)) ~= nil
  if is_asked and began >= self.stale then
    self.handle:set_page(make_page())
    self.stale = began + (wait.now() - began) / MOST_BUSY
  end
  if is_asked or began >= self.due then
    self.due = self.handle:serve() + wait.now()
  end
  return descriptors, self.due
end

function Server:close()
  self.handle:close()
end

---@param address string|integer
---@return string host
---@return integer port
local function split(address)
  address = tostring(address)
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
---@return bs.MetricsServer
function server.open(address)
  local host, port = split(address)
  local handle, url = core.open(host, port, "/metrics", CONTENT_TYPE)
  return setmetatable({ handle = handle, url = url, stale = 0, due = 0 }, Server)
end

return server
