local new_terminal = require "tests.support.terminal"
local support = require "tests.support"

local SCRIPT = [[
local bs = require "bpfscript"
local terminal = bs.terminal()
if not terminal then
  return print "none"
end
bs.with(terminal, function()
  local keys = { terminal:key(0), tostring(pcall(bs.terminal)) }
  repeat
    local columns, rows = terminal:size()
    terminal:draw { table.concat(keys, " "), { "a\27[2Jb\n", style = "heading" }, [rows] = columns .. "x" .. rows }
    table.insert(keys, terminal:key())
  until keys[#keys] == "ctrl-c"
end)
terminal:close()
]]

describe("bs.terminal", function()
  it("draws text as text, names keys and resizes, and gives the terminal back", function()
    local terminal = new_terminal(60, 10)
    local settings = terminal:settings()
    terminal:enter("bpfscript " .. support.write(support.folder() .. "/keys.lua", SCRIPT))
    terminal:await "^timeout false\na\\x1b%[2Jb\\x0a\n+60x10$"
    terminal:press("x", "Up", "Tab")
    terminal:await "^timeout false x up tab\n"
    terminal:resize(50, 8)
    terminal:await " tab redraw\n.*\n50x8$"
    terminal:press "C-c"
    assert.equal(0, terminal:status())
    assert.same({ settings, "0" }, { terminal:settings(), terminal:variable "alternate_on" })
  end)

  it("is nil where there is none", function()
    assert.equal(
      "none\n",
      support.must(support.bpfscript { support.write(support.folder() .. "/keys.lua", SCRIPT) })
    )
  end)
end)
