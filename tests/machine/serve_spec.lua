local bs = require "bpfscript"
local exported = require "tests.support.exported"
local support = require "tests.support"

describe("bs.serve", function()
  it("serves a function's page on loopback, as plain text, while the script waits", function()
    local page = "<script>\0é"
    local server = support.closing(bs.serve(0, function()
      return page
    end))
    assert.matches("^http://127%.0%.0%.1:%d+/$", server.url)
    local answer = exported.curl("-i", server.url)
    assert.matches("\nContent%-Type: text/plain; charset=utf%-8\r", answer)
    assert.matches("\nX%-Content%-Type%-Options: nosniff\r", answer)
    assert.equal(page, answer:match "\r\n\r\n(.*)")
    page = "later"
    support.eventually(function()
      return exported.curl(server.url) == "later"
    end)
    assert.matches("^HTTP/1.1 404", exported.curl("-i", server.url .. "other"))
  end)

  it("takes a path and a type, and refuses those that it could not send", function()
    local server =
      support.closing(bs.serve(0, os.date, { path = "/a.json", content_type = "application/json" }))
    assert.matches("/a%.json$", server.url)
    assert.matches("^HTTP/1.1 200.*Type: application/json\r", exported.curl("-i", server.url))
    for _, options in ipairs { { path = "a" }, { path = ("/a"):rep(32) }, { content_type = "a\r\nb: c" } } do
      assert.error_matches(function()
        bs.serve(0, os.date, options)
      end, "bs.serve: " .. next(options))
    end
  end)

  it("goes on when it is dropped, and frees its port when it is closed", function()
    local kept = setmetatable({ bs.serve(0, os.date) }, { __mode = "v" })
    collectgarbage()
    local server = support.closing(kept[1])
    assert.matches("%d%d:%d%d", exported.curl(server.url))
    server:close()
    assert.matches("closed", tostring(server))
    support.closing(bs.serve(server.url:match ":(%d+)", os.date))
  end)
end)
