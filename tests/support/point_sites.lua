-- Checks the sites of probe points: against objdump, which decodes without any of our code, and by running.
local bs = require "bpfscript"
local lists = require "bpfscript.util.lists"
local points = require "bpfscript.events.points"
local support = require "tests.support"

local point_sites = {}

-- The only point that a text stands for.
function point_sites.one(text, options)
  local resolved = points.resolve(text, options)
  assert(#resolved == 1, ("%s makes %d points"):format(text, #resolved))
  return resolved[1]
end

-- The names of the functions that a text stands for, without their paths.
function point_sites.names(text, options)
  return lists.map(points.resolve(text, options), function(point)
    return point.name:match "^%a+:[^:]*:(.*)"
  end)
end

-- By offset in the file: each instruction's `text`, its `func`, and the text of the one `before` it.
function point_sites.disassemble(path)
  local instructions, func, shift, before = {}, nil, 0, nil
  for line in support.must({ "objdump", "-dF", "--no-show-raw-insn", path }):gmatch "[^\n]+" do
    local start, name, offset = line:match "^(%x+) <(.*)> %(File Offset: 0x(%x+)%):$"
    local address, text = line:match "^ *(%x+):\t(.*)"
    if start then
      func, shift = name, tonumber(offset, 16) - tonumber(start, 16)
    elseif address then
      instructions[tonumber(address, 16) + shift], before =
        { text = text, func = func, before = before }, text
    end
  end
  return instructions
end

-- Each site as "uretprobe", "ret in FUNCTION" or "after a call in FUNCTION", in order and without repeats.
function point_sites.describe_ends(point, instructions)
  local kinds = lists.unique(lists.map(point.ends, function(site)
    local instruction = assert(instructions[site.offset], "a site lies inside an instruction")
    if site.hook == "uretprobe" then
      return "uretprobe"
    end
    local is_return = instruction.text:find "^ret" and site.stack_offset == 0
    assert(is_return or instruction.before:find "^call" or instruction.before:find "^bl", instruction.text)
    return (is_return and "ret in " or "after a call in ") .. instruction.func
  end))
  table.sort(kinds)
  return kinds
end

-- Runs a command that must succeed, and gives { runs, lost, the sum of `value` } by each point's last field.
function point_sites.measure(at, value, argv)
  local child = support.closing(bs.spawn { "sh", "-c", 'exec "$@" >/dev/null 2>&1', "sh", unpack(argv) })
  local sums = {}
  for _, row in ipairs(bs.counters({ at = at, value = value, child = child }):run().rows) do
    if row.is_value then
      sums[row.point:match "[^:]*$"] = { row.runs, row.lost, row.value }
    end
  end
  assert(child:wait() == 0, "the command failed under its probes")
  return sums
end

-- What tests/workloads/function_shapes.c must give in ten rounds, and what it gives.
function point_sites.measure_shapes()
  local shapes = support.workload "function_shapes"
  local expected = {
    leaf = { 30, 0, -130 },
    calls_leaf = { 10, 0, -80 },
    jumps_to_leaf = { 10, 0, -55 },
    jumps_by_pointer = { 10, 0, -30 },
    jumps_to_libc = { 20, 0, 20 * tonumber(support.read("/proc/self/stat"):match "^%d+") },
    jumps_to_recurses = { 10, 0, 20 },
    has_cold_part = { 10, 0, 210 },
    chooses = { 10, 0, 298 },
    counts_down = { 10, 0, 0 },
    no_size = { 10, 0, 55 },
    starts_locked = { 10, 0, 70 },
  }
  local at = lists.map(lists.sorted_keys(expected), function(name)
    return ("uprobe:%s:%s"):format(shapes, name)
  end)
  return expected, point_sites.measure(at, "retval", { shapes, "10" })
end

-- The same for its arguments, of which each weighs differently in the sum.
function point_sites.measure_arguments()
  local argv = { support.workload "function_shapes", "1" }
  local mixed =
    point_sites.measure("uprobe:" .. argv[1] .. ":mixed", "small * 100 + last * 10 + g + count", argv)
  local marker = point_sites.measure("usdt:" .. argv[1] .. ":values", "arg0 * 10000 + arg1 * 10 + arg2", argv)
  return { 4000000000 - 385, -199705 }, { mixed.mixed[3], marker.values[3] }
end

return point_sites
