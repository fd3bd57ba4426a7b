-- bs.points: lists probe points, with what an expression can read at each.

local check = require "bpfscript.util.check"
local errors = require "bpfscript.util.errors"
local lists = require "bpfscript.util.lists"
local points = require "bpfscript.events.points"
local text = require "bpfscript.util.text"

local point_list = {}

---@class bs.Point
---@field name string
---@field kind string
---@field arguments { name: string, type: string }[]

---@class bs.PointListOptions
---@field pid? integer|integer[]
---@field command? string[]
---@field arguments? boolean

local PointList = {}

---@param list bs.Point[]
function PointList.__tostring(list)
  local lines = lists.map(list, function(point)
    local arguments = lists.map(point.arguments, function(argument)
      return argument.type .. " " .. argument.name
    end)
    return { point.name, table.concat(arguments, ", ") }
  end)
  return text.table({ "POINT", "ARGUMENTS" }, lines)
end

---@param argument bs.Argument
---@return string
local function type_of(argument)
  if argument.from == "inline_text" or argument.from == "dynamic_text" then
    return "text"
  end
  return argument.is_address and "address"
    or ("%sint%d"):format(argument.signed and "" or "u", 8 * argument.size)
end

---A function has arg0 and the rest whether or not it takes them, so only those with names are listed.
---@param point bs.ResolvedPoint
---@return { name: string, type: string }[]
local function arguments_of(point)
  local all, names, listed = point.begins[1].arguments, {}, {}
  local last = -1
  for name, argument in pairs(all) do
    local position = tonumber(name:match "^arg(%d+)$")
    last = math.max(last, position or -1)
    if not position or point.kind == "usdt" then
      names[argument] = name
    end
  end
  for position = 0, last do
    local argument = all["arg" .. position]
    listed[#listed + 1] = names[argument] and { name = names[argument], type = type_of(argument) }
  end
  local result = point.ends[1] and point.ends[1].arguments.retval
  listed[#listed + 1] = result and { name = "retval", type = type_of(result) }
  return listed
end

---@param pattern string|string[]
---@param options? bs.PointListOptions
---@return bs.Point[]
function point_list.list(pattern, options)
  check.type(pattern, "string|table", "bs.points")
  options =
    check.options(options, { pid = "integer|table", command = "table", arguments = "boolean" }, "bs.points")
  local pids = options.pid
    and lists.map(lists.of(options.pid), function(pid)
      return check.task_id(pid, "bs.points: pid")
    end)
  if pids then
    require("bpfscript.system.namespaces").check_proc()
  end
  if options.command then
    check.type(options.command[1], "string", "bs.points: command")
  end
  local wants_arguments = options.arguments ~= false
  local resolved = points.resolve(pattern, {
    pids = pids,
    command = options.command,
    max_points = math.huge,
    untyped = not wants_arguments,
    for_listing = true,
  })
  local listed = lists.map(resolved, function(point)
    if point.kind == "span" then
      errors.raise("bad_data", ("'%s' is a span: list each of its points"):format(point.name))
    end
    return { name = point.name, kind = point.kind, arguments = wants_arguments and arguments_of(point) or {} }
  end)
  return setmetatable(listed, PointList)
end

return point_list
