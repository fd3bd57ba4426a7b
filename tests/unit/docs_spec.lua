local bs = require "bpfscript"
local help = require "bpfscript.cli.repl.help"
local lists = require "bpfscript.util.lists"
local support = require "tests.support"

local function pages_in(...)
  local found = {}
  for path in support.must({ "find", ... }):gmatch "[^\n]+" do
    found[#found + 1] = path:find "%.md$" and path or nil
  end
  return found
end

local function prose_of(path)
  return (support.read(path):gsub("```.-```", ""))
end

-- As GitHub derives them from headings.
local function anchors_of(path)
  local anchors = {}
  for heading in ("\n" .. prose_of(path)):gmatch "\n#+ ([^\n]*)" do
    anchors[heading:lower():gsub("[^%w_ -]", ""):gsub(" ", "-")] = true
  end
  return anchors
end

describe("the docs", function()
  it("have no relative link that leads nowhere", function()
    local broken, links = {}, 0
    for _, page in ipairs(pages_in("./README.md", "docs")) do
      for file, anchor in prose_of(page):gmatch "%]%(([^:#)]*)#?([^:)]*)%)" do
        local target = file == "" and page or page:match ".*/" .. file
        if not support.exists(target) or anchor ~= "" and not anchors_of(target)[anchor] then
          broken[#broken + 1] = ("%s: %s#%s"):format(page, file, anchor)
        end
        links = links + 1
      end
    end
    assert.same({}, broken)
    assert.is_true(links > 50)
  end)

  it("list every page in an index", function()
    local indexes = support.read "README.md" .. support.read("docs/api/README.md"):gsub("%]%(", "](docs/api/")
    local unlisted = lists.filter(pages_in "docs", function(page)
      return not indexes:find("](" .. page, 1, true)
    end)
    assert.same({}, unlisted)
  end)
end)

-- The values that the API returns: their name in the docs, their module and their class.
local VALUES = {
  { "child", "system/child", "Child" },
  { "comparison", "tools/diff/comparison", "Comparison" },
  { "counts", "counts/init", "Counts" },
  { "diagnosis", "profile/why/init", "Diagnosis" },
  { "file", "tools/record/recording_file", "File" },
  { "handler", "system/signal_handler", "Handler" },
  { "map", "bpf/map_value", "Map" },
  { "object", "bpf/object", "Object" },
  { "object", "init", "Object" },
  { "output", "system/output", "Output" },
  { "printer", "tools/stat/printer", "Printer" },
  { "profile", "init", "Profile" },
  { "profile", "profile/difference", "Diff" },
  { "profile", "profile/init", "Profile" },
  { "appender", "formats/appender", "Appender" },
  { "program", "bpf/programs", "Program" },
  { "progress", "tools/record/progress", "Progress" },
  { "bench", "tools/bench/bench_result", "Bench" },
  { "rotation", "tools/record/rotation", "Rotation" },
  { "row", "counts/init", "Row" },
  { "rows", "profile/rows", "Rows" },
  { "runner", "bpf/test_runner", "Runner" },
  { "server", "system/http", "Server" },
  { "session", "measure/counters/changing_cgroups", "CgroupSession" },
  { "session", "session/init", "Session" },
  { "snapshot", "tools/top/snapshot", "Snapshot" },
  { "tally", "tools/stat/tally", "Tally" },
  { "terminal", "system/terminal", "Terminal" },
  { "timer", "system/timer", "Timer" },
  { "top", "tools/top/init", "Top" },
}

-- The methods that only the library calls.
local INTERNAL = lists.set { "snapshot:legend", "snapshot:summary" }

local function public_functions()
  local names = {}
  local function add_all(prefix, members)
    for key, member in pairs(members) do
      if type(member) == "function" then
        names[#names + 1] = prefix .. key
      elseif type(member) == "table" then
        add_all(prefix .. key .. ".", member)
      end
    end
  end
  add_all("bs.", bs)
  for _, value in ipairs(VALUES) do
    local source = support.read(("lua/bpfscript/%s.lua"):format(value[2]))
    for method in source:gmatch("\nfunction " .. value[3] .. ":(%l[%w_]*)") do
      local name = value[1] .. ":" .. method
      names[#names + 1] = not INTERNAL[name] and name or nil
    end
  end
  return names
end

describe("docs/api", function()
  local function missing_from(others, names)
    local known = lists.set(others)
    return lists.filter(names, function(name)
      return not known[name]
    end)
  end

  it("has a heading for every public function", function()
    assert.same({}, missing_from(help.topics(), public_functions()))
  end)

  it("has none for a function that does not exist", function()
    assert.same({}, missing_from(public_functions(), help.topics()))
  end)
end)
