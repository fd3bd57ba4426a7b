-- Output as root, where another user has been first or the disk is full.
local bs = require "bpfscript"
local support = require "tests.support"

local NOBODY = "65534"

describe("an output in a folder that anyone can write to", function()
  local folder, precious
  before_each(function()
    folder = support.folder()
    support.must { "chmod", "777", folder }
    precious = support.write(support.folder() .. "/precious", "untouched")
  end)

  local function plant(...)
    support.must { cwd = folder, ... }
    support.must { "chown", "-h", NOBODY, folder .. "/out" }
    return folder .. "/out"
  end

  it("does not follow another user's link", function()
    local path = plant("ln", "-s", precious, "out")
    for _, options in ipairs { {}, { append = true }, { keep_old = true } } do
      assert.matches("another user's symbolic link", support.failure(bs.output, path, options).message)
    end
    assert.equal("untouched", support.read(precious))
  end)

  it("does not wait on another user's pipe", function()
    assert.matches("another user's file", support.failure(bs.output, plant("mkfifo", "out")).message)
  end)

  it("replaces a hard link and a link named FILE.old, and leaves what they led to", function()
    support.must { "ln", precious, folder .. "/out" }
    support.must { "ln", "-s", precious, folder .. "/out.old" }
    bs.with(bs.output(folder .. "/out", { keep_old = true }), function(output)
      output:write "new"
    end)
    assert.same({ "new", "untouched" }, { support.read(folder .. "/out"), support.read(precious) })
  end)
end)

describe("a full disk", function()
  it("is reported, and the earlier recording stays", function()
    local folder = support.folder()
    support.must { "mount", "-t", "tmpfs", "-o", "size=64k", "tmpfs", folder }
    support.defer(function()
      support.must { "umount", folder }
    end)
    local path = support.write(folder .. "/out.pb.gz", "earlier")
    local fill = ("cat /dev/zero >%s/filler 2>&1; true"):format(folder)
    local result = support.run(support.bpfscript { "record.lua", "-o", path, "--", "sh", "-c", fill })
    assert.equal(1, result.status)
    assert.matches("cannot write [^\n]*out.pb.gz: No space left", result.stderr)
    assert.equal("earlier", support.read(path))
  end)
end)
