-- Pairs the sizes of BPF programs: the instructions that the verifier went through, and their machine code.

local bs = require "bpfscript"
local series = require "bpfscript.tools.diff.series"

local size_figures = {}

---Each is a key of -j and an event of the comparison, and has a field in the API's values.
size_figures.KINDS = {
  { event = "verified-insns", field = "verified_insns", unit = "" },
  { event = "jited-bytes", field = "jited_bytes", unit = "bytes" },
}

---@param name string
---@param attach? string
---@param program { verified_insns: integer?, jited_bytes: integer? }
---@return bs.StatRow  which has no event
function size_figures.row(name, attach, program)
  ---@type table<string, any>
  local row = { prog = name, attach = attach }
  for _, kind in ipairs(size_figures.KINDS) do
    row[kind.event] = program[kind.field]
  end
  return row
end

---Rows of one name and place are repeats or copies. The largest is the nearest to any limit.
---@param inputs { before: bs.StatRow[], after: bs.StatRow[] }
---@return bs.Measure[]
local function paired(inputs)
  local measures, known = {}, {}
  for _, side in ipairs { "before", "after" } do
    for _, row in ipairs(inputs[side]) do
      local attach = series.without_namespaces(row.attach or "")
      for _, kind in ipairs(size_figures.KINDS) do
        local size = row.prog and row[kind.event]
        local key = size and ("%q%q%s"):format(row.prog, attach, kind.event)
        if key and not known[key] then
          local subject = { prog = row.prog, attach = attach ~= "" and attach or nil, event = kind.event }
          known[key] = { subject = subject, unit = kind.unit, per = "load", losses = {} }
          table.insert(measures, known[key])
        end
        if key then
          known[key][side] = { mean = math.max(size, known[key][side] and known[key][side].mean or 0) }
        end
      end
    end
  end
  return measures
end

---A faster program is often a larger one. So beside other figures, sizes are judged only on request.
---@param before bs.StatRow[]
---@param after bs.StatRow[]
---@param is_judged boolean
---@return bs.Measure[]
function size_figures.measures(before, after, is_judged)
  return bs.lists.filter(paired { before = before, after = after }, function(measure)
    measure.is_aside = not is_judged
    if not (measure.before and measure.after) then
      measure.fault = measure.before and "missing after" or "missing before"
    end
    return is_judged or not measure.fault
  end)
end

return size_figures
