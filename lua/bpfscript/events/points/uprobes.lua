-- The points uprobe:PATH:FUNCTION.

local calling_convention = require "bpfscript.events.points.calling_convention"
local errors = require "bpfscript.util.errors"
local function_begin = require "bpfscript.events.points.function_begin"
local function_ends = require "bpfscript.events.points.function_ends"
local function_names = require "bpfscript.events.points.function_names"
local lists = require "bpfscript.util.lists"
local machine_code = require "bpfscript.events.points.machine_code"
local target_files = require "bpfscript.events.points.target_files"
local unpaired_sites = require "bpfscript.events.points.unpaired_sites"

local uprobes = {}

local LONGEST_INSTRUCTION = 15
local MAX_FILES_FOR_HINT = 3

---@param file bs.ProbedFile
---@param func bs.NamedFunction
---@param problem string
---@param hint? string
---@return any never
local function refuse(file, func, problem, hint)
  errors.raise("unsupported", ("%s in %s %s"):format(func.name, file.name, problem), hint)
end

---@param file bs.ProbedFile
---@param func bs.NamedFunction
---@return "c"|"go"|"go_stack"
local function abi_of(file, func)
  -- cgo's C functions have no package in their names.
  if not file.is_go or not func.stem:find "%." or func.stem:find "^[%w_]+%.%l+%.%d+$" then
    return func.suffix == ".abi0" and "go_stack" or "c"
  end
  if file.cache.has_register_abi == nil then
    -- Without symbols, functions are found only in the tables of Go 1.18 and later.
    file.cache.has_register_abi = file.handle:is_stripped()
      or file.handle:variable "runtime.morestack.abi0" ~= nil
  end
  if not file.cache.has_register_abi then
    refuse(
      file,
      func,
      "was built by a Go that passes arguments on the stack",
      "build it with Go 1.18 or later"
    )
  end
  return func.suffix == ".abi0" and "go_stack" or "go"
end

---@param file bs.ProbedFile
---@param func bs.NamedFunction
---@param notes string[]
---@return core.Extent  whose size is 0 if it is not known
local function extent_of(file, func, notes)
  local address = func.address
  if func.is_indirect then
    address = not func.old_version and file.handle:implementation(func.stem)
      or refuse(
        file,
        func,
        "is an IFUNC, which picks one of several functions",
        "probe those by their own names"
      )
    notes[#notes + 1] = ("%s is an IFUNC, whose code for this processor other functions may share"):format(
      func.name
    )
  elseif func.size > 0 then
    return { address = address, size = func.size }
  end
  local extent = file.handle:extent(address)
  return extent and extent.address == address and extent or { address = address, size = 0 }
end

---A function's first instruction is one, whatever follows it.
---@param file bs.ProbedFile
---@param address integer
---@return bs.Begin?
local function begin_without_code(file, address)
  for size = LONGEST_INSTRUCTION, 1, -1 do
    local instructions = errors.catch("bad_data", file.handle.decode, file.handle, address, size)
    if instructions then
      local first = instructions[1]
      return first and first.probing and { instruction = first, has_arguments = true } or nil
    end
  end
end

---@param body bs.Body
---@param begin core.Decoded
---@param is_go boolean
---@return boolean
local function loops_back(body, begin, is_go)
  -- Go's jump to its first instruction follows a check of the stack that failed, and so was never counted.
  local first = is_go and begin.address or body.parts[1].address
  for _, part in ipairs(body.parts) do
    for target in pairs(part.is_target) do
      if target >= first and target <= begin.address then
        return true
      end
    end
  end
  return false
end

---@param search bs.PointSearch
---@return bs.ProbedFile[]
local function files_of_targets(search)
  local found, options = {}, search.options
  local targets = (options.command or options.pids and options.pids[1])
    and errors.catch("not_found", target_files.of_targets, search, { text = "" })
  for _, target in ipairs(targets or {}) do
    found[#found + 1] = target.executable
    lists.extend(found, target.libraries())
  end
  return lists.unique(found)
end

---@param search bs.PointSearch
---@param file bs.ProbedFile
---@param func bs.NamedFunction
---@param wants_ends boolean
---@return bs.ResolvedPoint
local function build(search, file, func, wants_ends)
  local notes, abi = {}, abi_of(file, func)
  local extent = extent_of(file, func, notes)
  local signature = not search.options.untyped and file.handle:signature(extent.address) or nil
  local is_clone = abi == "c" and function_names.clone_suffix(func):find "%.%l+%.%d" ~= nil
  local convention = { abi = abi, is_clone = is_clone, signature = signature }
  local arguments = calling_convention.arguments(convention)
  if search.options.for_listing then
    local last = signature and { hook = "uprobe", arguments = calling_convention.results(convention) }
    return { begins = { { hook = "uprobe", arguments = arguments } }, ends = { last } }
  end

  local code = extent.size > 0 and machine_code.of(file, extent) or nil
  local begin = code and function_begin.find(file, code, abi ~= "c")
    or not code and abi == "c" and begin_without_code(file, extent.address)
    or refuse(file, func, "starts with code that the kernel cannot probe")
  local body = code and function_ends.body_of(file, code, func.stem .. function_names.clone_suffix(func))
  if search.options.unpaired then
    local point = unpaired_sites.find(file, body, begin.instruction, search.options)
    point.notes = notes
    return point
  end
  local site = machine_code.site(file, begin.instruction, 0)
  site.arguments = begin.has_arguments and arguments or {}
  site.goroutine = abi == "go" or nil
  site.repeats = body and loops_back(body, begin.instruction, abi ~= "c") or nil
  if is_clone then
    notes[#notes + 1] = ("%s is the compiler's copy of a function, and its arguments may have moved"):format(
      func.name
    )
  end

  local point = { begins = { site }, ends = {} }
  if wants_ends then
    point.ends, point.why_unfinished = function_ends.find(file, {
      address = extent.address,
      symbol_address = func.address,
      begin = begin.instruction,
      repeats = site.repeats,
      body = body,
      importers = function()
        return files_of_targets(search)
      end,
    })
  end
  for _, last in ipairs(point.ends) do
    last.arguments, last.goroutine = calling_convention.results(convention), site.goroutine
  end
  if site.repeats and not point.ends[1] then
    notes[#notes + 1] = ("%s loops back to its start, so each turn counts as a call"):format(func.name)
  end
  point.notes = notes[1] and notes or nil
  return point
end

---@param file bs.ProbedFile
---@param pattern string
---@return bs.NamedFunction[]
local function functions_in(file, pattern)
  local key = "functions " .. pattern
  file.cache[key] = file.cache[key] or function_names.find(file, pattern)
  return file.cache[key]
end

---A target's executable comes first, then the libraries that export the name, and then the others.
---@param search bs.PointSearch
---@param written bs.WrittenPoint
---@param pattern string
---@return bs.ProbedFile[]  those that have it, or else all that were searched
local function files_without_path(search, written, pattern)
  local chosen, searched = {}, {}
  for _, target in ipairs(target_files.of_targets(search, written)) do
    local candidates = { target.executable }
    if not target.executable or not functions_in(target.executable, pattern)[1] then
      lists.extend(candidates, target.libraries())
    end
    local having = lists.filter(candidates, function(file)
      return functions_in(file, pattern)[1]
    end)
    local exporting = lists.filter(having, function(file)
      return lists.filter(functions_in(file, pattern), function(func)
        return func.is_exported
      end)[1]
    end)
    lists.extend(chosen, exporting[1] and exporting or having)
    lists.extend(searched, candidates)
  end
  return lists.unique(chosen[1] and chosen or searched)
end

---@param searched bs.ProbedFile[]
---@param pattern string
---@return any never
local function raise_not_found(searched, pattern)
  local names, first = {}, searched[1]
  for position = 1, math.min(#searched, MAX_FILES_FOR_HINT) do
    lists.extend(names, function_names.all(searched[position]))
  end
  local hint = require("bpfscript.util.suggest").hint(pattern:match "^[^(]+" or pattern, lists.unique(names))
  if pattern:find "%.cold" and first and not first.is_go then
    hint = "a .cold part is no function, and is measured with its own"
  elseif pattern:find "^0x%x+$" or pattern:find "%+%d%w*$" then
    hint = "a point is a whole function, not an address"
  elseif first and first.handle:is_stripped() then
    local remedy = first.is_go and "build it without -ldflags=-s" or "install its debug symbols"
    hint = ("%s%s is stripped: %s"):format(hint and hint .. " " or "", first.name, remedy)
  end
  local message = ("no function '%s' in %s"):format(pattern, target_files.describe(searched))
  errors.raise("not_found", message, hint or "a function that was inlined everywhere cannot be probed")
end

---@param written bs.WrittenPoint
---@param search bs.PointSearch
---@return bs.PointMatch[]
function uprobes.find(written, search)
  local fields = written.fields
  local path, pattern = fields[2] and fields[1] or "", fields[#fields]
  if not fields[2] and pattern:find "^%.*/" then
    errors.raise("bad_data", ("bad probe point '%s': expected uprobe:PATH:FUNCTION"):format(written.text))
  end
  local searched = path ~= "" and target_files.named(search, path)
    or files_without_path(search, written, pattern)
  local matches = {}
  for _, file in ipairs(searched) do
    for _, func in ipairs(functions_in(file, pattern)) do
      matches[#matches + 1] = {
        name = ("uprobe:%s:%s"):format(file.name, func.name),
        is_optional = func.is_optional or #functions_in(file, pattern) > 1,
        build = function(wants_ends)
          return build(search, file, func, wants_ends)
        end,
      }
    end
  end
  return matches[1] and matches or raise_not_found(searched, pattern)
end

return uprobes
