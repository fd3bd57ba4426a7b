-- Chooses the programs of a benchmark, and groups those that run in turns.

local bs = require "bpfscript"
local subject = require "bpfscript.tools.bench.subject"

local program_choice = {}

---@param path string
---@param globs string[]
---@param matched table<string, boolean>  gains the globs that match
---@return bs.FileProgram[]  at least one
local function chosen(path, globs, matched)
  local found, names = {}, {}
  for _, program in ipairs(bs.programs_in(path)) do
    local is_wanted = not globs[1]
    for _, glob in ipairs(globs) do
      if bs.text.matches(program.name, bs.check.type(glob, "string", "program")) then
        matched[glob] = true
        is_wanted = true
      end
    end
    if is_wanted then
      table.insert(found, program)
    end
    table.insert(names, program.name)
  end
  if not names[1] then
    bs.errors.raise("not_found", path .. " has no programs")
  elseif not found[1] then
    table.sort(names)
    local message = ("%s has no program named %s"):format(path, globs[1])
    bs.errors.raise("not_found", message, "it has " .. table.concat(names, ", "))
  end
  return found
end

---Programs pair by name. Where each object has only one, those two do.
---@param plan bs.BenchPlan
function program_choice.from_files(plan)
  local globs, matched, sides, by_name = bs.lists.of(plan.options.program or {}), {}, {}, {}
  for side, path in ipairs(plan.paths) do
    sides[side] = chosen(path, globs, matched)
  end
  for _, glob in ipairs(globs) do
    if not matched[glob] then
      bs.errors.raise(
        "not_found",
        ("no program named %s in %s"):format(glob, table.concat(plan.paths, " or "))
      )
    end
  end
  local is_one_each = #sides[1] == 1 and #sides[#sides] == 1
  for side, programs in ipairs(sides) do
    -- Tail calls stay within a type, so the other types need not load.
    plan.types[side] = {}
    for _, program in ipairs(programs) do
      local key = is_one_each and "" or program.name
      if not by_name[key] then
        by_name[key] = {}
        table.insert(plan.groups, by_name[key])
      end
      table.insert(by_name[key], subject.of_file(plan.paths[side], side, program))
      if program.runnable then
        table.insert(plan.types[side], program.type)
      end
    end
  end
end

---A test run would spoil the measurement that one of our own programs belongs to.
---@param plan bs.BenchPlan
function program_choice.from_loaded(plan)
  local selected = bs.programs(plan.options.program, { required = true })
  for _, program in ipairs(selected) do
    if not (selected[2] and program.name:find "^bpfscript_") then
      table.insert(plan.groups, { subject.of_loaded(program) })
    end
  end
end

return program_choice
