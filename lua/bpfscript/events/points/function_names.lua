-- Finds a file's functions by name, and gives each address one name.

local core = require "bpfscript.core.probed_file"
local lists = require "bpfscript.util.lists"
local spelling = require "bpfscript.events.points.spelling"

local function_names = {}

---@class bs.NamedFunction: core.FoundFunction
---@field name string
---@field is_optional boolean  a glob matched it

---@param found core.FoundFunction
---@return string? version  unless it is the default one
local function old_version_of(found)
  return found.old_version or found.suffix:match "^[^@]*@([^@]+)$"
end

---@param found core.FoundFunction
---@return string  such as ".isra.0"
function function_names.clone_suffix(found)
  return (found.suffix:gsub("@.*", ""))
end

---The name that callers write comes first: "read", not "__GI___libc_read".
---@param found core.FoundFunction
---@return string
local function rank(found)
  local marks =
    { old_version_of(found) and 1 or 0, found.is_exported and 0 or 1, #found.suffix > 0 and 1 or 0 }
  return ("%s %03d %05d %s"):format(table.concat(marks), #found.stem:match "^_*", #found.stem, found.stem)
end

---@param found core.FoundFunction
---@param stem string
---@return string
local function with_suffixes(found, stem)
  local version = old_version_of(found)
  return stem .. function_names.clone_suffix(found) .. (version and "@" .. version or "")
end

---@param file bs.ProbedFile
---@param pattern string
---@return core.FoundFunction[]
---@return boolean is_glob
local function search(file, pattern)
  -- A star may be part of the name, as in f(char*) and in Go's main.(*T).Method.
  local found = file.handle:functions(pattern)
  if found[1] or not spelling.is_glob(pattern) then
    return found, false
  end
  return file.handle:functions(pattern:gsub("%(%*([%w_]+)%)", "(\\*%1)"), true), true
end

---@param found core.FoundFunction[]
---@param version string
---@return core.FoundFunction[]  those of that version if it is an old one, and otherwise the default ones
local function of_version(found, version)
  local old = lists.filter(found, function(one)
    return old_version_of(one) == version
  end)
  return old[1] and old or lists.filter(found, function(one)
    return not old_version_of(one)
  end)
end

---A function calls its own .part, and in Go the .abi0 one is a wrapper, so these count only alone.
---@param found core.FoundFunction[]
---@return core.FoundFunction[]
local function without_pieces(found)
  local function is_piece(one)
    return one.suffix:find "%.part%." or one.suffix == ".abi0"
  end
  local has_whole = {}
  found = lists.filter(found, function(one)
    return not one.suffix:find "%.cold"
  end)
  for _, one in ipairs(found) do
    has_whole[one.stem] = has_whole[one.stem] or not is_piece(one)
  end
  return lists.filter(found, function(one)
    return not (is_piece(one) and has_whole[one.stem])
  end)
end

---@param file bs.ProbedFile
---@param pattern string
---@return core.FoundFunction[]
---@return boolean is_glob
local function search_functions(file, pattern)
  local name, version = pattern:match "^([^@/]+)@@?([%w_.]+)$"
  local name_of_clone, suffix = pattern:match "^(.-)(%.%l[%l_]*%.[%w.]+)$"
  local found, is_glob = search(file, name or pattern)
  if not found[1] and name_of_clone then
    found = lists.filter(search(file, name_of_clone), function(one)
      return function_names.clone_suffix(one) == suffix
    end)
  end
  return without_pieces(version and of_version(found, version) or found), is_glob
end

---@param file bs.ProbedFile
---@param pattern string
---@return bs.NamedFunction[]  one for each address, in order of name
function function_names.find(file, pattern)
  local found, is_glob = search_functions(file, pattern)
  local best = {}
  for _, one in ipairs(found) do
    local address = one.address
    best[address] = best[address] and rank(best[address]) <= rank(one) and best[address] or one
  end
  local named, stems = {}, {}
  for _, one in pairs(best) do
    one.name = with_suffixes(one, file.is_go and one.stem or core.demangle(one.stem, true))
    one.is_optional = is_glob
    stems[one.name] = stems[one.name] == nil and one.stem or stems[one.name] == one.stem and one.stem
    named[#named + 1] = one
  end
  for _, one in ipairs(named) do
    -- One variant of a C++ constructor or destructor calls another, so their symbols must tell them apart.
    if not stems[one.name] and one.name:find "%(" then
      one.name = with_suffixes(one, one.stem)
    end
  end
  table.sort(named, function(a, b)
    return a.name < b.name or a.name == b.name and a.address < b.address
  end)
  return named
end

---@param file bs.ProbedFile
---@param address integer
---@return table<string, boolean>  every symbol by which other files can call the function there
function function_names.exports_at(file, address)
  if not file.cache.exports then
    file.cache.exports = lists.filter(
      file.is_library and file.handle:functions("*", true) or {},
      function(found)
        return found.is_exported
      end
    )
  end
  return lists.set(lists.map(file.cache.exports, function(found)
    return found.address == address and found.stem or nil
  end))
end

---@param file bs.ProbedFile
---@return string[]  of all its functions, without parameters
function function_names.all(file)
  return lists.map(file.handle:functions("*", true), function(found)
    return file.is_go and found.stem or core.demangle(found.stem)
  end)
end

return function_names
