-- The slowest kind of failing_spec.lua, which loads its programs for each of hundreds of steps. A file is a job
-- with a time limit, so it has its own.
local injected = require "tests.support.injected"
local support = require "tests.support"

if jit.arch ~= "x64" then
  return
end

describe("each failing step gives a clear error or a right result, and no leak,", function()
  it("in the set-up of offcpu #long #portable", function()
    support.needs_linux "5.18"
    if not support.sanitized then
      pending "it takes minutes, and the sanitizers' run of it shows more"
    end
    injected.fail_each_step "offcpu"
  end)
end)
