local bs = require "bpfscript"
local stacks = require "tests.support.stacks"
local support = require "tests.support"

local LINE = "70000000 20 compiled\n"

-- The name of the generated frame; nil if it has none.
local function generated(profile)
  local callers = stacks.callers(profile)
  assert.equal(1, #callers)
  local name = assert(callers[1]:match("^" .. stacks.MAIN .. ";generate;(.*)$"), callers[1])
  return name ~= "[anon]" and name or nil
end

local function map_of(pid)
  local path = ("/tmp/perf-%d.map"):format(pid)
  os.remove(path)
  support.defer(function()
    os.remove(path)
  end)
  return path
end

-- `prepare` is a shell script that makes the map "$0", given a file "$1" with the content.
local function name_from(content, prepare)
  local child = support.closing(bs.spawn { stacks.shapes, "spin", "jit" })
  local source = support.write(support.folder() .. "/map", content)
  support.must { "sh", "-ec", prepare or 'cp "$1" "$0"', map_of(child.pid), source }
  return generated(stacks.record(child))
end

describe("a perf map", function()
  for what, case in pairs {
    ["as V8 writes it"] = { "70000000 20 JS:*add /srv/my app/a.js:1:13\n", "JS:*add /srv/my app/a.js:1:13" },
    ["as the JVM writes it"] = { "0x0000000070000000 0x0000000000000020 int A.b(int)\n", "int A.b(int)" },
    ["with a mangled name"] = { "70000000 20 _ZN3jit4stubEv\n", "jit::stub" },
    ["with a byte order mark, tabs and CRLF"] = { "\239\187\191  70000000\t2A \tcompiled \r\n" },
    ["without a last newline"] = { "1000 10 other\n70000000 20 compiled" },
    ["with blank and broken lines"] = {
      "\n# note\nzz 1 a\n\0\0\n70000000\n" .. LINE .. "70000000 -1 a\n70000000 0 a\n",
    },
    ["with a range that wraps"] = { LINE .. "70000000 ffffffffffffffff a\n170000000000000000 20 a\n" },
    ["after a line of a megabyte"] = { "1000 10 " .. ("x"):rep(2 ^ 20) .. "\n" .. LINE },
    ["after many lines"] = { ("1000 10 some other function\n"):rep(10000) .. LINE },
    ["in which code was replaced"] = { "70000002 8 old\n6ffffff0 100 older\n" .. LINE },
    ["in which a region holds another entry"] = { "6ffffff0 100 compiled\n6ffffff8 4 inner\n" },
  } do
    it("is read " .. what, function()
      assert.equal(case[2] or "compiled", name_from(case[1]))
    end)
  end

  for what, prepare in pairs {
    ["a FIFO"] = 'mkfifo "$0"',
    ["a symbolic link"] = 'ln -s "$1" "$0"',
    ["a hard link"] = 'ln "$1" "$0"',
    ["a device"] = 'mknod "$0" c 1 5',
    ["200 GB long"] = 'cp "$1" "$0"; truncate -s 200G "$0"',
    ["a stranger's"] = 'cp "$1" "$0"; chown 12345 "$0"',
    ["older than the process"] = 'cp "$1" "$0"; touch -d "1 hour ago" "$0"',
  } do
    it("is ignored when it is " .. what, function()
      assert.is_nil(name_from(LINE, prepare))
    end)
  end

  for how, by_pid in pairs { ["by its pid"] = true, ["with the whole machine"] = false } do
    it(
      ("is ignored when it is older than a process that was recorded %s, and is gone"):format(how),
      function()
        local folder = support.folder()
        support.must { "mkfifo", folder .. "/gate", folder .. "/reaped" }
        local script = [[
        sh -c 'echo $$; : < gate; exec "$0" spin jit' "$0"
        : > reaped]]
        local parent = support.start { "sh", "-c", script, stacks.shapes, cwd = folder }
        local pid = support.eventually(function()
          return tonumber(parent:stdout())
        end, "the pid")
        support.must { "touch", "-d", "1 hour ago", support.write(map_of(pid), LINE) }
        local session = support.closing(bs.oncpu { pid = by_pid and pid or nil }):start()
        support.stopped_during((": > %s/gate; : < %s/reaped"):format(folder, folder))
        assert.is_nil(generated(session:stop():read():filter { pid = pid }))
      end
    )
  end

  for what, mode in pairs { grows = "a", ["is written anew"] = "w" } do
    it("is read again when it " .. what, function()
      local command = support.start { stacks.shapes, "forever", "jit" }
      local path = support.write(map_of(command.pid), LINE)
      local session = support.closing(bs.oncpu { pid = command.pid }):start()
      local function await(name)
        return support.eventually(function()
          return stacks.frame(session:read(), name)
        end, name)
      end
      await "^compiled$"
      local file = assert(io.open(path, mode))
      file:write "70000000 20 optimised and longer\n"
      file:close()
      assert.equal("user", await("^optimised and longer$").kind)
    end)
  end

  it("is read from an ordinary user's own /tmp, under the pid that the process knows", function()
    local script = [[
      exec 3<"$0"
      mount -t tmpfs none /tmp
      install /dev/fd/3 /tmp/app
      printf %s "$1" > /tmp/perf-1.map
      chown 12345 /tmp/perf-1.map
      exec setpriv --reuid 12345 /tmp/app forever jit
    ]]
    -- Its /tmp goes with it, so it stays until it has been seen.
    local child = support.closing(
      bs.spawn { "unshare", "-mpf", "--kill-child", "--mount-proc", "sh", "-ec", script, stacks.shapes, LINE }
    )
    local session = support.closing(bs.oncpu { child = child }):start()
    local profile = support.eventually(function()
      local so_far = session:read()
      return stacks.frame(so_far, "^act$") and so_far
    end, "a sample")
    assert.equal("compiled", generated(profile))
  end)
end)
