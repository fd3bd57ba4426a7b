local bs = require "bpfscript"
local support = require "tests.support"

local FRAME = require("bpfscript.bpf.packets").DEFAULT
local HEADER = "\212\195\178\161\2\0\4\0" .. ("\0"):rep(8) .. "\255\255\0\0\1\0\0\0"
local CAPTURE = HEADER .. (("\0"):rep(8) .. ("\64\0\0\0"):rep(2) .. FRAME):rep(20)

describe("bs.packets", function()
  it("takes no compressed capture for one frame, whatever its name", function()
    local folder = support.folder()
    assert.equal(20, #bs.packets(support.write(folder .. "/plain", CAPTURE)))
    for command, tool in pairs {
      ["gzip <plain"] = "gzip",
      ["zstd <plain"] = "zstd",
      ["pzstd -c plain"] = "zstd",
      ["xz <plain"] = "xz",
      ["xz --format=lzma <plain"] = "lzma",
      ["bzip2 <plain"] = "bzip2",
      ["lz4 <plain"] = "lz4",
      ["tar -c plain"] = "tar",
    } do
      support.must { "sh", "-c", command .. " >packed", cwd = folder }
      local failure = support.failure(bs.packets, folder .. "/packed")
      assert.matches("is compressed or archived, by " .. tool .. "$", failure.message)
    end
  end)

  it("takes a file for one frame unless it is named like a capture", function()
    local folder = support.folder()
    for _, name in ipairs { "a.pcap.br", "a.PCAPNG", "a.cap", "a.pcap3" } do
      local failure = support.failure(bs.packets, support.write(folder .. "/" .. name, FRAME))
      assert.matches("is not pcap or pcapng", failure.message)
    end
    assert.equal(FRAME, bs.packets(support.write(folder .. "/a.capital.bin", FRAME))[1])
  end)
end)
