local bs = require "bpfscript"
local lfs = require "lfs"
local support = require "tests.support"

local function write(path, content, options)
  bs.with(bs.output(path, options), function(output)
    output:write(content)
  end)
end

local names_in = support.names_in

describe("an output file", function()
  it("appears whole when it is closed", function()
    local path = support.write(support.folder() .. "/out", "old")
    local output = bs.output(path)
    output:write "new"
    assert.equal("old", support.read(path))
    output:close()
    assert.equal("new", support.read(path))
  end)

  it("can appear early, and be synced before and after that", function()
    local path = support.folder() .. "/out"
    local output = support.closing(bs.output(path))
    output:write "a"
    output:sync()
    assert.is_false(support.exists(path))
    output:publish()
    output:write "b"
    output:start_sync()
    output:sync()
    assert.equal("ab", support.read(path))
    support.closing(bs.output "/dev/null"):sync()
  end)

  it("leaves the old file and nothing else when the script fails", function()
    local folder = support.folder()
    local path = support.write(folder .. "/out", "old")
    support.failure(bs.with, bs.output(path), function(output)
      output:write "half"
      error "stop"
    end)
    assert.equal("old", support.read(path))
    assert.same({ "out" }, names_in(folder))
  end)

  it("never changes an input, by whichever name it would reach it", function()
    local folder = support.folder()
    local input = support.write(folder .. "/a.old", "input")
    support.write(folder .. "/a", "other")
    assert(lfs.link(input, folder .. "/soft", true))
    assert(lfs.link(input, folder .. "/hard"))
    assert(lfs.link(folder .. "/a", folder .. "/to-a", true))
    local before = support.open_descriptors()
    for _, name in ipairs { "a.old", "./a.old", "soft", "hard", "a", "to-a" } do
      local failure =
        support.failure(bs.output, folder .. "/" .. name, { keep_old = true, inputs = { input } })
      assert.matches("^will not write .* input", failure.message)
    end
    assert.equal("usage", support.failure(bs.output, input, { append = true, inputs = { input } }).kind)
    assert.equal(before, support.open_descriptors())
    write(folder .. "/a", "without a backup", { inputs = { input } })
    os.remove(folder .. "/a")
    write(folder .. "/a", "with nothing to back up", { keep_old = true, inputs = { input } })
    assert.equal("input", support.read(input))
  end)

  it("keeps the old one and is private, on request", function()
    local path = support.write(support.folder() .. "/out", "old")
    write(path, "new", { keep_old = true, owner_only = true })
    assert.same({ "new", "old" }, { support.read(path), support.read(path .. ".old") })
    assert.equal("rw-------", lfs.attributes(path, "permissions"))
  end)

  it("replaces and follows nothing if it is exclusive, even what came after it was opened", function()
    local folder, EEXIST = support.folder(), 17
    assert(lfs.link(folder .. "/nowhere", folder .. "/link", true))
    local late = bs.output(folder .. "/file", { exclusive = true })
    write(folder .. "/file", "first", { exclusive = true })
    assert.equal(EEXIST, support.failure(late.close, late).errno)
    late:discard()
    for _, name in ipairs { "/file", "/link" } do
      assert.equal(EEXIST, support.failure(bs.output, folder .. name, { exclusive = true }).errno)
    end
    assert.equal("first", support.read(folder .. "/file"))
    assert.same({ "file", "link" }, names_in(folder))
  end)

  it("fails with an error, not a signal, at the limit of ulimit -f", function()
    local code = 'bs.output(arg[1]):write(("x"):rep(5000))'
    local result =
      support.run { "prlimit", "--fsize=4096", support.binary, "-e", code, support.folder() .. "/out" }
    assert.equal(1, result.status)
    assert.matches("File too large", result.stderr)
  end)

  it("is written in place when it is a pipe", function()
    local path = support.folder() .. "/pipe"
    support.must { "mkfifo", path }
    local reader = support.start { "cat", path }
    write(path, "through")
    assert.equal("through", reader:finish().stdout)
    assert.equal("named pipe", lfs.attributes(path, "mode"))
  end)

  it("is written in place when it is a device, and says when that is full", function()
    write("/dev/null", "gone")
    assert.equal("char device", lfs.attributes("/dev/null", "mode"))
    assert.matches("/dev/full.*No space left", support.failure(write, "/dev/full", "x").message)
  end)

  it("fails at once where it cannot be written", function()
    local folder = support.folder()
    assert.matches("missing/out", support.failure(bs.output, folder .. "/missing/out").message)
    assert.matches("directory", support.failure(bs.output, folder).message)
  end)
end)
