-- The points usdt:PATH:PROVIDER:NAME.

local errors = require "bpfscript.util.errors"
local lists = require "bpfscript.util.lists"
local matches_glob = require("bpfscript.core.text").matches_glob
local spelling = require "bpfscript.events.points.spelling"
local target_files = require "bpfscript.events.points.target_files"
local usdt_operands = require "bpfscript.events.points.usdt_operands"

local usdt = {}

---@param file bs.ProbedFile
---@param notes core.UsdtNote[]  of one point
---@return bs.ResolvedPoint
local function build(file, notes)
  local point, remarks, seen = { begins = {}, ends = {} }, {}, {}
  for _, note in ipairs(notes) do
    local label = ("%s:%s in %s"):format(note.provider, note.name, file.name)
    local semaphore = note.semaphore and file.handle:offset(note.semaphore)
    if not note.is_nop or note.semaphore and not semaphore then
      errors.raise("unsupported", ("the note of %s does not fit the file's code"):format(label))
    end
    local arguments, unreadable = usdt_operands.parse(note.operands, {
      address = note.address,
      variable = function(symbol)
        return file.handle:variable(symbol)
      end,
    })
    remarks[#remarks + 1] = unreadable[1]
      and ("cannot read %s of %s"):format(table.concat(unreadable, ", "), label)
    -- A linker that folds equal functions leaves the notes of each.
    if not seen[note.address] then
      seen[note.address] = true
      point.begins[#point.begins + 1] = {
        hook = "uprobe",
        path = file.path,
        offset = file.handle:offset(note.address),
        semaphore = semaphore,
        is_library = file.is_library,
        instruction = "nop",
        arguments = arguments,
      }
    end
  end
  point.notes = remarks[1] and lists.unique(remarks) or nil
  return point
end

---@param searched bs.ProbedFile[]
---@param provider string
---@param name string
---@return bs.PointMatch[]
---@return string[] all  each PROVIDER:NAME that the files have
local function matching(searched, provider, name)
  local matches, all = {}, {}
  for _, file in ipairs(searched) do
    local by_label = {}
    for _, note in ipairs(file.handle:usdt_notes()) do
      local label = note.provider .. ":" .. note.name
      all[#all + 1] = label
      if matches_glob(note.provider, provider) and matches_glob(note.name, name) then
        by_label[label] = lists.extend(by_label[label] or {}, { note })
      end
    end
    for _, label in ipairs(lists.sorted_keys(by_label)) do
      matches[#matches + 1] = {
        name = ("usdt:%s:%s"):format(file.name, label),
        is_optional = spelling.is_glob(name),
        build = function()
          return build(file, by_label[label])
        end,
      }
    end
  end
  return matches, lists.unique(all)
end

---Of two fields, the first is a provider if the targets have one of that name, and otherwise a path.
---@param written bs.WrittenPoint
---@param search bs.PointSearch
---@return bs.ProbedFile[]
---@return string provider
local function files_and_provider(written, search)
  local fields, options = written.fields, search.options
  local path, provider = fields[3] and fields[1] or "", fields[#fields - 1] or ""
  local has_targets = options.command or options.pids and options.pids[1]
  if #fields == 2 and (provider:find "/" or not has_targets) then
    path, provider = provider, ""
  end
  provider = provider == "" and "*" or provider
  if path ~= "" then
    return target_files.named(search, path), provider
  end
  local searched = {}
  for _, target in ipairs(target_files.of_targets(search, written)) do
    searched[#searched + 1] = target.executable
    lists.extend(searched, target.libraries())
  end
  searched = lists.unique(searched)
  local named = #fields == 2
    and not matching(searched, provider, "*")[1]
    and errors.try(target_files.named, search, fields[1])
  return named or searched, named and "*" or provider
end

---@param written bs.WrittenPoint
---@param search bs.PointSearch
---@return bs.PointMatch[]
function usdt.find(written, search)
  local name = written.fields[#written.fields]
  local searched, provider = files_and_provider(written, search)
  local matches, all = matching(searched, provider, name)
  if not matches[1] then
    local wanted = provider == "*" and name or provider .. ":" .. name
    local hint = require("bpfscript.util.suggest").hint(wanted, all)
      or all[1] and "there are " .. lists.some_of(all)
      or "it was built without any"
    errors.raise(
      "not_found",
      ("no USDT point '%s' in %s"):format(wanted, target_files.describe(searched)),
      hint
    )
  end
  return matches
end

return usdt
