local support = require "tests.support"

-- As in docs/architecture.md: a folder uses only itself and those before it.
local LUA_LAYERS = {
  "util",
  "system",
  "events",
  "bpf",
  "counts",
  "profile",
  "formats",
  "session",
  "measure/sampling",
  "measure/programs",
  "measure/points",
  "measure/trace",
  "measure/objects",
  "measure/shared_counters",
  "measure/counters",
  "measure/oncpu",
  "measure/annotate",
  "measure/offcpu",
  "measure/maps",
  "flags",
  "init.lua",
  "tools",
  "cli",
}
local C_LAYERS = {
  "core/base",
  "core/system",
  "core/perf",
  "core/bpf",
  "core/symbols",
  "core/unwind",
  "core/counters",
  "core/points",
  "core/profile",
  "core/timeline",
  "core/recorder",
  "core/trace",
  "core/formats",
  "bind",
  "cli",
  "packaging",
}

local function files_in(...)
  local found = {}
  for path in support.must({ "find", "-L", ... }):gmatch "[^\n]+" do
    found[#found + 1] = path
  end
  table.sort(found)
  return found
end

local function rank(layers, path)
  for position, layer in ipairs(layers) do
    if path == layer or path:sub(1, #layer + 1) == layer .. "/" then
      return position
    end
  end
  error(path .. " is in no layer")
end

-- Any string that names a module counts, since some are required through a table.
local function modules_named_in(path)
  local names = {}
  for name in support.read(path):gsub("%-%-[^\n]*", ""):gmatch '"(bpfscript%.[%l_.]+)"' do
    if not name:find "%.pb%.gz$" and not name:find "%.html$" then
      names[#names + 1] = name
    end
  end
  return names
end

local function path_of(module)
  return (module:gsub("^bpfscript%.", ""):gsub("%.", "/"))
end

-- The binding and the bundled libraries lie below all Lua.
local function is_below_all(module)
  return module:find "^bpfscript%.core%." or module:find "^bpfscript%.bundled%."
end

local function requires_the_api(path)
  return support.read(path):find 'require[ (]*"bpfscript"' ~= nil
end

local function duplicates_in(pairs_of_name_and_place)
  local first, found = {}, {}
  for _, pair in ipairs(pairs_of_name_and_place) do
    local name, place = pair[1], pair[2]
    if first[name] and first[name] ~= place then
      found[#found + 1] = ("%s: %s and %s"):format(name, first[name], place)
    end
    first[name] = first[name] or place
  end
  return found
end

describe("the layers", function()
  local lua_files = files_in("lua/bpfscript", "-name", "*.lua")

  it("of Lua use only those below them, but init.lua names the tools", function()
    local upward, edges = {}, 0
    for _, file in ipairs(lua_files) do
      local path = file:match "^lua/bpfscript/(.*)"
      local own = rank(LUA_LAYERS, path)
      if requires_the_api(file) and own < rank(LUA_LAYERS, "init.lua") then
        upward[#upward + 1] = path .. " uses the public API"
      end
      for _, module in ipairs(modules_named_in(file)) do
        local is_entry_point = path == "init.lua" and module:find "^bpfscript%.tools%.[%l_]+$"
        if not is_below_all(module) and not is_entry_point and rank(LUA_LAYERS, path_of(module)) > own then
          upward[#upward + 1] = ("%s uses %s"):format(path, module)
        end
        edges = edges + 1
      end
    end
    assert.same({}, upward)
    assert.is_true(edges > 300)
  end)

  it("of C use only those below them", function()
    local upward, edges = {}, 0
    for _, file in ipairs(files_in("host", "-mindepth", "2", "-name", "*.[ch]")) do
      local path = file:match "^host/(.*)"
      for header in support.read(file):gmatch '#include "([^"]*/[^"]*)"' do
        if rank(C_LAYERS, header) > rank(C_LAYERS, path) then
          upward[#upward + 1] = ("%s includes %s"):format(path, header)
        end
        edges = edges + 1
      end
    end
    assert.same({}, upward)
    assert.is_true(edges > 300)
  end)

  it("leave a tool only the public API and its own folder", function()
    local private = {}
    for _, file in ipairs(files_in("lua/bpfscript/tools", "-name", "*.lua")) do
      local tool = file:match "^lua/bpfscript/tools/([^/]*)/"
      assert.is_true(support.exists(("scripts/%s.lua"):format(tool)), file)
      for _, module in ipairs(modules_named_in(file)) do
        if module:match "^bpfscript%.tools%.([^.]*)" ~= tool then
          private[#private + 1] = ("%s uses %s"):format(file, module)
        end
      end
    end
    assert.same({}, private)
  end)

  it("leave a script or an example only the public API", function()
    local scripts = files_in("scripts", "examples", "-name", "*.lua")
    for _, file in ipairs(scripts) do
      assert.same({}, modules_named_in(file), file)
    end
    assert.is_true(#scripts > 10)
  end)
end)

describe("the source", function()
  it("has no two files of one name, but for each folder's init.lua", function()
    local names = {}
    for _, file in ipairs(files_in("bpf", "host", "lua", "scripts", "-type", "f", "!", "-name", "init.lua")) do
      names[#names + 1] = { file:match "[^/]*$", file }
    end
    assert.same({}, duplicates_in(names))
  end)

  it("has no two types of one name", function()
    local names = {}
    for _, file in ipairs(files_in("lua", "-name", "*.lua")) do
      for kind, name in support.read(file):gmatch "%-%-%-@(%l+) ([%w_.]+)" do
        if kind == "class" or kind == "alias" then
          names[#names + 1] = { name, file }
        end
      end
    end
    for _, file in ipairs(files_in("bpf", "host", "-name", "*.[ch]")) do
      for kind, name in support.read(file):gmatch "\n(%l+) ([%w_]+) {" do
        if kind == "struct" or kind == "enum" or kind == "union" then
          names[#names + 1] = { name, file }
        end
      end
    end
    assert.same({}, duplicates_in(names))
    assert.is_true(#names > 300)
  end)
end)
