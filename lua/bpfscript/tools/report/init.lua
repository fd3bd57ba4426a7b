-- bs.report: the parts of report.lua, for scripts that want its flags.

local report = {}

---Adds report.lua's filters to a parser.
---@param parser table
function report.filter_flags(parser)
  require("bpfscript.tools.report.filter_flags").define(parser)
end

---Raises a usage error if a value is wrong.
---@param flags table  from a parser that has the filters
---@return bs.Filter  for Profile:filter; empty if none was given
function report.conditions(flags)
  return require("bpfscript.tools.report.filter_flags").conditions(flags)
end

---Has a parser accept perf report's --stdio, and name the replacements of its other flags.
---@param parser table
function report.perf_flags(parser)
  require("bpfscript.tools.report.perf_report_flags").define(parser)
end

return report
