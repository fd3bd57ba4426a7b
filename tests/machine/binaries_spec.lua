local bs = require "bpfscript"
local stacks = require "tests.support.stacks"
local support = require "tests.support"

local FIRST, OTHER = stacks.MAIN .. ";first_caller", stacks.MAIN .. ";other_caller"
local PROGRAM = support.read(stacks.shapes)

local copy, start_asleep, waits_of = stacks.copy, stacks.start_asleep, stacks.waits_of

describe("the names of user frames", function()
  it("are decoded from C++ and Rust, unless that would never end", function()
    local callers = stacks.callers(stacks.record { stacks.shapes, "spin", "mangled" })
    local decoded = ";shop::Cart<int>::checkout;shop::cart::add;shop::cart::total;"
    assert.same({ stacks.MAIN .. decoded .. "_RNvC1a1bINvC1a1bFGzzzzzzzzzz_EuE" }, callers)
  end)

  it("are the ones that callers write, where a function has several", function()
    assert.is_table(stacks.frame(waits_of(start_asleep { stacks.shapes, "hang", "plain" }), "^pause$"))
  end)

  it("hold no descriptor after a session", function()
    stacks.record { "true" }
    support.clean_up()
    collectgarbage()
    local before = support.open_descriptors()
    local child = bs.spawn { "unshare", "-m", stacks.shapes, "spin", "plain" }
    bs.with(bs.oncpu { child = child }, function(session)
      session:run()
    end)
    child:close()
    assert.equal(before, support.open_descriptors())
  end)

  it("let go of the files of processes that have ended", function()
    local path = copy(PROGRAM .. ("\0"):rep(2 ^ 20), "large")
    local child = support.closing(bs.spawn { "sh", "-c", '"$0" nap none; rm "$0"; exec sleep 600', path })
    support.closing(bs.oncpu { child = child }):start()
    child:start()
    support.eventually(function()
      return not support.exists(path)
        and not support.must({ "sh", "-c", "ls -l /proc/$PPID/fd || true" }):find(path, 1, true)
    end, "the file to be closed")
  end)
end)

for kind, alter in pairs { ["with a build id"] = tostring, ["without a build id"] = stacks.without_build_id } do
  local program, twin = alter(PROGRAM), alter(stacks.twin(PROGRAM))

  describe("a binary " .. kind, function()
    for how, replace in pairs {
      overwritten = "cp $b $a",
      ["made anew"] = "rm $a; cp $b $a",
      renamed = "mv $b $a",
    } do
      local function script(pause)
        return ("a=%s b=%s; $a spin plain; %s; %s"):format(copy(program), copy(twin), pause, replace)
      end

      it("has its own names before and after it is " .. how, function()
        local profile = stacks.record_script(script "settle" .. "; $a spin plain")
        assert.same({ FIRST, OTHER }, stacks.callers(profile))
      end)

      it("never has its successor's names, though it was " .. how .. " before we looked", function()
        local text = stacks.all(stacks.record_unattended(script "true"))
        assert.matches("[app]", text, 1, true)
        assert.not_matches("other_caller", text)
      end)
    end
  end)
end

describe("a damaged binary", function()
  local function integer(offset, size)
    local value = 0
    for i = size, 1, -1 do
      value = value * 256 + PROGRAM:byte(offset + i)
    end
    return value
  end

  -- The offsets of a section's header and of its contents.
  local function section(name)
    local number = support.must({ "readelf", "-SW", stacks.shapes }):match("%[ *(%d+)%] %" .. name .. " ")
    local header = integer(0x28, 8) + 64 * number
    return header, integer(header + 0x18, 8)
  end

  -- An intact program runs after it.
  local function record(path)
    local intact = copy(stacks.twin(PROGRAM), "intact")
    local profile = stacks.record { "sh", "-ec", '"$0" spin plain; "$1" spin plain', path, intact }
    assert.same({ OTHER }, stacks.callers(profile:filter { comm = "intact" }))
    return stacks.all(profile:filter { comm = "app" })
  end

  it("that is cut short shows as file and offset", function()
    assert.matches("app+0x", record(copy(PROGRAM:sub(1, select(2, section ".symtab")))), 1, true)
  end)

  it("with noise for symbols is still unwound", function()
    local text = record(copy(stacks.overwrite(PROGRAM, select(2, section ".symtab"), ("\251\17\3"):rep(700))))
    assert.matches("app%+0x%x+;libc;app%+0x%x+;app%+0x%x+;app%+0x%x+", text)
  end)

  it("that claims 100 GB of symbols is not read", function()
    local path = copy(stacks.overwrite(PROGRAM, section ".symtab" + 0x20, "\0\0\0\0\24\0\0\0"))
    support.must { "truncate", "-s", "200G", path }
    assert.matches("[app]", record(path), 1, true)
  end)

  it("with an absurd register in its unwinding rules keeps its names", function()
    local _, table_start = section ".eh_frame"
    local first_instruction = table_start + 17
    local text = record(copy(stacks.overwrite(PROGRAM, first_instruction, "\7\255\255\255\63\0\0")))
    assert.matches("%[truncated%];[^\n]*act", text)
  end)

  for what, make in pairs {
    ["a FIFO"] = 'mkfifo "$0"',
    ["a link to a device"] = 'ln -s /dev/zero "$0"',
    ["a link to another build"] = 'ln -s "$1" "$0"',
    ["200 GB of nothing"] = 'truncate -s 200G "$0"',
  } do
    it("costs only its names when its place was taken by " .. what, function()
      local path, intact = copy(PROGRAM), copy(stacks.twin(PROGRAM), "intact")
      local swap = make:gsub("%$0", path):gsub("%$1", intact)
      local script = ("%s spin plain; rm %s; %s; %s spin plain"):format(path, path, swap, intact)
      local profile = stacks.record_unattended(script)
      assert.same({ OTHER }, stacks.callers(profile:filter { comm = "intact" }))
      assert.matches("[app]", stacks.all(profile:filter { comm = "app" }), 1, true)
      assert.same({}, stacks.callers(profile:filter { comm = "app" }))
    end)
  end

  it("does no harm wherever its tables are damaged", function()
    local regions = { { integer(0x28, 8), 64 * integer(0x3c, 2) }, { 0x28, 8 }, { 0x3a, 6 } }
    for _, name in ipairs { ".eh_frame", ".eh_frame_hdr", ".symtab", ".strtab", ".shstrtab" } do
      local header, contents = section(name)
      regions[#regions + 1] = { contents, integer(header + 0x20, 8) }
    end
    local folder, count = support.folder(), tonumber(os.getenv "BPFSCRIPT_MUTANTS") or 40
    math.randomseed(1)
    for number = 1, count do
      local region, bytes = regions[number % #regions + 1], stacks.without_build_id(PROGRAM)
      for _ = 1, math.random(1 + region[2] / 16) do
        local byte = math.random(2) == 1 and 255 or math.random(0, 255)
        bytes = stacks.overwrite(bytes, region[1] + math.random(0, region[2] - 1), string.char(byte))
      end
      support.write(("%s/app%d"):format(folder, number), bytes)
    end
    local script = 'chmod +x "$0"/*; for app in "$0"/*; do "$app" spin callback; done; "$1" spin plain'
    local profile = stacks.record { "sh", "-ec", script, folder, copy(stacks.twin(PROGRAM), "intact") }
    assert.is_true(#profile:group "comm" > count)
    assert.same({ OTHER }, stacks.callers(profile:filter { comm = "intact" }))
  end)

  it("that is truncated while we hold it costs only its names", function()
    local library = copy(support.read(stacks.plugin) .. ("\0"):rep(2 ^ 20), "large.so")
    local command = start_asleep { stacks.shapes, "hang", "plugins", library }
    local session = support.closing(bs.offcpu { pid = command.pid })
    support.write(library, "")
    assert.matches("%[large.so%];act;libc", stacks.all(session:run(0.05)))
  end)
end)
