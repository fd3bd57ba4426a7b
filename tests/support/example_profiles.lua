-- Profiles with known figures, for the specs of flame graphs and of the gate.

local builder = require "bpfscript.profile.builder"

local example_profiles = {}

local KINDS = { k = "kernel", b = "bpf" }

-- "main;read;k:vfs_read;b:filter" as frames.
function example_profiles.stack(names)
  local stack = {}
  for name in names:gmatch "[^;]+" do
    local kind, rest = name:match "^([kb]):(.*)"
    stack[#stack + 1] =
      { name = rest or name, kind = KINDS[kind] or "user", program = kind == "b" and rest or nil }
  end
  return stack
end

-- Ten seconds of thread time in five: 4 running, 1 runnable and 5 blocked. `changes` multiplies the time
-- of the stacks that end in a name; `changes.seconds` is the length of another window at the same rates.
function example_profiles.server(changes)
  changes = changes or {}
  local profile, seconds = builder.new(), changes.seconds or 5
  local function add(comm, state, total, names, line, source)
    local stack = example_profiles.stack(names)
    local leaf = stack[#stack]
    leaf.file, leaf.line, leaf.source = line and "/src/filter.bpf.c", line, source
    total = total * 1e9 * (changes[leaf.name] or 1) * seconds / 5
    if total > 0 then
      profile:add { stack = stack, comm = comm, state = state, total = total, count = total / 1e5 }
    end
  end
  add("server", "running", 2, "main;serve;parse")
  add("server", "running", 0.5, "main;serve;reply;k:sys_write")
  add("server", "running", 0.75, "main;serve;reply;k:sys_write;b:filter", 12, "  hash = mix(hash, *word);")
  add("server", "running", 0.25, "main;serve;reply;k:sys_write;b:filter", 20, "  return hash < limit;")
  add("server", "preempted", 1, "main;serve;parse;k:preempt")
  add("logger", "running", 0.5, "start;flush;format")
  add("logger", "uninterruptible", 5, "start;flush;fsync;k:sys_fsync;k:schedule")
  return profile:finish { method = changes.method or "sample", window = { length = seconds * 1e9 } }
end

example_profiles.HOSTILE = {
  "</script><script>document.title='owned'</script>",
  "\"><img src=x onerror=document.title='owned'>",
  "' onmouseover='document.title=1",
  "<!--<script>]]>&amp;&#0;",
  "{{script}} %s %1 100%",
  "line\nbreak\27[31m\0",
  "bad\255\192utf\237\160\128\239\191\191\239\191\190",
  "\226\128\174turned",
  "__proto__",
}

-- A profile in which every name and remark is hostile.
function example_profiles.hostile()
  local profile = builder.new()
  for index, name in ipairs(example_profiles.HOSTILE) do
    local frame = { name = name, kind = "bpf", program = name, file = name, line = index, source = name }
    for _, state in ipairs { "running", "sleeping" } do
      local waker = state == "sleeping" and { comm = name, stack = {} } or nil
      local cause = waker and name
      profile:add { stack = { frame }, comm = name, state = state, total = 1e9, waker = waker, cause = cause }
    end
  end
  local all = table.concat(example_profiles.HOSTILE)
  return profile:finish {
    unit = all,
    host = all,
    event = all,
    method = all,
    notes = { all },
    lost = { [all] = 1 },
  }
end

-- `count` distinct stacks, 30 deep, of 1 ms each. They branch at every level and end in `leaf_N`.
function example_profiles.large(count)
  local profile, frames = builder.new(), {}
  local function frame(name)
    frames[name] = frames[name] or { name = name, kind = "user" }
    return frames[name]
  end
  for index = 1, count do
    local stack = {}
    for depth = 1, 29 do
      stack[depth] = frame(("step_%d_%d"):format(depth, index % 2 ^ math.min(depth, 9)))
    end
    stack[30] = frame("leaf_" .. index)
    local state = index % 3 == 0 and "sleeping" or "running"
    profile:add { stack = stack, comm = "app", state = state, total = 1e6 }
  end
  return profile:finish()
end

-- `count` stacks, 40 to 100 deep, nearly all distinct. Each differs from a recent one in up to 5 inner frames.
function example_profiles.branching(count)
  local profile, frames, recent = builder.new(), {}, {}
  for index = 1, 20000 do
    frames[index] =
      { name = "pass_" .. index, kind = "user", address = ("0x%x"):format(0x400000 + index * 16) }
  end
  for index = 1, 500 do
    recent[index] = table.move(frames, index % 20 * 100 + 1, index % 20 * 100 + 70, 1, {})
  end
  math.randomseed(1)
  for _ = 1, count do
    local stack = recent[math.random(#recent)]
    for _ = 1, math.min(math.random(5), #stack - 39) do
      stack[#stack] = nil
    end
    for _ = 1, math.min(math.random(5), 100 - #stack) do
      stack[#stack + 1] = frames[math.random(#frames)]
    end
    profile:add { stack = stack, comm = "cc1plus", state = "running", total = 1e6 }
  end
  return profile:finish()
end

return example_profiles
