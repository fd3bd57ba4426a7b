-- What a machine that lacks something is told.
local support = require "tests.support"

-- The complaint of a make in a new build folder, which must have compiled nothing.
local function refusal(variables)
  local build = support.folder()
  local result = support.run { "make", "-s", "BUILD=" .. build, env = variables.env, unpack(variables) }
  assert.equal(2, result.status)
  assert.equal("", support.must { "find", build, "-type", "f" })
  return result.stderr
end

local function lacking(complaint)
  local items = {}
  for item in complaint:gmatch "\n  ([^\n]+)" do
    items[#items + 1] = item
  end
  return items
end

-- A folder to stand for PATH, with every program of /usr/bin but these.
local function path_without(...)
  local folder = support.folder()
  support.must { "sh", "-c", 'ln -s /usr/bin/* "$0" && cd "$0" && rm "$@"', folder, ... }
  return folder
end

describe("make", function()
  it("names every missing tool, library and header at once", function()
    local headers = support.folder()
    support.write(headers .. "/microhttpd.h", "#error absent")
    local complaint = refusal {
      "CLANG=no-such-clang",
      "CPPFLAGS=-I" .. headers,
      "LIBRARIES=libbpf no-such-library",
      "BUNDLED=argparse no-such-module",
    }
    assert.same({
      "clang, with its BPF target",
      "no-such-library, with its headers",
      "libmicrohttpd, with <microhttpd.h>",
      "the Lua library no-such-module (LUA_SHARE names the folders to search)",
    }, lacking(complaint))
    assert.matches("'make packages' installs them", complaint)
  end)

  it("refuses a libbpf or an argparse that is too old", function()
    local old = support.folder()
    support.write(old .. "/libbpf.pc", "Name: libbpf\nDescription: old\nVersion: 0.8.1\n")
    support.write(old .. "/argparse.lua", 'argparse.version = "0.6.0"\n')
    assert.same(
      { "libbpf 1.0 or newer, in place of 0.8.1", ("argparse 0.7, in place of %s/argparse.lua"):format(old) },
      lacking(refusal { "LUA_SHARE=" .. old, "BUNDLED=argparse", env = { PKG_CONFIG_PATH = old } })
    )
  end)
end)

describe("a machine without apt", function()
  it("is told by make demo what the build lacks", function()
    local path = path_without("apt-get", "apt-cache", "dpkg", "dpkg-query", "protoc")
    local complaint = refusal { "demo", env = { PATH = path } }
    assert.same({ "protoc" }, lacking(complaint))
    assert.matches("Fedora's packages", complaint)
  end)

  it("is told by make check which programs the specs lack", function()
    local path = path_without("apt-get", "apt-cache", "dpkg", "dpkg-query", "perf", "tmux")
    assert.matches("lacks these programs: perf tmux %(", refusal { "check", env = { PATH = path } })
  end)
end)
