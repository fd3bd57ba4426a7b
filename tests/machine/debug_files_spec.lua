local small_disk = require "tests.support.small_disk"
local stacks = require "tests.support.stacks"
local support = require "tests.support"

local PROGRAM = support.read(stacks.shapes)
local NAMED = { stacks.MAIN .. ";first_caller" }
local ID = stacks.build_id(stacks.shapes)
local BY_ID = ("/usr/lib/debug/.build-id/%s/%s.debug"):format(ID:sub(1, 2), ID:sub(3))

-- A stripped program that links to "app.dbg", and the contents of that file, which is nowhere.
local function split(bytes)
  local path = stacks.install(support.folder() .. "/app", bytes)
  support.must { "objcopy", "--only-keep-debug", path, path .. ".dbg" }
  support.must { "objcopy", "--strip-all", "--add-gnu-debuglink=" .. path .. ".dbg", path }
  local symbols = support.read(path .. ".dbg")
  os.remove(path .. ".dbg")
  return path, symbols
end

local function spin(path, options)
  return stacks.record({ path, "spin", "plain" }, options)
end

local function assert_unnamed(profile)
  assert.matches("app%+0x%x+;libc;app%+0x%x+;app%+0x%x+;app%+0x%x+", stacks.all(profile))
  assert.not_matches("_caller", stacks.all(profile))
end

describe("a stripped binary", function()
  it("shows as the file and the offset of a function", function()
    local profile = spin((split(PROGRAM)))
    assert_unnamed(profile)
    local frame = profile:group("stack")[1].stack[1]
    local start = tonumber(support.must({ "nm", stacks.shapes }):match "(%x+) T _start\n", 16)
    assert.is_true(tonumber(frame.address) > start)
    local offset = start - tonumber(frame.mapping.start) + tonumber(frame.mapping.offset)
    assert.equal(("app+0x%x"):format(offset), frame.name)
  end)

  for kind, alter in pairs { ["build id"] = tostring, CRC = stacks.without_build_id } do
    for _, place in ipairs { "app.dbg", ".debug/app.dbg" } do
      it(("is named by its debug link to %s and its %s"):format(place, kind), function()
        local path, symbols = split(alter(PROGRAM))
        stacks.install(path:gsub("app$", place), symbols)
        assert.same(NAMED, stacks.callers(spin(path)))
      end)
    end

    it("is not named from a debug file with another " .. kind, function()
      local path = split(alter(PROGRAM))
      stacks.install(path .. ".dbg", select(2, split(alter(stacks.twin(PROGRAM)))))
      assert_unnamed(spin(path))
    end)
  end

  for what, make in pairs {
    ["a FIFO"] = 'mkfifo "$0"',
    ["a link to a device"] = 'ln -s /dev/zero "$0"',
    ["a link to itself"] = 'ln -s "$0" "$0"',
    ["a folder"] = 'mkdir "$0"',
    ["200 GB long"] = 'cp "$1" "$0"; truncate -s 200G "$0"',
  } do
    it("loses only its names when its debug file is " .. what, function()
      local path = split(stacks.without_build_id(PROGRAM))
      support.must { "sh", "-ec", make, path .. ".dbg", stacks.shapes }
      assert_unnamed(spin(path))
    end)
  end

  it("is named by build id from its own mount namespace", function()
    local path, symbols = split(PROGRAM)
    local root = support.folder()
    stacks.install(root .. BY_ID, symbols)
    -- It stays on, because mounts go with the last process of their namespace.
    local script = 'mount -t overlay none -o "lowerdir=$1/usr/lib:/usr/lib" /usr/lib; exec "$0" hang plain'
    local command = stacks.start_asleep { "unshare", "-m", "sh", "-ec", script, path, root }
    assert.same(NAMED, stacks.callers(stacks.waits_of(command)))
  end)
end)

describe("symfs", function()
  it("is searched by build id", function()
    local path, symbols = split(PROGRAM)
    local root = support.folder()
    stacks.install(root .. BY_ID, symbols)
    assert.same(NAMED, stacks.callers(spin(path, { symfs = root })))
  end)

  it("is searched for an unstripped copy, by path and by name", function()
    local path = split(PROGRAM)
    for _, place in ipairs { path, "/app" } do
      local root = support.folder()
      stacks.install(root .. place, PROGRAM)
      assert.same(NAMED, stacks.callers(spin(path, { symfs = root })))
    end
  end)

  it("is a flag of record.lua, whose recording keeps the names", function()
    local path, root = split(PROGRAM), support.folder()
    stacks.install(root .. "/app", PROGRAM)
    local record =
      { "record.lua", "--off-cpu", "--symfs", root, "-o", "waits", path, "nap", "plain", cwd = root }
    support.must(support.bpfscript(record))
    os.remove(root .. "/app")
    local folded =
      support.must(support.bpfscript { "report.lua", "-i", "waits", "--format", "folded", cwd = root })
    assert.matches("main;first_caller;act;usleep", folded)
  end)

  it("gives no names from another build", function()
    local path, root = split(PROGRAM), support.folder()
    stacks.install(root .. path, stacks.twin(PROGRAM))
    assert_unnamed(spin(path, { symfs = root }))
  end)

  it("must be a folder", function()
    local failure = support.failure(spin, stacks.shapes, { symfs = "/nonexistent" })
    assert.equal("not_found", failure.kind)
    assert.matches("/nonexistent", failure.message)
  end)
end)

describe("debuginfod", function()
  local SCRIPT = [[
    local bs = require "bpfscript"
    io.write(bs.oncpu { child = bs.spawn { os.getenv "APP", "spin", "plain" }, frequency = 999 }:run():render "folded")
    io.write(io.open("/proc/self/maps"):read "*a":match "libdebuginfod" or "")
  ]]

  local function folded(path, urls)
    -- The recorder does not wait for a download that a busy disk holds up.
    local cache = small_disk.mount().folder .. "/cache"
    local env = { APP = path, DEBUGINFOD_URLS = urls, DEBUGINFOD_CACHE_PATH = cache }
    return support.must(support.bpfscript { "-e", SCRIPT, env = env })
  end

  local function serve(symbols)
    local server = support.folder()
    stacks.install(("%s/buildid/%s/debuginfo"):format(server, ID), symbols)
    return "file://" .. server
  end

  it("supplies names when DEBUGINFOD_URLS is set", function()
    local path, symbols = split(PROGRAM)
    assert.matches("main;first_caller;act", folded(path, serve(symbols)))
  end)

  it("holds up nothing while it is slow, and names the stacks that follow its answer", function()
    local path, symbols = split(PROGRAM)
    local server = support.folder()
    local fifo = ("%s/buildid/%s/debuginfo"):format(server, ID)
    support.must { "sh", "-ec", 'mkdir -p "${0%/*}"; mkfifo "$0"', fifo }
    local script = [[
      local bs = require "bpfscript"
      local child = bs.spawn { os.getenv "APP", "forever", "plain" }
      local session = bs.oncpu { child = child }:start()
      child:start()
      for _, name in ipairs { "app+0x", "first_caller" } do
        repeat
          bs.sleep(0.02)
        until session:read():render("folded"):find(name, 1, true)
        print(name, session:read().lost.unanswered > 0)
        io.flush()
      end
      child:close()
    ]]
    local env =
      { APP = path, DEBUGINFOD_URLS = "file://" .. server, DEBUGINFOD_CACHE_PATH = server .. "/cache" }
    local command = support.start(support.bpfscript { "-e", script, env = env })
    support.eventually(function()
      return command:stdout() ~= ""
    end, "a stack without names")
    support.must { "cp", support.write(server .. "/symbols", symbols), fifo }
    assert.equal("app+0x\ttrue\nfirst_caller\ttrue\n", command:finish().stdout)
  end)

  it("is not believed when it sends another build", function()
    local output = folded(split(PROGRAM), serve(stacks.twin(PROGRAM)))
    assert.matches("libdebuginfod", output)
    assert.not_matches("_caller", output)
  end)

  it("is not even loaded otherwise", function()
    local output = folded(split(PROGRAM), "")
    assert.matches("app+0x", output, 1, true)
    assert.not_matches("libdebuginfod", output)
  end)
end)
