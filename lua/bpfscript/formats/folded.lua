-- Reads and writes folded stacks: "thread;root;...;leaf weight", and after "--" a waker's stack from its leaf
-- to its thread. Many tools write no thread, so the first name is read as both the thread and the outermost frame.

local check = require "bpfscript.util.check"
local errors = require "bpfscript.util.errors"
local model = require "bpfscript.profile.model"
local new_table = require "table.new"
local text = require "bpfscript.util.text"
local text_lines = require "bpfscript.formats.text_lines"

local folded = {}

local KERNEL_MARK = "_[k]"
local WAKER_MARK = "--"
-- BCC puts it between user and kernel frames when asked to.
local BORDER_MARK = "-"

---The format has no escapes, so what it would misread is spelled out as control characters are.
---@param name string
---@return string
local function escaped(name)
  name = text.printable(name):gsub(";", "\\x3b"):gsub("^\239\187\191", "\\xef\\xbb\\xbf")
  if name == WAKER_MARK or name == BORDER_MARK then
    return (name:gsub("%-", "\\x2d"))
  end
  return name:find "%S" and name or "[unknown]"
end

---@param frame bs.Frame
---@return string
local function mark_of(frame)
  return (frame.kind == "kernel" or frame.kind == "bpf") and KERNEL_MARK or ""
end

---@param weight number
---@return string  without an exponent, which the FlameGraph scripts do not read
local function weight_text(weight)
  return weight % 1 == 0 and ("%.0f"):format(weight) or (("%.9f"):format(weight):gsub("%.?0*$", ""))
end

---With its weight, each such line would be taken for one of a difference, which has two weights.
---@param stacks string[]
---@return boolean
local function all_end_in_numbers(stacks)
  for _, stack in ipairs(stacks) do
    if not folded.split(stack) then
      return false
    end
  end
  return #stacks > 1
end

---@param profile bs.Profile
---@param options table
---@return string
function folded.render(profile, options)
  check.options(options, {}, "the format folded")
  local threads = model.memo(function(comm)
    return (escaped(comm):gsub("^( *)#", "%1\\x23"))
  end)
  local names = model.memo(function(frame)
    return escaped(frame.name) .. mark_of(frame)
  end)
  local order, weights = {}, {}
  for sample in profile:samples() do
    local stack, waker = sample.stack, sample.waker
    local parts = new_table(#stack + 1, 0)
    local thread = sample.root and sample.root.name .. mark_of(sample.root) or sample.comm
    parts[1] = threads[thread or model.NONE]
    for depth = 1, #stack do
      parts[depth + 1] = names[stack[depth]]
    end
    if waker then
      parts[#parts + 1] = WAKER_MARK
      for depth = #waker.stack, 1, -1 do
        parts[#parts + 1] = names[waker.stack[depth]]
      end
      parts[#parts + 1] = threads[waker.comm or model.NONE]
    end
    local line = table.concat(parts, ";")
    if not weights[line] then
      order[#order + 1] = line
    end
    weights[line] = (weights[line] or 0) + sample.total
  end
  local output = require("string.buffer").new()
  local is_ambiguous = all_end_in_numbers(order)
  for _, line in ipairs(order) do
    local stack = is_ambiguous and line:gsub("^(.*) (%S)", "%1\\x20%2") or line
    output:put(stack, " ", weight_text(weights[line]), "\n")
  end
  return output:tostring()
end

---@param line string
---@return string? stack
---@return number? weight
function folded.split(line)
  -- From the end, so that a long line is scanned once.
  local last = #line
  while last > 0 and line:byte(last) <= 32 do
    last = last - 1
  end
  local first = last
  while first > 0 and line:byte(first) > 32 do
    first = first - 1
  end
  local word = line:sub(first + 1, last)
  local weight = word:find "^[%d.][%d.eE+-]*$" and tonumber(word)
  -- py-spy writes only the space and the weight for samples outside any function.
  local has_space = first > 0
  while first > 0 and (line:byte(first) == 32 or line:byte(first) == 9) do
    first = first - 1
  end
  if weight and weight < 2 ^ 63 and has_space then
    return line:sub(line:find "[^ \t]" or 1, first), weight
  end
end

---@param kind string  of frames that bear no mark
---@return table<string, bs.Frame>
local function frame_table(kind)
  return model.memo(function(word)
    if word:sub(-#KERNEL_MARK) == KERNEL_MARK then
      return { name = word:sub(1, -#KERNEL_MARK - 1), kind = "kernel" }
    end
    return { name = word, kind = kind }
  end)
end

---@param line string
---@return string[]
local function words_of(line)
  local words, position = new_table(32, 0), 1
  repeat
    local stop = line:find(";", position, true) or #line + 1
    if stop > position then
      words[#words + 1] = line:sub(position, stop - 1)
    end
    position = stop + 1
  until position > #line
  return words
end

---@return fun(words: string[], first: integer, last: integer, step: integer): table
local function thread_reader()
  local user, kernel = frame_table "user", frame_table "kernel"
  return function(words, first, last, step)
    local stack, known = new_table(math.abs(last - first), 0), user
    for index = first + step, last, step do
      if words[index] == BORDER_MARK then
        known = kernel
      else
        stack[#stack + 1] = known[words[index]]
      end
    end
    local comm
    if (last - first) * step >= 0 and words[first] ~= model.NONE then
      comm = words[first]
    end
    return { stack = stack, comm = comm, root = comm and user[comm], total = 0, count = 0 }
  end
end

---@param line string
---@param number integer
---@param is_first boolean
local function complain(line, number, is_first)
  local ending = (#line > 40 and "..." or "") .. text.printable(line:sub(-40))
  local cause = ("line %d does not end in a space and a weight such as 12 or 1.5: '%s'"):format(
    number,
    ending
  )
  errors.raise(
    "bad_data",
    (is_first and "is neither a recording nor folded stacks: " or "is damaged: ") .. cause
  )
end

---py-spy names a process by its command line in quotes, and leaves the line breaks in that as they are.
---@param first_line string
---@param next_line fun(): integer?, string
---@return string  on one line
local function with_whole_commands(first_line, next_line)
  local parts = {}
  local line, is_open = first_line, false
  while true do
    parts[#parts + 1] = line
    local opening = line:match '^.*process %d+:"()'
    is_open = (is_open or opening ~= nil)
      and not (line:find('";', opening) or line:find('" %d+%s*$', opening))
    local number, following
    if is_open then
      number, following = next_line()
    end
    if not number then
      return table.concat(parts, " ")
    end
    line = following
  end
end

---Errors are worded to follow the file's name.
---@param content string
---@param options bs.LoadOptions
---@param count_stack fun(frames: integer)  is told of each stack
---@return bs.Profile
function folded.read(content, options, count_stack)
  local read_thread = thread_reader()
  local scale = model.NANOSECONDS_IN[options.unit] or 1
  local samples, has_two_weights = {}, true
  local next_line = text_lines.of(content)
  for number, first_line in next_line do
    local line = first_line:find '^process %d+:"' and with_whole_commands(first_line, next_line) or first_line
    local stack, weight = folded.split(line)
    if stack and not line:find "^%s*# " then
      local words = words_of(stack)
      count_stack(#words)
      has_two_weights = has_two_weights and folded.split(stack) ~= nil
      local border = #words + 1
      for index = #words, 2, -1 do
        if words[index] == WAKER_MARK then
          border = index
        end
      end
      local sample = read_thread(words, 1, border - 1, 1)
      sample.total = weight * scale
      if border <= #words then
        local waker = read_thread(words, #words, border + 1, -1)
        sample.waker = { stack = waker.stack, comm = waker.comm }
      end
      samples[#samples + 1] = sample
    elseif line:find "%S" and not line:find "^%s*#" then
      complain(line, number, not samples[1])
    end
  end
  if not samples[1] then
    errors.raise("bad_data", "holds no stacks")
  elseif has_two_weights and samples[2] and content:find(";", 1, true) then
    local hint = "if it is a difference, compare the two files that it was made from"
    errors.raise("bad_data", "has two numbers at the end of every line, and either could be the weight", hint)
  end
  local about = { unit = options.unit and model.NANOSECONDS or "weight", method = "folded" }
  return require("bpfscript.profile").new(about, samples, {})
end

return folded
