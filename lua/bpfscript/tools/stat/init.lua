-- bs.stat: the parts of stat.lua, for scripts that want perf stat's flags or formats.

local stat = {}

---Adds perf stat's flags to a parser.
---@param parser table
function stat.flags(parser)
  require("bpfscript.tools.stat.stat_flags").define(parser)
end

---Raises a usage error if the flags do not go together.
---@param flags table
---@return bs.CounterOptions  without `child`
function stat.options(flags)
  return require("bpfscript.tools.stat.stat_options").from_flags(flags)
end

---@param flags table
---@param style? bs.StatStyle
---@return bs.StatPrinter
function stat.printer(flags, style)
  return require("bpfscript.tools.stat.printer").open(flags, style)
end

---@param row bs.CountRow|table
---@param extra? { [1]: string, [2]: any }[]  keys and values that follow perf's
---@return string  the row as -j prints it, without a newline
function stat.json(row, extra)
  return require("bpfscript.tools.stat.json_row").checked(row, extra)
end

---@return bs.Tally
function stat.tally()
  return require("bpfscript.tools.stat.tally").new()
end

return stat
