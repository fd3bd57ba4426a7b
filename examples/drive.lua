-- How do I get a busy program to measure? This loads one and feeds it packets, while a command runs or
-- until Ctrl-C:
--   bpfscript examples/drive.lua build/examples/firewall.bpf.o [COMMAND...]
local bs = require "bpfscript"

if not arg[1] then
  bs.script.usage "expected OBJECT [COMMAND...]"
end

return bs.with(bs.object(arg[1]), function(object)
  local command = arg[2] and bs.spawn({ unpack(arg, 2) }):start()
  repeat
    local ok, failure = pcall(object.run, object, { runs = 100000 })
    assert(ok or (failure --[[@as bs.Error]]).kind == "interrupted", failure)
  until not bs.sleep(0) or command and command:ended()
  return command and command:close()
end)
