local bs = require "bpfscript"
local installed = require "tests.support.installed"
local stacks = require "tests.support.stacks"
local support = require "tests.support"

local function files_under(folder)
  return support.must { "find", folder, "-type", "f", "-printf", "%P\n" }
end

-- The main job through the command, and through the module in plain LuaJIT.
local function assert_works(command, module_folder)
  local object, job =
    installed.workload "known.bpf.o", support.write(support.folder() .. "/job.lua", installed.MAIN_JOB)
  assert.equal("1000\n", installed.without_checkout { command, job, object })
  local env = { LUA_CPATH = module_folder .. "/?.so", LUA_PATH = "/nowhere/?.lua" }
  assert.equal("1000\n", installed.without_checkout { "luajit", job, object, env = env })
  local row = bs.json.decode(
    installed.without_checkout { command, "stat.lua", "-j", "--log-fd=1", "-e", "faults", "true" }
  )
  assert.is_true(tonumber(row["counter-value"]) > 10)
end

describe("make install", function()
  it("stages under DESTDIR what runs without the checkout, and uninstall takes only that away", function()
    local stage = support.folder() .. "/it's a stage"
    local places = { "DESTDIR=" .. stage, "PREFIX=/opt/my tools" }
    local prefix = stage .. "/opt/my tools"
    installed.make("install", unpack(places))
    assert_works(prefix .. "/bin/bpfscript", prefix .. "/lib/lua/5.1")
    assert.matches("^libdir=/opt/my\\ tools/lib\n", support.read(prefix .. "/lib/pkgconfig/bpfscript.pc"))
    assert.matches("share/doc/bpfscript/examples/embed.c\n", files_under(prefix))

    support.write(prefix .. "/bin/other", "")
    installed.make("uninstall", unpack(places))
    assert.equal("bin/other\n", files_under(prefix))
    assert.is_false(support.exists(prefix .. "/share/doc/bpfscript"))
  end)

  it("points the systemd unit at the installed command", function()
    local prefix = installed.prefix()
    local unit = prefix
      .. "/lib/systemd/system/"
      .. files_under(prefix .. "/lib/systemd/system"):match "[^\n]+"
    assert.equal(prefix .. "/bin/bpfscript", support.read(unit):match "\nExecStart=(%S+)")
  end)

  it("refuses a relative prefix", function()
    assert.matches("is not an absolute path", support.failure(installed.make, "install", "PREFIX=here"))
    assert.is_false(support.exists "here")
  end)
end)

describe("make deb #long", function()
  it("gives a package that runs without the checkout and depends on what it loads", function()
    local package, root = installed.make("deb"):match "([^\n]+)\n$", support.folder()
    support.must { "dpkg-deb", "--extract", package, root }
    local modules = support.must({ "pkg-config", "--variable=INSTALL_CMOD", "luajit" }):match "[^\n]+"
    assert_works(root .. "/usr/bin/bpfscript", root .. modules)
    assert.equal(bs.version .. "\n", support.must { "dpkg-deb", "--field", package, "Version" })

    local depends = support.must { "dpkg-deb", "--field", package, "Depends" }
    for _, name in ipairs {
      "libbpf1",
      "libluajit",
      "libpcap",
      "libpfm4",
      "libcapstone",
      "libmicrohttpd",
      "liblzma",
      "libzstd",
    } do
      assert.matches(name, depends, 1, true)
    end
    assert.not_matches("clang", depends)
    assert.matches(
      "Inst bpfscript",
      support.must { "apt-get", "--simulate", "install", "--reinstall", package }
    )
  end)
end)

describe("the rockspec #long", function()
  it("installs the command and the module", function()
    local copy, tree = support.folder(), support.folder()
    -- With its times kept, the copy of the build needs no compiling.
    local script = 'cp -a Makefile ./*.rockspec bpf docs examples host lua scripts tests "$1"'
      .. ' && mkdir "$1/build" && cd "$2" && cp -a bpf generated host "$1/build"'
    support.must { "sh", "-c", script, "sh", copy, support.build }
    support.must { "luarocks", "--lua-version=5.1", "--tree", tree, "make", cwd = copy }
    support.must { "rm", "-rf", copy }
    assert_works(tree .. "/bin/bpfscript", tree .. "/lib/lua/5.1")
  end)
end)

describe("make dist #long", function()
  local root
  before_each(function()
    installed.make "dist"
    root = support.folder()
    support.must { "cp", support.build .. "/dist/bpfscript", support.workload "known.bpf.o", root }
    support.must { "mkdir", root .. "/proc", root .. "/sys", root .. "/dev" }
  end)

  -- The command line that runs it in a root that holds no other program or library.
  local function alone(...)
    local script =
      'for each in proc sys dev; do mount --rbind /$each "$0/$each"; done; exec chroot "$0" /bpfscript "$@"'
    return { "unshare", "--mount", "sh", "-ec", script, root, ... }
  end

  it("gives one file that runs the main job with no library at all", function()
    assert.equal("1000\n", support.must(alone("-e", installed.MAIN_JOB, "known.bpf.o")))
    local failed = support.run(alone("bench.lua", "missing.bpf.o"))
    assert.same({ 1, true }, { failed.status, failed.stderr:find "No such file" ~= nil })
  end)

  it("has the libraries that are otherwise loaded on first use", function()
    local frame = "\0\0\0\0\0\0\0\0\64\0\0\0\64\0\0\0" .. ("\0"):rep(64)
    support.write(
      root .. "/a.pcap",
      "\212\195\178\161\2\0\4\0" .. ("\0"):rep(8) .. "\0\0\1\0\1\0\0\0" .. frame
    )
    assert.matches("XDP_PASS", support.must(alone("bench.lua", "known.bpf.o", "--data=a.pcap", "-n", "10")))

    local disassemble = [[
      local object = bs.object "known.bpf.o"
      local session = bs.oncpu { program = object:program "large", keep_code = true }:start()
      object:run { program = "large", runs = 100000 }
      print(bs.annotate(session:stop():read(), { asm = true }))]]
    assert.matches(" [xe]or ", support.must(alone("-e", disassemble)))

    local encode = 'print(pcall(bs.counters, { events = "skl::INST_RETIRED:NO_SUCH_MASK", cpus = 0 }))'
    local env = { LIBPFM_FORCE_PMU = "skl" }
    local static, usual = alone("-e", encode), support.bpfscript { "-e", encode, env = env }
    static.env = env
    assert.equal(support.must(usual), support.must(static))
  end)

  it("unwinds a program that has no frame pointers", function()
    local path = root .. "/recording.pb.gz"
    support.must { root .. "/bpfscript", "record.lua", "-F", "999", "-o", path, stacks.shapes, "spin", "plain" }
    assert.same({ stacks.MAIN .. ";first_caller" }, stacks.callers(bs.load(path)))
  end)

  it("serves metrics", function()
    local server =
      support.start(alone("export.lua", "-e", "cs", "--for-each-cgroup", "/", "--listen", "127.0.0.1:0"))
    local url = support.eventually(function()
      assert(not server.child:ended(), server:stderr())
      return server:stderr():match "http://127.0.0.1:%d+/metrics"
    end)
    assert.matches("# TYPE bpfscript_", support.must { "curl", "--noproxy", "*", "-sSf", url })
    assert.equal(0, server:finish(15).status)
  end)
end)
