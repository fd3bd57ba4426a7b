-- Loads the module before any spec, so that specs can require its private parts too.
local bs = require "bpfscript"
local support = require "tests.support"

-- Specs all over the suite record off-CPU. Each is skipped as it gets there; doctor_spec.lua tests the refusal.
if not support.has_linux "5.18" then
  function bs.offcpu()
    support.needs_linux "5.18"
  end
end

require("busted").subscribe({ "test", "end" }, function()
  support.clean_up()
  return nil, true
end)
