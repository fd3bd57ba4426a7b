-- The stacks that a flame graph draws: the thread's name, its frames, and last the state of a wait.

local difference = require "bpfscript.profile.difference"
local model = require "bpfscript.profile.model"

local stacks = {}

---@class bs.FlameGraphFrame
---@field name string
---@field kind string  a key of style.SHADES

---@class bs.FlameGraphStack
---@field path integer[]  positions in `frames`, root first
---@field activity? bs.Activity
---@field side "before"|"after"  a profile that is drawn alone is "after"
---@field amount number

---@param frames bs.FlameGraphFrame[]  gains each frame that is new
---@return fun(name: string, kind: string): integer
local function numbering(frames)
  local by_kind = {}
  return function(name, kind)
    by_kind[kind] = by_kind[kind] or {}
    local positions = by_kind[kind]
    if not positions[name] then
      frames[#frames + 1] = { name = name, kind = kind }
      positions[name] = #frames
    end
    return positions[name]
  end
end

---Calls `visit` for the samples of a profile, or of both sides of a difference. A box cannot show a negative
---amount, which another tool's file may hold, so those are passed over.
---@param value bs.Profile|bs.Diff
---@param visit fun(sample: bs.Sample, side: "before"|"after", amount: number)
function stacks.each_sample(value, visit)
  local sides = difference.is(value) and { "before", "after" } or { "after" }
  for _, side in ipairs(sides) do
    local profile = (value[side] or value) --[[@as bs.Profile]]
    local seconds = value.per_second and profile.window.length / 1e9 or 1
    for sample in profile:samples() do
      if sample.total > 0 then
        visit(sample, side, sample.total / seconds)
      end
    end
  end
end

---@param sample bs.Sample
---@return string
local function state_name(sample)
  local waker = sample.waker and sample.waker.comm
  return ("[%s%s]"):format(sample.state, waker and ", woken by " .. waker or "")
end

---@param value bs.Profile|bs.Diff
---@param visit fun(stack: bs.FlameGraphStack)  the stack and its path are used again for the next call
---@return bs.FlameGraphFrame[] frames
function stacks.each(value, visit)
  local frames, known, path = {}, {}, {}
  local position_of, drawn = numbering(frames), { path = path }
  stacks.each_sample(value, function(sample, side, amount)
    local stack, length = sample.stack, 0
    local activity = model.ACTIVITY[sample.state]
    local thread = sample.root and sample.root.name or sample.comm
    if thread or not stack[1] then
      length = 1
      path[1] = thread and position_of(thread, "thread") or position_of(model.NONE, "marker")
    end
    for depth = 1, #stack - 1 do
      local frame = stack[depth]
      known[frame] = known[frame] or position_of(frame.name, frame.kind)
      path[length + depth] = known[frame]
    end
    length = length + #stack
    -- Leaves are far more varied than call sites, and would push `known` out of the cache.
    if stack[1] then
      path[length] = position_of(stack[#stack].name, stack[#stack].kind)
    end
    if activity and activity ~= "running" then
      length = length + 1
      path[length] = position_of(state_name(sample), activity)
    end
    for depth = #path, length + 1, -1 do
      path[depth] = nil
    end
    drawn.activity, drawn.side, drawn.amount = activity, side, amount
    visit(drawn)
  end)
  return frames
end

return stacks
