-- For specs of what is installed: make on the current build, and commands that cannot see the checkout.

local support = require "tests.support"

local installed = {}

function installed.make(...)
  return support.must { "make", "-s", "BUILD=" .. (os.getenv "BPFSCRIPT_BUILD" or "build"), ... }
end

-- Installs under a new prefix, and returns that.
function installed.prefix()
  local prefix = support.folder()
  installed.make("install", "PREFIX=" .. prefix)
  return prefix
end

-- Compiles a C file as a user would, with the flags from pkg-config, and returns the program's path.
function installed.compile(prefix, source)
  local program = support.folder() .. "/program"
  local script = 'cc -Wall -Wextra -Werror "$1" -o "$2" $(pkg-config --cflags --libs bpfscript)'
  support.must {
    "sh",
    "-c",
    script,
    "sh",
    source,
    program,
    env = { PKG_CONFIG_PATH = prefix .. "/lib/pkgconfig" },
  }
  return program
end

-- Runs a command, which must succeed, in a mount namespace where the checkout and the build are empty.
function installed.without_checkout(argv)
  local script = 'mount -t tmpfs none "$2" && mount -t tmpfs none "$1" && shift 2 && exec "$@"'
  local words = { "unshare", "--mount", "sh", "-c", script, "sh", support.root, support.build, unpack(argv) }
  words.cwd, words.env = argv.cwd or "/", argv.env
  return support.must(words)
end

-- A copy of a workload outside the build.
function installed.workload(name, folder)
  return support.write((folder or support.folder()) .. "/" .. name, support.read(support.workload(name)))
end

-- Lua that counts 1,000 runs of a program in the object arg[1], and prints the count.
installed.MAIN_JOB = [[
  local bs = require "bpfscript"
  local object = bs.object(arg[1])
  local session = bs.counters { program = object:program "small" }:start()
  object:run { program = "small", runs = 1000 }
  print(session:stop():read().runs)
]]

return installed
