-- Loads the module before any spec, so that specs can require its private parts too.
require "bpfscript"
local support = require "tests.support"

require("busted").subscribe({ "test", "end" }, function()
  support.clean_up()
  return nil, true
end)
