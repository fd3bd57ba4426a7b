-- Usage: LD_PRELOAD=injector bpfscript dropped_sessions.lua KIND COUNT
-- Opens sessions and drops them, in each state in turn. Prints by how much the process has grown.
package.path = "./?.lua;./?/init.lua"
local bs = require "bpfscript"
local kinds = require "tests.support.session_kinds"
local support = require "tests.support"

local injector = assert(package.loadlib(support.workload "injector", "luaopen_injector"))()
local kind = kinds.get(arg[1])
local LIFE = { "start", "stop", "close" }

-- Compiled code would count as growth.
jit.off()

local function drop(count)
  for round = 1, count do
    local session = kind.open()
    for step = 1, round % (#LIFE + 1) do
      session[LIFE[step]](session)
    end
  end
end

local function size()
  -- A handle's finalizer runs in one collection, and its memory goes in a later one.
  for _ = 1, 8 do
    collectgarbage()
  end
  local lua_bytes, blocks = collectgarbage "count" * 1024, injector.blocks()
  return { held = kinds.held(), blocks = blocks, lua_bytes = lua_bytes }
end

drop(8)
local before = size()
drop(tonumber(arg[2]))
local growth = size()
for key, value in pairs(before) do
  growth[key] = growth[key] - value
end
print(bs.json.encode(growth))
