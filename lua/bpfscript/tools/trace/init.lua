-- bs.trace_format: the lines that trace.lua prints for events.

local bs = require "bpfscript"

local trace_format = {}

local COMM_COLUMNS, MOST_POINT_COLUMNS = 15, 40
local printable = bs.text.printable

---@class bs.TraceFormat
---@field heading string  empty for JSON
---@field line fun(event: bs.TraceEvent): string  without a final newline

---@param value bs.Integer
---@return string
local function decimal(value)
  return type(value) == "number" and ("%d"):format(value) or (tostring(value):gsub("U?LL$", ""))
end

---@param text string
---@return boolean  it needs no escapes between double quotes
local function is_plain(text)
  return text:find "^[]-~ !#-[]*$" ~= nil
end

---@param text string
---@return string
local function json_string(text)
  return is_plain(text) and '"' .. text .. '"' or bs.json.encode(text)
end

---@param value string|bs.Integer|nil
---@param kind bs.StepType
---@return string
local function shown(value, kind)
  if value == nil then
    return "?"
  elseif type(value) == "string" then
    return '"' .. (is_plain(value) and value or printable((value:gsub('["\\]', "\\%0")))) .. '"'
  end
  return kind == "address" and ("0x%x"):format(value) or decimal(value)
end

---@param text string
---@param columns integer
---@return string
local function padded(text, columns)
  text = printable(text)
  return text .. (" "):rep(columns - bs.text.width(text))
end

---@param make fun(key: any): string
---@return table<any, string>  which works out each value once, and keeps it as long as its key
local function memo(make)
  return setmetatable({}, {
    __mode = "k",
    __index = function(known, key)
      known[key] = make(key)
      return known[key]
    end,
  })
end

---For keys without a bound on their number, which come in runs.
---@param make fun(key: any): any
---@return fun(key: any): string
local function remembering(make)
  local last = {}
  return function(key)
    if key ~= last.key then
      last.key, last.value = key, make(key)
    end
    return last.value
  end
end

-- An interpreted function has no address, and its interpreter's name would say little.
---@param frame bs.Frame
---@return string?
local function place_of(frame)
  if frame.file and frame.line and not frame.address then
    return ("%s:%d"):format(frame.file:match "[^/]*$", frame.line)
  end
  return frame.kind == "kernel" and "kernel" or frame.mapping and frame.mapping.path:match "[^/]*$"
end

---@param stack bs.Frame[]
---@return string  innermost first
local function stack_lines(stack)
  local lines = {}
  for depth = #stack, 1, -1 do
    local frame = stack[depth]
    local place = place_of(frame)
    lines[#lines + 1] = "\n        "
      .. printable(place and ("%s (%s)"):format(frame.name, place) or frame.name)
  end
  return table.concat(lines)
end

---@return number  what to add to an event's time for seconds since 1970
local function epoch()
  return bs.wall_clock() - bs.now()
end

---@param session bs.TraceSession
---@return bs.TraceFormat
local function for_people(session)
  local names, point_columns = bs.lists.sorted_keys(session.fields), #"POINT"
  local function short(name)
    return (name:gsub("(%f[%a]u%l+:)/[^:]*/", "%1"))
  end
  for _, name in ipairs(names) do
    point_columns =
      math.max(point_columns, math.min(bs.text.width(printable(short(name))), MOST_POINT_COLUMNS))
  end
  local points = memo(function(name)
    return names[2] and "  " .. padded(short(name), point_columns) or ""
  end)
  local stacks, labels, offset = memo(stack_lines), memo(printable), epoch()
  local comms = remembering(function(comm)
    return padded(comm, COMM_COLUMNS)
  end)
  local clock = remembering(function(second)
    return os.date("%H:%M:%S", second)
  end)

  local function line(event)
    local time = event.time + offset
    local second, microseconds = clock(math.floor(time)), math.floor(time % 1 * 1e6)
    local text = ("%s.%06d  %s  %7d  %7d"):format(
      second,
      microseconds,
      comms(event.comm),
      event.pid,
      event.tid
    )
    text = text .. points[event.point]
    for position, field in ipairs(session.fields[event.point]) do
      local value = shown(event[field.name], field.type)
      text = text .. (position == 1 and "  " or " ") .. labels[field.name] .. "=" .. value
    end
    return text .. (event.unfinished and " (unfinished)" or "") .. (event.stack and stacks[event.stack] or "")
  end
  local heading = ("%-15s  %-15s  %7s  %7s%s  FIELDS"):format("TIME", "COMM", "PID", "TID", points.POINT)
  return { heading = heading, line = line }
end

---@param stack bs.Frame[]
---@return string
local function json_stack(stack)
  local names = bs.lists.map(stack, function(frame)
    return json_string(frame.name)
  end)
  return (',"stack":[%s]'):format(table.concat(names, ","))
end

---@param session bs.TraceSession
---@return bs.TraceFormat
local function for_programs(session)
  local quoted, stacks, comms, offset = memo(json_string), memo(json_stack), remembering(json_string), epoch()
  local start = '{"time":%.6f,"point":%s,"comm":%s,"pid":%d,"tid":%d,"cpu":%d'

  local function line(event)
    local comm = comms(event.comm)
    local text = start:format(event.time + offset, quoted[event.point], comm, event.pid, event.tid, event.cpu)
    for _, field in ipairs(session.fields[event.point]) do
      local value = event[field.name]
      local written = type(value) == "string" and json_string(value) or value and decimal(value) or "null"
      text = text .. "," .. quoted[field.name] .. ":" .. written
    end
    return text
      .. (event.unfinished and ',"unfinished":true' or "")
      .. (event.stack and stacks[event.stack] or "")
      .. "}"
  end
  return { heading = "", line = line }
end

---@param session bs.TraceSession
---@param options? { json: boolean? }
---@return bs.TraceFormat
function trace_format.new(session, options)
  options = bs.check.options(options, { json = "boolean" }, "bs.trace_format")
  if type(session) ~= "table" or type(session.fields) ~= "table" then
    bs.errors.misuse "bs.trace_format: expected what bs.trace returns"
  end
  return (options.json and for_programs or for_people)(session)
end

return trace_format
