-- User stacks as text, and altered copies of the workloads whose stacks are known.

local bs = require "bpfscript"
local support = require "tests.support"

local stacks = {}

stacks.shapes = support.workload "stack_shapes"
stacks.plugin = support.workload "stack_plugin"

-- What stands above main.
stacks.MAIN = "_start;libc;main"

-- The on-CPU profile of a command, or of a child that is still held.
function stacks.record(command, options)
  local child = support.closing(command.pid and command or bs.spawn(command))
  options = options or {}
  local session = support.closing(bs.oncpu {
    child = child,
    frequency = options.frequency or 999,
    symfs = options.symfs,
    stack_size = options.stack_size,
  })
  local profile = session:run()
  assert(child:wait() == 0, "the workload failed")
  return profile
end

-- The same for a shell script that is over before the session reads its first record.
function stacks.record_unattended(script, event)
  local gate = support.folder() .. "/gate"
  support.must { "mkfifo", gate, gate .. ".back" }
  local gated = (": < %s; trap ': > %s.back' EXIT; %s"):format(gate, gate, script)
  -- The longer it takes, the more of the ring of mappings other processes fill.
  local child = support.closing(bs.spawn { "nice", "-n", "-15", "sh", "-ec", gated })
  local options = { child = child, event = event, frequency = not event and 999 or nil }
  local session = support.closing(bs.oncpu(options)):start()
  child:start()
  support.stopped_during((": > %s; : < %s.back"):format(gate, gate))
  assert(child:wait() == 0, "the script failed")
  return session:stop():read()
end

-- The same for a shell script in a mount namespace of its own. Its command `settle` returns once the session
-- has caught up, however busy the machine is.
function stacks.record_script(script, ...)
  local gate = support.folder() .. "/gate"
  support.must { "mkfifo", gate }
  local settle = ("settle() { : > %s.reached; : < %s; }; "):format(gate, gate)
  local child = support.closing(bs.spawn { "unshare", "-m", "sh", "-ec", settle .. script, ... })
  local session = support.closing(bs.oncpu { child = child, frequency = 999 }):start()
  support.eventually(function()
    if os.remove(gate .. ".reached") then
      session:read()
      support.write(gate, "")
    end
    return child:ended()
  end, "the script to end")
  assert(child.status == 0, "the script failed")
  return session:stop():read()
end

-- Starts a workload that hangs, and waits until all its threads do.
function stacks.start_asleep(argv)
  local command = support.start(argv)
  support.eventually(function()
    local states = ("cat /proc/%d/task/*/stat || true"):format(command.pid)
    return command:stdout() == "ready\n" and not support.must({ "sh", "-c", states }):find "%) [RD] "
  end, "the workload to fall asleep")
  return command
end

function stacks.waits_of(command)
  return support.closing(bs.offcpu { pid = command.pid }):run(0.05)
end

-- Root first. Which of libc's inner functions have names depends on the machine, so a run of them is "libc".
function stacks.text(sample)
  local names = {}
  for _, frame in ipairs(sample.stack) do
    local name = frame.mapping and frame.mapping.path:find "/libc%.so" and "libc" or frame.name
    if
      (frame.kind == "user" or frame.name == "[truncated]") and not (name == "libc" and names[#names] == name)
    then
      names[#names + 1] = name
    end
  end
  return table.concat(names, ";")
end

function stacks.all(profile)
  local lines = {}
  for sample in profile:samples() do
    lines[#lines + 1] = stacks.text(sample)
  end
  return table.concat(lines, "\n")
end

-- Every distinct way in which a function was reached, sorted. It is the workload's `act` unless given.
function stacks.callers(profile, name)
  local seen, callers = {}, {}
  for sample in profile:samples() do
    local text = stacks.text(sample) .. ";"
    local at = text:find(";" .. (name or "act") .. ";", 1, true)
    local caller = at and text:sub(1, at - 1)
    if caller and not seen[caller] then
      seen[caller], callers[#callers + 1] = true, caller
    end
  end
  table.sort(callers)
  return callers
end

function stacks.frame(profile, pattern)
  for sample in profile:samples() do
    for _, frame in ipairs(sample.stack) do
      if frame.name:find(pattern) then
        return frame
      end
    end
  end
end

local BUILD_ID_NOTE = "\4\0\0\0\20\0\0\0\3\0\0\0GNU\0"

function stacks.overwrite(bytes, offset, patch)
  return bytes:sub(1, offset) .. patch .. bytes:sub(offset + #patch + 1)
end

local function build_id_offset(bytes)
  return select(2, assert(bytes:find(BUILD_ID_NOTE, 1, true)))
end

function stacks.build_id(path)
  local bytes = support.read(path)
  local at = build_id_offset(bytes)
  return (bytes:sub(at + 1, at + 20):gsub(".", function(byte)
    return ("%02x"):format(byte:byte())
  end))
end

-- Another build with the same layout, in which "first_" reads "other_".
function stacks.twin(bytes)
  return stacks.overwrite(bytes:gsub("first_", "other_"), build_id_offset(bytes), "twin")
end

function stacks.without_build_id(bytes)
  return stacks.overwrite(bytes, build_id_offset(bytes) - 4, "XXX")
end

-- Writes a program, and the folders above it.
function stacks.install(path, bytes)
  support.must { "install", "-D", support.write(support.folder() .. "/bytes", bytes), path }
  return path
end

function stacks.copy(bytes, name)
  return stacks.install(support.folder() .. "/" .. (name or "app"), bytes)
end

return stacks
