local files = require "bpfscript.core.files"
local support = require "tests.support"
local waits = require "tests.support.waits"

local TASK_STORAGE = "29"

local function own_task_storage()
  local ids = {}
  for _, descriptor in ipairs(files.list "/proc/self/fdinfo") do
    local file = io.open("/proc/self/fdinfo/" .. descriptor)
    if file then
      local info = file:read "*a"
      file:close()
      ids[#ids + 1] = info:match "map_type:%s*(%d+)" == TASK_STORAGE and info:match "map_id:%s*(%d+)" or nil
    end
  end
  assert.equal(1, #ids)
  return ids[1]
end

local function stalled_for(milliseconds)
  local pid = waits.start("sleepers").pid
  local session = waits.open({ pid = pid }):start()
  waits.ready(support.start { support.workload "stalled_switch", own_task_storage(), pid, milliseconds })
  return session:stop():read()
end

describe("bs.offcpu, when a CPU stalls in the middle of a switch", function()
  it("waits for the thread's totals", function()
    local profile = stalled_for(400)
    waits.add_up(profile, 3)
    assert.same({}, profile.lost)
  end)

  it("counts the thread as unread if the stall lasts", function()
    local profile = stalled_for(600000)
    waits.add_up(profile, 2)
    assert.same({ unread = 1 }, profile.lost)
    assert.matches("1 thread stalled", table.concat(profile.notes))
  end)
end)
