-- Which helpers and map operations do my programs spend their time in, and from which lines?
--   bpfscript examples/hot_helpers.lua SELECTOR [DURATION]
local bs = require "bpfscript"

if not arg[1] then
  bs.script.usage "expected a selector"
end

local profile = bs.oncpu({ program = arg[1] }):run(arg[2] or "5s")

local helpers = profile:top(3, "helper")
if not helpers[1] then
  bs.script.note "no sample fell in a helper"
end
for _, helper in ipairs(helpers) do
  print(("%s: %s"):format(bs.text.printable(helper.key), bs.text.percent(helper.share)))
  print(profile:filter({ frame = helper.key }):top(3, "line"))
end
