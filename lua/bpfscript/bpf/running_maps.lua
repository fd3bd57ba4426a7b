-- bs.maps and bs.map: finds the maps that are in the kernel. A map is opened for each use, so nothing keeps it alive.

local check = require "bpfscript.util.check"
local core = require "bpfscript.core.maps"
local core_programs = require "bpfscript.core.programs"
local errors = require "bpfscript.util.errors"
local files = require "bpfscript.core.files"
local lists = require "bpfscript.util.lists"
local map_value = require "bpfscript.bpf.map_value"
local selector = require "bpfscript.bpf.selector"
local text = require "bpfscript.util.text"

local running_maps = {}

---@class bs.MapSelectorTerm
---@field id? integer
---@field name? string  or a glob
---@field pinned? string
---@field type? string
---@field program? bs.Selector

---@alias bs.MapSelector integer|string|bs.Map|bs.MapSelectorTerm|bs.MapSelector[]

---@class bs.MapOptions
---@field writable? boolean
---@field required? boolean  of bs.maps: raise `not_found` for a term that selects nothing

---@type bs.SelectorSubject
local MAPS = {
  noun = "map",
  conditions = {
    id = "integer",
    name = "string",
    pinned = "string",
    type = "string",
    program = "integer|string|table",
  },
  spellings = "an id, a name, a pinned path, type:TYPE, program:NAME or all",
  type_names = core.type_names,
  is_value = map_value.is,
}

---@return table<integer, bs.Program[]>  for each map, the bare descriptions of the programs that use it
function running_maps.users()
  local by_map = {}
  for _, program in ipairs(core_programs.describe(core_programs.ids())) do
    for _, id in ipairs(program.maps) do
      by_map[id] = lists.extend(by_map[id] or {}, { program })
    end
  end
  return by_map
end

---Gives maps whose names the kernel has cut their full ones, where BTF tells.
---@param found core.Map[]
local function complete_names(found)
  local users, btf, btf_id
  local function full_name(about)
    local id = about.btf_id
    if id == 0 then
      -- Ring buffers, program arrays and the like have no BTF, but that of their programs defines them.
      users = users or running_maps.users()
      id = users[about.id] and core.btf_id_of_program(users[about.id][1].id) or 0
    end
    if id > 0 and id ~= btf_id then
      if btf then
        btf:close()
      end
      btf, btf_id = nil, nil
      btf, btf_id = core.copy_btf(id), id
    end
    return id > 0 and btf:full_name(about)
  end
  for _, about in ipairs(found) do
    if #about.name == selector.KERNEL_NAME_LENGTH then
      about.name = errors.catch("not_found", full_name, about) or about.name
    end
  end
end

---@param ids integer[]
---@return core.Map[]  of those that are still there
local function describe(ids)
  local found = lists.map(ids, function(id)
    return (errors.catch("not_found", core.describe, id))
  end)
  complete_names(found)
  return found
end

---@param given bs.Selector
---@return table<integer, boolean>
local function used_by(given)
  local found, unmatched = selector.resolve(selector.parse(given))
  if unmatched then
    error(selector.no_match(unmatched))
  end
  local ids = {}
  for _, program in ipairs(found) do
    lists.extend(ids, program.maps)
  end
  return lists.set(ids)
end

---@param term bs.MapSelectorTerm
---@return core.Map[]  those that meet all its conditions but the name
local function candidates(term)
  local pinned = term.pinned and errors.catch("not_found", core.pinned, term.pinned)
  if term.pinned and not pinned then
    return {}
  end
  local used, only = term.program and used_by(term.program), term.id or pinned
  local ids = only and { only } or used and lists.sorted_keys(used) or core.ids()
  return lists.filter(describe(ids), function(about)
    return (not pinned or about.id == pinned)
      and (not used or used[about.id])
      and (not term.type or about.type == term.type)
  end)
end

---@param term bs.MapSelectorTerm
---@return core.Map[]
local function match(term)
  local name = term.name
  if not name then
    return candidates(term)
  end
  -- libbpf puts the start of the object's name before that of a section of global variables.
  return selector.named(candidates(term), name:find "^%." and "*" .. name or name)
end

---@param term bs.MapSelectorTerm
---@return bs.Error
local function no_match(term)
  local shown, hint = lists.copy(term), "bs.maps() lists those that there are"
  if term.program then
    shown.program = table.concat(lists.map(selector.parse(term.program), selector.describe), ",")
  end
  local message = ("no BPF map matches '%s'"):format(selector.describe(shown))
  if term.pinned and not files.status(term.pinned) then
    message = message .. ": nothing is pinned there"
  elseif term.name then
    local names = lists.map(candidates(term), function(about)
      return about.name
    end)
    local listed = term.program and "it uses " .. (names[1] and lists.some_of(names, 20) or "none")
    local cut = term.name:sub(1, selector.KERNEL_NAME_LENGTH)
    hint = lists.set(names)[cut] and "the full name of " .. cut .. " is not known"
      or text.suggest(term.name, names)
      or listed
      or hint
  end
  return errors.new("not_found", message, hint)
end

---@param given bs.Selector
---@return bs.Opener
local function find_program(given)
  local id = require("bpfscript.bpf.programs").one(given).id
  return function()
    return core.open_program(id)
  end
end

---@param about core.Map
---@param writable boolean
---@return bs.Map
local function value_of(about, writable)
  local btf, types = nil, {}
  local function open()
    return core.open(about.id, writable)
  end
  local function type_of(id)
    if not btf then
      -- BTF goes with its map, and this error says that the map is gone.
      core.describe(about.id)
      btf = core.copy_btf(about.btf_id)
    end
    types[id] = types[id] or btf:type(id)
    return types[id]
  end
  local source = { open = open, type_of = type_of, find_program = find_program, find_map = running_maps.one }
  return map_value.new(about, source, writable)
end

---@param ids integer[]
---@return bs.Map[]  read-only; without those that are gone, or that a security policy keeps from us
---@return bs.Error? refusal  of the first of the latter
function running_maps.with_ids(ids)
  local refusal
  local found = lists.map(ids, function(id)
    local about, failure = errors.catch("permission", errors.catch, "not_found", core.describe, id)
    refusal = refusal or failure
    return about
  end)
  complete_names(found)
  local maps = lists.map(found, function(about)
    return value_of(about, false)
  end)
  return maps, refusal
end

---@param users? bs.Program[]
---@return string  for a table
function running_maps.names_of(users)
  local names = lists.unique(lists.map(users or {}, function(program)
    return program.name ~= "" and program.name or tostring(program.id)
  end))
  return names[1] and lists.some_of(names) or "-"
end

local List = {}

---@param list bs.Map[]
function List.__tostring(list)
  local users = list[1] and running_maps.users()
  local rows = lists.map(list, function(map)
    local name, used = map.name ~= "" and map.name or "-", running_maps.names_of(users[map.id])
    return { map.id, name, map.type, map.key_size, map.value_size, map.max_entries, used }
  end)
  local headings = { ">ID", "NAME", "TYPE", ">KEY", ">VALUE", ">MAX ENTRIES", "USED BY" }
  return rows[1] and text.table(headings, rows) or "no BPF maps"
end

---@param given? bs.MapSelector
---@param options? bs.MapOptions
---@return bs.Map[]
function running_maps.list(given, options)
  options = check.options(options, { required = "boolean", writable = "boolean" }, "bs.maps")
  local by_id = {}
  for _, term in ipairs(selector.parse(given, MAPS)) do
    local found = match(term --[[@as bs.MapSelectorTerm]])
    if not found[1] and next(term) and options.required then
      error(no_match(term --[[@as bs.MapSelectorTerm]]))
    end
    for _, about in ipairs(found) do
      by_id[about.id] = about
    end
  end
  local found = lists.map(lists.sorted_keys(by_id), function(id)
    return value_of(by_id[id], options.writable == true)
  end)
  return setmetatable(found, List)
end

---@param given bs.MapSelector
---@param options? { writable: boolean }
---@return bs.Map
function running_maps.one(given, options)
  check.type(given, "integer|string|table", "bs.map")
  options = check.options(options, { writable = "boolean" }, "bs.map")
  local found = running_maps.list(given, { required = true, writable = options.writable })
  if not found[1] then
    errors.raise("not_found", "there is no BPF map")
  elseif found[2] then
    local names = lists.some_of(lists.map(found, tostring), 10)
    errors.raise(
      "ambiguous",
      ("%d BPF maps match: %s"):format(#found, names),
      "choose one by its id, or with program:map(name)"
    )
  end
  return found[1]
end

return running_maps
