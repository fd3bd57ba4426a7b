-- Finds what a name in an expression stands for at a set of points: a built-in, or an argument and its type.

local lists = require "bpfscript.util.lists"
local suggest = require "bpfscript.util.suggest"

local point_names = {}

local COMM_BYTES = 15
local MOST_NAMES_SHOWN = 16

local BUILT_INS = {
  pid = { type = "signed", meaning = "the current process" },
  tid = { type = "signed", meaning = "the current thread" },
  uid = { type = "signed", meaning = "the current user" },
  cpu = { type = "signed", meaning = "the current CPU" },
  cgroup = { type = "cgroup", meaning = "the current thread's cgroup" },
  comm = { type = "text", meaning = "the current thread's name", longest = COMM_BYTES },
  cmdline = { type = "text", meaning = "the current process's command line" },
  duration = { type = "signed", meaning = "the length of the call", at_end = true },
}

---@class bs.NameMeaning
---@field argument? string  its name; nil for a built-in
---@field type bs.StepType
---@field at_end? boolean
---@field longest? integer  the most bytes that a text has
---@field may_be_int? boolean  it is a whole register, of which only 32 bits may be set
---@field note? string

---@param points bs.ResolvedPoint[]
---@param side "begins"|"ends"
---@param name string
---@return bs.Argument[] found  one for each site that has it
---@return bs.ResolvedPoint? lacking  the first point that lacks it somewhere
---@return bs.ResolvedPoint? having  the first point that has it
local function find(points, side, name)
  local found, lacking, having = {}, nil, nil
  for _, point in ipairs(points) do
    local before = #found
    for _, site in ipairs(point[side]) do
      found[#found + 1] = site.arguments[name]
    end
    if #found > before then
      having = having or point
    end
    if #found == before or #found - before < #point[side] then
      lacking = lacking or point
    end
  end
  return found, lacking, having
end

---@param points bs.ResolvedPoint[]
---@param side "begins"|"ends"
---@return string[]
local function names_at(points, side)
  local names = {}
  for _, point in ipairs(points) do
    for _, site in ipairs(point[side]) do
      for name in pairs(site.arguments) do
        names[name] = true
      end
    end
  end
  return lists.sorted_keys(names)
end

---@param argument bs.Argument
---@return bs.StepType
local function type_of(argument)
  if argument.from == "inline_text" or argument.from == "dynamic_text" then
    return "text"
  elseif argument.is_address then
    return "address"
  end
  return argument.size == 8 and not argument.signed and "unsigned" or "signed"
end

---@param arguments bs.Argument[]  of one name
---@return bs.StepType?  that holds them all; nil if some are texts and some are numbers
local function common_type(arguments)
  local types = lists.unique(lists.map(arguments, type_of))
  if #types == 1 then
    return types[1]
  end
  local present = lists.set(types) --[[@as table<string, boolean>]]
  if not present.text then
    return present.signed and "signed" or "unsigned"
  end
end

---@param name string
---@param arguments bs.Argument[]  texts
---@return integer?
local function longest_of(name, arguments)
  local longest = 0
  for _, argument in ipairs(arguments) do
    if argument.from ~= "inline_text" then
      return nil
    end
    longest = math.max(longest, argument.length)
  end
  return name:find "comm$" and longest == COMM_BYTES + 1 and COMM_BYTES or longest
end

---@param point bs.ResolvedPoint
---@return boolean
local function has_end(point)
  return point.ends[1] ~= nil
end

---@param point bs.ResolvedPoint
---@return boolean
local function is_span(point)
  return point.kind == "span"
end

---@param points bs.ResolvedPoint[]
---@return string
local function subject_of(points)
  return #points == 1 and points[1].name or "these points"
end

---@param node bs.ExpressionNode  a name that the points lack
---@param points bs.ResolvedPoint[]
---@return string
local function hint_for(node, points)
  local names = names_at(points, node.prefix == "end" and "ends" or "begins")
  local candidates = lists.extend({}, names)
  if not node.prefix then
    lists.extend(candidates, lists.sorted_keys(BUILT_INS))
    for _, name in ipairs(names_at(points, "ends")) do
      table.insert(candidates, name == "retval" and name or "end." .. name)
    end
  end
  local near = not node.value:find "^arg%d+$" and suggest.hint(node.value, candidates)
  local known = names[1] and lists.some_of(names, MOST_NAMES_SHOWN) or "none"
  local built_ins = table.concat(lists.sorted_keys(BUILT_INS), ", ")
  return near or ("arguments: %s; built-in names: %s; a text needs quotes"):format(known, built_ins)
end

---@param source bs.ExpressionSource
---@param node bs.ExpressionNode
---@param points bs.ResolvedPoint[]  which all lack it
---@return any never
local function refuse_unknown(source, node, points)
  local subject = subject_of(points)
  if node.value ~= "retval" or node.prefix then
    local complaint = ("unknown name '%s' at %s"):format(source:at(node), subject)
    return source:refuse(node, complaint, hint_for(node, points))
  elseif is_span(points[1]) then
    return source:refuse(node, "a span has no return value", "end.NAME is an argument of its second point")
  end
  local why = not points[1].ends[1] and points[1].why_unfinished
  return source:refuse(node, "there is no return value at " .. subject, why or hint_for(node, points))
end

---@param source bs.ExpressionSource
---@param node bs.ExpressionNode
---@param points bs.ResolvedPoint[]
---@param side "begins"|"ends"
---@return bs.NameMeaning
local function argument_meaning(source, node, points, side)
  local found, lacking, having = find(points, side, node.value)
  if not having then
    refuse_unknown(source, node, points)
  elseif lacking and source.what == "where" then
    local complaint = ("%s has no %s"):format(lacking.name, source:at(node))
    source:refuse(node, complaint, "a condition can use only the names that every point has")
  end
  local meaning = { argument = node.value, at_end = side == "ends", type = common_type(found) }
  if not meaning.type then
    source:refuse(node, source:at(node) .. " is a text at some points and a number at others")
  elseif meaning.type == "text" then
    meaning.longest = longest_of(node.value, found)
  end
  for _, argument in ipairs(found) do
    meaning.may_be_int = meaning.may_be_int or argument.untyped
  end
  return meaning
end

---@param source bs.ExpressionSource
---@param node bs.ExpressionNode
---@param points bs.ResolvedPoint[]
---@return bs.NameMeaning
local function built_in_meaning(source, node, points)
  local name = node.value
  local meaning = lists.copy(BUILT_INS[name])
  local ended = #lists.filter(points, has_end)
  if meaning.at_end and ended < (source.what == "where" and #points or 1) then
    local endless = lists.filter(points, function(point)
      return not has_end(point)
    end)
    local complaint = ("%s has no end, and so no duration"):format(endless[1].name)
    source:refuse(node, complaint, "A..B measures from one point to another")
  end
  local _, _, having = find(points, "begins", name)
  if having then
    local note = "%s is %s; write args.%s for the argument of that name at %s"
    meaning.note = note:format(name, meaning.meaning, name, having.name)
  end
  return meaning
end

---@param source bs.ExpressionSource
---@param node bs.ExpressionNode  a name
---@param points bs.ResolvedPoint[]
---@return bs.NameMeaning
function point_names.meaning(source, node, points)
  local name = node.value
  if node.prefix == "end" and not lists.filter(points, is_span)[1] then
    source:refuse(node, "only a span A..B has a second point", "a function's result is retval")
  elseif node.prefix then
    return argument_meaning(source, node, points, node.prefix == "end" and "ends" or "begins")
  end
  -- Where nothing ends, a field that is called retval or duration is all that the name can mean.
  local is_only_a_field = not lists.filter(points, has_end)[1] and find(points, "begins", name)[1]
  if name == "retval" and not is_only_a_field then
    return argument_meaning(source, node, points, "ends")
  elseif BUILT_INS[name] and not (BUILT_INS[name].at_end and is_only_a_field) then
    return built_in_meaning(source, node, points)
  end
  return argument_meaning(source, node, points, "begins")
end

return point_names
