-- A process that loads an object and keeps some of its programs running.

local support = require "tests.support"

local SCRIPT = [[
  local object = bs.object(arg[1])
  for _, program in ipairs(object.programs) do
    io.write(program.name, "=", program.id, " ")
  end
  print()
  io.stdout:flush()
  repeat
    for index = 2, #arg do
      object:run { program = arg[index], runs = 2000 }
    end
  until not bs.sleep(0.001)
]]

-- Takes a workload's name or an object's path.
-- Gives the command, with the ids of all the object's programs by name in `ids`.
return function(workload, ...)
  local path = workload:find "^/" and workload or support.workload(workload .. ".bpf.o")
  local command = support.start(support.bpfscript { "-e", SCRIPT, path, ... })
  local line = support.eventually(function()
    return command:stdout():match ".*\n"
  end, "the programs to be loaded")
  command.ids = {}
  for name, id in line:gmatch "([%w_]+)=(%d+)" do
    command.ids[name] = tonumber(id)
  end
  return command
end
