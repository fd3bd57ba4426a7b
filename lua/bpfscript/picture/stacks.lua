-- The stacks that a flame graph draws: the thread's name, its frames, and for a wait a last box with its state.

local diff = require "bpfscript.profile.diff"
local model = require "bpfscript.profile.model"
local new_table = require "table.new"

local stacks = {}

---@class bs.PictureFrame
---@field name string
---@field kind string  a key of style.SHADES

---@class bs.PictureStack
---@field path integer[]  positions in `frames`, root first
---@field activity? bs.Activity
---@field before number  0 outside a difference
---@field after number

---@class bs.PictureStacks
---@field frames bs.PictureFrame[]
---@field list bs.PictureStack[]
---@field is_diff boolean

---@param frames bs.PictureFrame[]  gains each frame that is new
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

---@param sample bs.Sample|bs.DiffSample
---@param position_of fun(name: string, kind: string): integer
---@param known table<bs.Frame, integer>
---@return integer[]
local function path_of(sample, position_of, known)
  local stack, activity = sample.stack, model.ACTIVITY[sample.state]
  local path = new_table(#stack + 3, 0)
  path[1] = sample.comm and position_of(sample.comm, "thread")
  local above = #path
  for depth = 1, #stack do
    local frame = stack[depth]
    known[frame] = known[frame] or position_of(frame.name, frame.kind)
    path[above + depth] = known[frame]
  end
  if activity and activity ~= "running" then
    local waker = sample.waker and sample.waker.comm
    path[#path + 1] = position_of(("[%s%s]"):format(sample.state, waker and ", woken by " .. waker or ""), activity)
  end
  path[1] = path[1] or position_of(model.NONE, "marker")
  return path
end

---@param value bs.Profile|bs.Diff
---@return bs.PictureStacks
function stacks.of(value)
  local frames, list, known = {}, {}, {}
  local position_of = numbering(frames)
  for sample in value:samples() do
    -- A box has no way to show a negative amount, which another tool's file may hold.
    local before, after = math.max(sample.before or 0, 0), math.max(sample.after or sample.total, 0)
    if before + after > 0 then
      local path = path_of(sample, position_of, known)
      list[#list + 1] = { path = path, activity = model.ACTIVITY[sample.state], before = before, after = after }
    end
  end
  return { frames = frames, list = list, is_diff = diff.is(value) }
end

return stacks
