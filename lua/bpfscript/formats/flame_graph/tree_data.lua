-- Writes the stacks of a profile or a difference as the JSON that recording.js unpacks.

local buffer = require "string.buffer"
local call_tree = require "bpfscript.core.call_tree"
local difference = require "bpfscript.profile.difference"
local markup = require "bpfscript.formats.flame_graph.markup"
local model = require "bpfscript.profile.model"
local stacks = require "bpfscript.formats.flame_graph.stacks"
local style = require "bpfscript.formats.flame_graph.style"
local text = require "bpfscript.util.text"

local tree_data = {}

local PIECE_BYTES = 2 ^ 16

---A list of pieces of text, which have a line "KIND NAME" for each frame.
---@param tree core.CallTree
---@param put bs.PutBytes
local function write_frames(tree, put)
  local piece, id, count = buffer.new(), 1, tree:name_count()
  while id <= count do
    local lines, taken = tree:plain_names(id)
    if taken == 0 then
      local name, kind = stacks.frame(tree, id)
      lines, taken = markup.json(kind .. " " .. text.printable(name)):sub(2, -2), 1
    end
    piece:put(#piece > 0 and "\\n" or "", lines)
    id = id + taken
    if #piece > PIECE_BYTES or id > count then
      put('"' .. piece:get() .. (id <= count and '",\n' or '"'))
    end
  end
end

---Calls and stacks are the bulk of a page, so they are written without the JSON library: they hold only numbers.
---For each node of the tree: how many nodes before it its parent is, and its frame.
---@param tree core.CallTree
---@param put bs.PutBytes
local function write_calls(tree, put)
  local numbers, written, node = {}, buffer.new(), 1
  repeat
    local length = tree:list_nodes(node, numbers)
    for at = 1, length, 2 do
      written:putf(node > 1 and ",%d,%d" or "%d,%d", node - numbers[at], numbers[at + 1] - 1)
      node = node + 1
    end
    put(written:put("\n"):get())
  until length == 0
end

---For each sample: the id of its labels, its amounts before and after, and the node of its leaf, from 0.
---@param tree core.CallTree
---@param divisors { before: number, after: number }
---@param put bs.PutBytes
local function write_stacks(tree, divisors, put)
  local numbers, written, sample = {}, buffer.new(), 1
  repeat
    local length = tree:list_leaves(sample, numbers)
    for at = 1, length, 4 do
      local before, after = numbers[at + 1] / divisors.before, numbers[at + 2] / divisors.after
      written:put(sample > 1 and "," or "", numbers[at], ",", before, ",", after)
      written:putf(",%d", numbers[at + 3] - 1)
      sample = sample + 1
    end
    put(written:put("\n"):get())
  until length == 0
end

---@param samples core.SampleTable
---@return integer[]  for each id of labels, from 0: the position of its activity, from 0; or -1
local function activities_of(samples)
  local positions, list = {}, {}
  for index, activity in ipairs(model.ACTIVITIES) do
    positions[activity] = index - 1
  end
  for _, labels in ipairs(samples:by_labels()) do
    for skipped = #list + 1, labels.id do
      list[skipped] = -1
    end
    list[labels.id + 1] = positions[model.ACTIVITY[labels.state]] or -1
  end
  return list
end

---@param value bs.Profile|bs.Diff
---@param samples core.SampleTable  and `divisors`: what stacks.samples gave for it
---@param divisors { before: number, after: number }
---@param put bs.PutBytes
function tree_data.write(value, samples, divisors, put)
  local tree, is_diff = call_tree.of_flames(samples), difference.is(value)
  local about = {
    unit = text.printable(value.unit),
    isEstimate = value.estimated or false,
    isDiff = is_diff,
    suffix = difference.suffix(value),
    legend = style.legend(stacks.kinds(tree), is_diff),
    activities = activities_of(samples),
  }
  put('{"about":' .. markup.json(about) .. ',\n"frames":[')
  write_frames(tree, put)
  put '],\n"calls":['
  write_calls(tree, put)
  put '],"stacks":['
  write_stacks(tree, divisors, put)
  put "]}"
  tree:close()
end

return tree_data
