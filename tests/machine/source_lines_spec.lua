-- Lines, inlined calls, symbols and unwinding rules, in each form in which toolchains leave them.
local bs = require "bpfscript"
local source_lines = require "tests.support.source_lines"
local stacks = require "tests.support.stacks"
local support = require "tests.support"

local SOURCE = source_lines.fixture "inlining.c"
local MARKS = source_lines.marks(SOURCE)
local HOT = "main@main hot@hot step*@step mix*@mix"
local GCC = 'gcc -O2 -g "$0" -o app'
local NO_TABLES = " -fno-asynchronous-unwind-tables"
local SEPARATE = "; objcopy --only-keep-debug app app.debug; objcopy -S --add-gnu-debuglink=app.debug app"

-- Runs a script in a new folder, which makes "app" of the source "$0".
local function build(script)
  local folder = support.folder()
  support.must { "sh", "-ec", script, SOURCE, cwd = folder }
  return folder .. "/app"
end

local function spin(script)
  return stacks.record { build(script), "spin" }
end

local function hottest(profile, name)
  return source_lines.heaviest(profile, SOURCE, name or "mix")
end

local function packed(how)
  return ("; objcopy --compress-debug-sections=%s app"):format(how)
end

describe("lines and inlined calls", function()
  for name, script in pairs {
    ["gcc's DWARF"] = GCC,
    ["DWARF 4"] = GCC .. " -gdwarf-4 -no-pie",
    ["clang and lld"] = 'clang -O2 -g -fuse-ld=lld "$0" -o app',
    ["lld's one segment"] = GCC .. " -fuse-ld=lld -Wl,--no-rosegment",
    ["link-time optimization"] = GCC .. " -flto -Wl,-E",
    ["sections packed with zlib"] = GCC .. NO_TABLES .. packed "zlib",
    ["sections packed with zstd"] = GCC .. NO_TABLES .. packed "zstd",
    [".zdebug sections"] = GCC .. NO_TABLES .. packed "zlib-gnu",
    ["a debug file that also has the only rules"] = GCC .. NO_TABLES .. packed "zstd" .. SEPARATE,
    ["the debug file of a program with symbols"] = GCC .. SEPARATE:gsub("%-S", "-g"),
    ["a file that dwz shares"] = GCC .. "; cp app other; dwz -m shared -M shared app other" .. SEPARATE,
    ["gcc's split DWARF"] = GCC .. " -gsplit-dwarf",
    ["split DWARF 4"] = GCC .. " -gsplit-dwarf -gdwarf-4",
    ["clang's split DWARF"] = 'clang -O2 -g -gsplit-dwarf -fno-split-dwarf-inlining -c "$0" -o a.o; clang a.o -o app',
  } do
    it("come from " .. name, function()
      local profile = spin(script)
      assert.equal(HOT, hottest(profile))
      assert.same({ stacks.MAIN }, stacks.callers(profile, "hot"))
    end)
  end

  it("have the names that C++ functions have out of line", function()
    local profile = spin 'g++ -O2 -g -x c++ "$0" -o app'
    assert.equal("main@main shop::hot@hot shop::step*@step shop::mix*@mix", hottest(profile, "shop::mix"))
  end)

  it("show a function twice only if it calls itself", function()
    local source = source_lines.fixture "self_inlining.c"
    local profile = stacks.record { build("gcc -O2 -g -o app " .. source) }
    assert.equal("main@split split@loop", source_lines.heaviest(profile, source, "split"))
    local recursion = source_lines.heaviest(profile, source, "recursive"):gsub("%*", "")
    assert.equal("main@recursive recursive@again recursive@innermost", recursion)
  end)

  for what, script in pairs {
    ["missing"] = "rm *.dwo",
    ["a FIFO"] = 'for name in *.dwo; do rm "$name"; mkfifo "$name"; done',
    ["of another build"] = 'mv app first; gcc -O2 -g -gsplit-dwarf -Dmix=other "$0" -o app; mv first app',
  } do
    it("are lines alone if the split file is " .. what, function()
      local profile = spin(GCC .. " -gsplit-dwarf; " .. script)
      assert.matches("^main@main hot@", hottest(profile, "hot"))
      assert.not_matches("hot;[mso]", stacks.all(profile))
      assert.equal(0, profile.lost.unanswered or 0)
    end)
  end

  it("give a wait to the line that called libc", function()
    local child = support.closing(bs.spawn { build(GCC), "nap" })
    local waits =
      support.closing(bs.offcpu { child = child }):run():filter { state = "sleeping", frame = "hot" }
    assert.equal("main@main hot@hot step*@nap", hottest(waits, "step"))
    assert.equal(("%s:%d"):format(SOURCE, MARKS.nap), waits:group("line")[1].key)
  end)

  it("are saved as pprof's inlining, and shown in the page", function()
    local profile, path = spin(GCC), support.folder() .. "/profile.pb.gz"
    profile:save(path)
    assert.equal(HOT, hottest(bs.load(path)))
    local raw = support.must { "go", "tool", "pprof", "-symbolize=none", "-raw", path }
    local location = " M=%%d+ mix %%S+:%d[^\n]*\n +step %%S+:%d[^\n]*\n +hot %%S+:%d"
    assert.matches(location:format(MARKS.mix, MARKS.step, MARKS.hot), raw)
    assert.matches("mix (inline)", support.must { "go", "tool", "pprof", "-top", path }, 1, true)
    assert.matches(("Source lines.*inlining%%.c:%d"):format(MARKS.mix), profile:render "html")
  end)

  it("come from each of many units", function()
    local profile = spin [[
      echo 'static int filler[9]; __attribute__((used)) static int get(int i) { return filler[i]++; }' > filler.c
      gcc -O2 -g -c filler.c; gcc -O2 -g $(yes filler.o | head -n 1500) "$0" -o app -fuse-ld=lld]]
    assert.equal(HOT, hottest(profile))
  end)

  -- The program's own unit comes first, and zeros follow it.
  local PADDED = "; objcopy --dump-section .debug_info=info app; truncate -s 140M info"
    .. "; objcopy --update-section .debug_info=info app; rm info"

  it("are read from only the needed parts of a huge file #long", function()
    assert.equal(HOT, hottest(spin(GCC .. PADDED)))
  end)

  it("are left out, with a note, if they would unpack to more than the limit", function()
    local path = build(GCC .. packed "zlib-gnu")
    support.write(path, (support.read(path):gsub("ZLIB%z%z%z%z%z", "ZLIB\0\0\0\0\16")))
    local profile = stacks.record { path, "spin" }
    assert.same({ stacks.MAIN }, stacks.callers(profile, "hot"))
    assert.is_nil(stacks.frame(profile, "^hot$").line)
    assert.matches("app has more DWARF than there is room for", table.concat(profile.notes))
  end)
end)

describe("a stripped program", function()
  local function address_of(path, name)
    return tonumber(support.must({ "nm", path }):match("(%x+) T " .. name .. "\n"), 16)
  end

  it("is named by its MiniDebugInfo", function()
    local profile = spin(GCC .. [[;
      objcopy --only-keep-debug app full; objcopy -S -K main -K hot -K _start full mini; xz mini; rm full
      strip app; objcopy --add-section .gnu_debugdata=mini.xz app]])
    assert.same({ stacks.MAIN }, stacks.callers(profile, "hot"))
  end)

  it("has one row for each function, named by where that starts", function()
    local path = build(GCC .. "; cp app app.full; strip app")
    local profile = stacks.record { path, "spin" }
    local name, addresses = ("app+0x%x"):format(address_of(path .. ".full", "hot")), {}
    assert.equal(name, profile:group("func")[1].key)
    for sample in profile:samples() do
      local leaf = sample.stack[#sample.stack]
      addresses[leaf.name == name and leaf.address or ""] = true
    end
    assert.is_true(#bs.lists.sorted_keys(addresses) > 2)
  end)

  it("has one row for all code that has no rules either", function()
    assert.equal("[app]", spin(GCC .. NO_TABLES .. " -s"):group("func")[1].key)
  end)

  it("is unwound without section headers", function()
    local profile = spin(GCC .. "; llvm-objcopy --strip-sections app")
    assert.matches("app%+0x%x+;libc;app%+0x%x+;app%+0x%x+", stacks.all(profile))
  end)
end)
