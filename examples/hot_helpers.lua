-- Which helpers and map operations do my programs spend their time in, and from which lines?
--   bpfscript examples/hot_helpers.lua SELECTOR [DURATION]
local bs = require "bpfscript"

local profile = bs.oncpu({ program = arg[1] or bs.script.usage "expected a selector" }):run(arg[2] or "5s")

for _, helper in ipairs(profile:top(3, "helper")) do
  print(("%s: %s"):format(bs.text.printable(helper.key), bs.text.percent(helper.share)))
  print(profile:filter({ frame = helper.key }):top(3, "line"))
end
