-- Reads and writes folded stacks: "thread;root;...;leaf weight", and after "--" a waker's stack from its leaf
-- to its thread. Many tools write no thread, so the first name is read as both the thread and the outermost frame.

local buffer = require "string.buffer"
local check = require "bpfscript.util.check"
local core_input = require "bpfscript.core.input"
local errors = require "bpfscript.util.errors"
local model = require "bpfscript.profile.model"
local sample_table = require "bpfscript.core.sample_table"
local stack_groups = require "bpfscript.profile.stack_groups"
local tables = require "bpfscript.profile.tables"
local text = require "bpfscript.util.text"
local text_lines = require "bpfscript.formats.text_lines"

local folded = {}

local KERNEL_MARK = "_[k]"
local WAKER_MARK = "--"
-- BCC puts it between user and kernel frames when asked to.
local BORDER_MARK = "-"
local HASH = ("#"):byte()
local BATCH_BYTES = 2 ^ 20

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

---@param comm string?
---@return string
local function thread_text(comm)
  return (escaped(comm or model.NONE):gsub("^( *)#", "%1\\x23"))
end

---@param labels core.LabelSums
---@return string  what a line shows of them
local function label_key(labels)
  local thread = labels.is_rooted and "" or thread_text(labels.comm)
  return labels.waker and thread .. ";" .. thread_text(labels.waker.comm) or thread
end

---@param samples core.SampleTable
---@param grouping core.Grouping
---@return fun(id: integer): string  a group's line, without its weight
local function line_maker(samples, grouping)
  local frames, line, threads = {}, buffer.new(), model.memo(thread_text)
  local names = model.memo(function(frame)
    return ";" .. escaped(frame.name) .. mark_of(frame)
  end)
  return function(id)
    local sample = samples:sample(grouping:origin(id), frames)
    local stack, waker = sample.stack, sample.waker
    line:put(threads[sample.root and sample.root.name .. mark_of(sample.root) or sample.comm or model.NONE])
    for depth = 1, #stack do
      line:put(names[stack[depth]])
    end
    if waker then
      line:put(";", WAKER_MARK)
      for depth = #waker.stack, 1, -1 do
        line:put(names[waker.stack[depth]])
      end
      line:put(";", threads[waker.comm or model.NONE])
    end
    return line:get()
  end
end

---With its weight, each such line would be taken for one of a difference, which has two weights.
---@param line_of fun(id: integer): string
---@param count integer
---@return boolean
local function all_end_in_numbers(line_of, count)
  for id = 1, count do
    if not folded.split(line_of(id)) then
      return false
    end
  end
  return count > 1
end

---@param profile bs.Profile
---@param options table
---@param put bs.PutBytes
function folded.write(profile, options, put)
  check.options(options, {}, "the format folded")
  local samples, output = tables.summed(profile), buffer.new()
  local grouping = stack_groups.new(samples, "folded", { label_key = label_key })
  local line_of = line_maker(samples, grouping)
  local is_ambiguous = all_end_in_numbers(line_of, grouping:size())
  for id = 1, grouping:size() do
    local stack = is_ambiguous and line_of(id):gsub("^(.*) (%S)", "%1\\x20%2") or line_of(id)
    output:put(stack, " ", weight_text((grouping:sums(id))), "\n")
    if #output > BATCH_BYTES then
      put(output:get())
    end
  end
  grouping:close()
  put(output:get())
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

---Equal lines are added up as text first, which is much quicker than reading the names of each.
---@param input core.Input
---@param samples core.SampleTable
---@return fun(stack: string, total: number) add
---@return fun() flush
local function batcher(input, samples)
  local order, totals, bytes = {}, {}, 0
  local function flush()
    for _, stack in ipairs(order) do
      core_input.add_folded(samples, stack, totals[stack])
    end
    input:check_limits(samples)
    order, totals, bytes = {}, {}, 0
  end
  local function add(stack, total)
    if not totals[stack] then
      order[#order + 1], bytes = stack, bytes + #stack
    end
    totals[stack] = (totals[stack] or 0) + total
    if bytes > BATCH_BYTES then
      flush()
    end
  end
  return add, flush
end

---Errors are worded to follow the file's name.
---@param input core.Input
---@param options bs.LoadOptions
---@return bs.Profile
function folded.read(input, options)
  local scale, samples = model.NANOSECONDS_IN[options.unit] or 1, sample_table.new()
  local add, flush = batcher(input, samples)
  local count, has_two_weights, has_calls = 0, true, false
  local next_line = text_lines.of(input)
  for number, line in next_line do
    if line:sub(1, 8) == "process " and line:find '^process %d+:"' then
      line = with_whole_commands(line, next_line)
    end
    local stack, weight = folded.split(line)
    if stack and not (stack:byte() == HASH and line:find "^%s*# ") then
      count = count + 1
      has_two_weights = has_two_weights and folded.split(stack) ~= nil
      has_calls = has_calls or stack:find(";", 1, true) ~= nil
      add(stack, weight * scale)
    elseif line:find "%S" and not line:find "^%s*#" then
      complain(line, number, count == 0)
    end
  end
  flush()
  if count == 0 then
    errors.raise("bad_data", "holds no stacks")
  elseif has_two_weights and count > 1 and has_calls then
    local hint = "if it is a difference, compare the two files that it was made from"
    errors.raise("bad_data", "has two numbers at the end of every line, and either could be the weight", hint)
  end
  local about = { unit = options.unit and model.NANOSECONDS or "weight", method = "folded" }
  return require("bpfscript.profile").from_tables(about, { samples:finish() }, {})
end

return folded
