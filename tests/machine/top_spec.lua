local bs = require "bpfscript"
local drive = require "tests.support.driver"
local new_terminal = require "tests.support.terminal"
local support = require "tests.support"

local function start(terminal, flags, environment)
  terminal:enter(("%s bpfscript top.lua -I 100 %s"):format(environment or "", flags))
  terminal:await "^total: .*q quit"
  return terminal
end

local function only(...)
  local terms = {}
  for index, driver in ipairs { ... } do
    terms[index] = "pid:" .. driver.pid
  end
  return "--prog " .. table.concat(terms, ",")
end

local function source_line(comment)
  local source = support.read "tests/workloads/sampled.bpf.c"
  return select(2, source:sub(1, (source:find(comment, 1, true))):gsub("\n", "")) + 1
end

describe("top.lua on a terminal", function()
  it("shows the costliest first, with a sparkline, and sorts and filters", function()
    local driver = drive("known", "small", "large")
    local terminal = start(new_terminal(), only(driver))
    terminal:await "CPU%%%*[^\n]*\n> +%d+  large  [^\n]*█[^\n]*bpfscript%(%d+%)\n +%d+  small "
    terminal:press "r"
    terminal:await "  small  [^\n]*\n +%d+  large  [^\n]*\n\n"
    terminal:press("r", "<", "<")
    terminal:await "NAME%*[^\n]*\n> +%d+  calls_twice "
    terminal:type "/quVERD"
    terminal:await "no program matches the filter"
    terminal:press "Escape"
    terminal:await "calls_twice"
    terminal:type "/VERDx"
    terminal:press("BSpace", "Enter")
    terminal:await "^total: 6 programs.*OWNER\n> +%d+  verdicts [^\n]*\n\n+%[filter: VERD%]"
  end)

  it("rolls programs up by name", function()
    local terminal = start(new_terminal(), only(drive("known", "large"), drive("known", "large")))
    terminal:await "\n> +%d+  large [^\n]*\n +%d+  large "
    terminal:press "n"
    terminal:await "\n> +x2  large [^\n]*\n +x2  empty "
  end)

  it("rolls programs up by owner", function()
    local busy, idle = drive("known", "large"), drive "known"
    local terminal = start(new_terminal(), only(busy, idle))
    terminal:press "o"
    local rows = "ID  OWNER [^\n]*NAME\n> +x6  bpfscript%%(%d%%) [^\n]* large[^\n]*\n +x6  bpfscript%%(%d%%) "
    terminal:await(rows:format(busy.pid, idle.pid))
    terminal:press "o"
    terminal:await "\n> +%d+  large "
  end)

  it("lists the maps of one program", function()
    local object = support.closing(bs.object(support.workload "filling.bpf.o"))
    object:run { program = "fill", runs = 750 }
    local terminal = start(new_terminal(), "--prog " .. object:program("fill").id)
    terminal:await "\n> +%d+  fill [^\n]* 75%% "
    terminal:press "m"
    terminal:await "^maps of fill .*\n> +%d+  flows +hash +750 +1,000 +75%% +[%d.]+ KiB\n"
    terminal:press "Escape"
    terminal:await "^total: "
  end)

  it("draws the graphs of one program", function()
    local driver = drive("known", "small", "large")
    local terminal = start(new_terminal(), only(driver) .. " --sort id")
    terminal:press("Down", "Down", "Up", "g")
    terminal:await(("^small %%(id %d, xdp%%), held by bpfscript"):format(driver.ids.small))
    terminal:await "\nCPU%%: now [^\n]*\n.*█.*\nruns per second: now .*█.*\ntime per run: now [^\n]*s, mean .*█"
    terminal:press "Escape"
    terminal:await "^total: .*\n> +%d+  small "
  end)

  it("goes from a program to its hot lines, and on to the kernel functions under a line", function()
    local driver = drive("sampled", "one_hot_line", "calls_helper")
    local terminal = start(new_terminal(), only(driver) .. " --filter one_hot")
    terminal:press "Enter"
    terminal:await(
      ("^hot lines of one_hot_line.*\n> +[%%d.]+%%%% +[%%d,]+  sampled.bpf.c:%d +SPIN"):format(
        source_line "/* hot"
      )
    )
    terminal:press("Left", "Left")
    terminal:await "calls_helper"
    terminal:enter "/calls_h"
    terminal:press "Enter"
    terminal:await "\n> [^\n]*bpf_map_update_elem"
    terminal:press "Enter"
    terminal:await(
      ("^kernel functions under sampled.bpf.c:%d of calls_helper.*\n> [^\n]*update_elem"):format(
        source_line "/* update"
      )
    )
  end)

  it("stays with a program that is reloaded", function()
    -- A name of the same length that no other run has.
    local name = ("hot_%08d"):format(support.read("/proc/self/stat"):match "^%d+")
    local renamed = support.read(support.workload "sampled.bpf.o"):gsub("one_hot_line", name)
    local path = support.write(support.folder() .. "/renamed.bpf.o", renamed)
    local old = drive(path, name)
    local terminal = start(new_terminal(), ("--filter %d --prog %s"):format(old.ids[name], name))
    terminal:press "Enter"
    terminal:await(("^hot lines of %s %%(id %d,"):format(name, old.ids[name]))
    local new = drive(path, name)
    old:finish(15)
    terminal:await(("^hot lines of %s %%(id %d,"):format(name, new.ids[name]))
  end)

  it("fits a small terminal, scrolls, and follows a resize", function()
    local terminal = start(new_terminal(), only(drive("known", "large")) .. " --sort id")
    terminal:press "p"
    terminal:resize(60, 8)
    terminal:press "End"
    local screen = terminal:await "(.*\n> +%d+  calls_tw[^\n]*\n%[paused%].*)"
    -- Long ids leave less room for the last heading.
    assert.matches("OW[^\n]*\n +%d+  spiky ", screen)
    assert.not_matches("MEAN", screen)
    terminal:resize(2, 2)
    terminal:await "^t…\n"
    terminal:resize(160, 20)
    terminal:await "MEAN.*empty"
  end)

  it("uses no attributes under NO_COLOR", function()
    local flags = only(drive "known")
    assert.matches("\27%[[%d;]*7m[^\n]*> ", start(new_terminal(), flags):screen "-e")
    assert.not_matches("\27", start(new_terminal(), flags, "NO_COLOR=1"):screen "-e")
  end)

  for how, leave in pairs { q = "q", ["Ctrl-C"] = "C-c", ["Ctrl-Z"] = "C-z", SIGTERM = false } do
    it("gives the terminal back at " .. how, function()
      local terminal = new_terminal()
      local function state()
        return {
          terminal:settings(),
          terminal:variable "alternate_on",
          terminal:variable "cursor_flag",
          terminal:variable "wrap_flag",
        }
      end
      local before = state()
      start(terminal, only(drive "known"))
      assert.not_same(before, state())
      if leave then
        terminal:press(leave)
      else
        support.must { "kill", "-TERM", terminal:job() }
      end
      assert.equal(leave == "C-z" and 148 or 0, terminal:status())
      assert.same(before, state())
      if leave == "C-z" then
        terminal:enter "fg"
        terminal:await "^total: .*q quit"
      end
    end)
  end

  it("ends when the terminal hangs up", function()
    local terminal = start(new_terminal(), only(drive "known"))
    local status = ("/proc/%d/stat"):format(terminal:job())
    terminal:tmux("new-session", "-d", "cat")
    terminal:tmux("kill-pane", "-t", "%0")
    assert.truthy(support.eventually(function()
      return (require("bpfscript.core.files").read(status, 4096) or ") Z "):find "%) Z "
    end, "top.lua to end"))
  end)
end)
