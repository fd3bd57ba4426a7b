-- A stack as text, innermost frame first. host/core/profile/brief_stack.h chooses the frames of a shortened one.

local lists = require "bpfscript.util.lists"
local model = require "bpfscript.profile.model"
local table_views = require "bpfscript.core.table_views"
local text = require "bpfscript.util.text"

local stack_text = {}

stack_text.ARROW, stack_text.GAP = " <- ", "..."

---What a shortened stack may take unless it is given more room: two lines of a narrow terminal.
stack_text.COLUMNS = 140

---@class bs.StackTextOptions
---@field whole? boolean
---@field columns? integer
---@field most? integer  of the program's own frames
---@field leaf? "never"|"always"  if it is not one of those. Otherwise it is shown where there is room.

---@class bs.ShownFrame
---@field depth integer
---@field name string
---@field worth number  the frame of least worth is the first to go

-- The program's innermost frame is worth -1, its caller -2, and so on.
local LEAF_WORTH, ENTRY_WORTH = -6.5, -3.5

---@param name string
---@return string  without a package's path or a template's arguments
local function abbreviated(name)
  local bare = name:match "^%l[%l%d_]*%.[%l%d_.]*%.(%u[^/]*)$"
    or name:match "^[%w.-]+/[%w./_-]*/(.+)$"
    or name
  return (bare:gsub("([%w_])%b<>", "%1<>"))
end

---@param name string  of a function
---@param columns integer
---@return string  that is printable and no wider
function stack_text.fitted_name(name, columns)
  name = text.printable(name)
  return text.width(name) > columns and text.cut(abbreviated(name), columns) or name
end

---@param shown bs.ShownFrame[]
---@param has_more boolean
---@return string[]
local function with_gaps(shown, has_more)
  local names = {}
  for index, frame in ipairs(shown) do
    names[#names + 1] = index > 1 and shown[index - 1].depth > frame.depth + 1 and stack_text.GAP or nil
    names[#names + 1] = frame.name
  end
  names[#names + 1] = has_more and stack_text.GAP or nil
  return names
end

---@param stack bs.Frame[]
---@param options bs.StackTextOptions
---@return bs.ShownFrame[]
---@return boolean has_more
local function candidates(stack, options)
  local depths, has_leaf, has_entry, has_more = table_views.brief(stack, options.leaf ~= "never")
  local worths = {}
  worths[#worths + 1] = has_leaf and (options.leaf == "always" and -1.5 or LEAF_WORTH) or nil
  worths[#worths + 1] = has_entry and ENTRY_WORTH or nil
  local shown, most = {}, #worths + (options.most or #depths)
  for index = 1, math.min(#depths, most) do
    local depth = depths[index]
    shown[index] = { depth = depth, name = stack[depth].name, worth = worths[index] or #worths - index }
  end
  return shown, has_more or #depths > most
end

---@param stack bs.Frame[]
---@param options bs.StackTextOptions
---@return string[]
local function shortened(stack, options)
  local shown, has_more = candidates(stack, options)
  local function fits()
    return #table.concat(with_gaps(shown, has_more), stack_text.ARROW)
      <= (options.columns or stack_text.COLUMNS)
  end
  for _, frame in ipairs(fits() and {} or shown) do
    frame.name = abbreviated(frame.name)
  end
  while shown[2] and not fits() do
    local least = #shown
    for index, frame in ipairs(shown) do
      least = frame.worth < shown[least].worth and index or least
    end
    has_more = has_more or least == #shown
    table.remove(shown, least)
  end
  return with_gaps(shown, has_more)
end

---@param stack bs.Frame[]
---@param options? bs.StackTextOptions
---@return string[]  with "..." where frames are left out
function stack_text.names(stack, options)
  if not stack[1] then
    return { model.NONE }
  elseif not (options and options.whole) then
    return shortened(stack, options or {})
  end
  local depth = #stack + 1
  return lists.map(stack, function()
    depth = depth - 1
    return stack[depth].name
  end)
end

---@param stack bs.Frame[]
---@param options? bs.StackTextOptions
---@return string
function stack_text.line(stack, options)
  return table.concat(stack_text.names(stack, options), stack_text.ARROW)
end

return stack_text
