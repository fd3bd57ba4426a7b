-- Usage: LD_PRELOAD=injector bpfscript failing_steps.lua KIND
-- Makes each step in opening and starting a kind of session fail in turn. Prints a line for each thing that
-- then goes wrong, and last the tally.
package.path = "./?.lua;./?/init.lua"
local bs = require "bpfscript"
local errors = require "bpfscript.util.errors"
local kinds = require "tests.support.session_kinds"
local support = require "tests.support"

local injector = assert(package.loadlib(support.workload "injector", "luaopen_injector"))()

-- The last two are libbpf's ways to say that it had no memory.
local CAUSES = { ": Cannot allocate memory$", "for lack of memory", ": Something wrong in libelf$" }

-- The injector reads the interpreter's stack.
jit.off()
io.stdout:setvbuf "line"

local kind, tally = kinds.get(arg[1]), { refused = 0, survived = 0 }

local function is_clear(failure, step)
  -- To libbpf 1.5, any failed read(2) of the kernel's BTF is an I/O error.
  if
    errors.is(failure, "system")
    and (step or ""):find "^system call 0 "
    and failure.message:find "^cannot load .*: Input/output error$"
  then
    return true
  end
  for _, cause in ipairs(CAUSES) do
    if errors.is(failure, "system") and failure.message:find(cause) then
      return true
    end
  end
  return false
end

-- Gives the step that failed, and what is wrong.
local function attempt(arm)
  local session
  arm()
  local started, failure = pcall(function()
    session = kind.open()
    session:start()
  end)
  local step, wrong = injector.disarm(), nil
  if started then
    local right, result = kind.check(session)
    wrong = not right and "the result is wrong: " .. tostring(result) or nil
  elseif not is_clear(failure, step) then
    wrong = ("the error is unclear: %s: %s"):format(errors.is(failure) and failure.kind or "a bug", failure)
  end
  if session then
    session:close()
  end
  local outcome = started and "survived" or "refused"
  tally[outcome] = tally[outcome] + (step and 1 or 0)
  return step, wrong
end

local function blocks()
  collectgarbage()
  return injector.blocks()
end

-- What is set up once for a process is no leak.
assert(select(2, attempt(os.clock)) == nil)
repeat
  local blocks_before, held_before = blocks(), kinds.held()
  -- Descriptors have to go at once, and not whenever the collector next runs.
  collectgarbage "stop"
  local step, wrong = attempt(injector.arm)
  local held, leaked = kinds.held() - held_before, blocks() - blocks_before
  wrong = wrong or held > 0 and held .. " descriptors or mappings are left" or nil
  wrong = wrong or leaked > 0 and leaked .. " blocks are left" or nil
  if wrong then
    print(("%s: %s"):format(step or "no failure", wrong))
  end
until not step
print(bs.json.encode(tally))
