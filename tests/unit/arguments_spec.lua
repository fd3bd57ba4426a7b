local bs = require "bpfscript"
local support = require "tests.support"

describe("the helpers for writing a library", function()
  it("name the function and the wrong argument, at the caller's line", function()
    for complaint, call in pairs {
      ["bs.lists.map: argument 1: expected table, got nil"] = { bs.lists.map },
      ["bs.lists.filter: argument 2: expected function, got 5"] = { bs.lists.filter, {}, 5 },
      ["bs.lists.set: argument 1: expected table, got string"] = { bs.lists.set, "x" },
      ["bs.lists.median: the first item: expected number, got nil"] = { bs.lists.median, {} },
      ["bs.check.type: argument 3: expected string, got nil"] = { bs.check.type, 1, "string" },
      ["bs.check.options: argument 2: expected table, got nil"] = { bs.check.options, {} },
      ["bs.errors.try: argument 1: expected function, got nil"] = { bs.errors.try },
      ["bs.files.list: expected string, got nil"] = { bs.files.list },
      ["bs.files.read: limit: expected a number from 0 to below 2^31, got -1"] = { bs.files.read, "/", -1 },
      ["bs.statistics.mean: weight 1 is negative"] = { bs.statistics.mean, { 1, 2 }, { -1, 2 } },
    } do
      local _, failure = pcall(unpack(call))
      assert.equal(complaint, failure:match "arguments_spec.lua:%d+: (.*)", failure)
    end
  end)

  it("extend a list by itself", function()
    local list = { 1, 2 }
    assert.same({ 1, 2, 1, 2 }, bs.lists.extend(list, list))
  end)
end)

describe("a session that was given a faulty function", function()
  it("is stopped when `run` raises, so that the error does not come back in later waits", function()
    for complaint, options in pairs {
      ["collect: expected table or nil"] = { period = "1ms", collect = tostring },
      ["poll: %-1 is not a descriptor"] = {
        poll = function()
          return { -1 }
        end,
      },
    } do
      options.title, options.result = "faulty", tostring
      local session = support.closing(bs.session(options))
      assert.error_matches(function()
        session:run(60)
      end, complaint)
      assert.equal("stopped", session.state)
      assert.is_true(bs.sleep(0.005))
    end
  end)
end)
