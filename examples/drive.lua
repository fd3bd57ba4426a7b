-- How do I get a busy program to measure? This loads one and feeds it packets, while a command runs or
-- until Ctrl-C:
--   bpfscript examples/drive.lua build/examples/firewall.bpf.o [COMMAND...]
local bs = require "bpfscript"

if not arg[1] then
  bs.script.usage "expected OBJECT [COMMAND...]"
end

return bs.with(bs.object(arg[1]), function(object)
  local command
  if arg[2] then
    command = bs.spawn({ unpack(arg, 2) }):start()
  end
  -- bs.sleep returns false after Ctrl-C.
  while bs.sleep(0) do
    local ok, failure = pcall(object.run, object, { runs = 100000 })
    ---@cast failure any
    if not ok and failure.kind ~= "interrupted" then
      error(failure, 0)
    end
    if command and command:ended() then
      break
    end
  end
  if command then
    return command:close()
  end
end)
