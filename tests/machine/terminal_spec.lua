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

  it("is given back by a script that ends or fails without closing it", function()
    local terminal = new_terminal(60, 10)
    local settings = terminal:settings()
    for ending, status in pairs { [""] = 0, ['error("no luck")'] = 1 } do
      local source = 'require("bpfscript").terminal():draw { "drawn" }; ' .. ending
      terminal:enter(
        "clear; bpfscript " .. support.write(support.folder() .. "/s.lua", source) .. "; echo ended $?"
      )
      terminal:await((status == 1 and "no luck.*" or "") .. "ended " .. status)
      assert.same({ settings, "0" }, { terminal:settings(), terminal:variable "alternate_on" })
    end
  end)

  it("is nil where there is none", function()
    assert.equal(
      "none\n",
      support.must(support.bpfscript { support.write(support.folder() .. "/keys.lua", SCRIPT) })
    )
  end)
end)
