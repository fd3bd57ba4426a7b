local bs = require "bpfscript"
local installed = require "tests.support.installed"
local support = require "tests.support"

local function flags_in_help(...)
  local flags = {}
  for label in support.must(support.bpfscript { ... }):gmatch "\n   (%-[^\n]*)" do
    for flag in (" " .. label:gsub("  .*", "") .. " "):gsub("^(.-[^,] ).*", "%1"):gmatch " (%-[%w-]+)" do
      flags[#flags + 1] = flag
    end
  end
  assert.is_true(#flags >= 4)
  table.sort(flags)
  return flags
end

local function sorted_lines(text)
  local lines = {}
  for line in text:gmatch "[^\r\n]+" do
    lines[#lines + 1] = line
  end
  table.sort(lines)
  return lines
end

local BASH = [[
  source "$1/share/bash-completion/completions/bpfscript"
  COMP_LINE=$2 COMP_POINT=${#2}
  _bpfscript
  printf '%s\n' "${COMPREPLY[@]}"]]

-- Presses Tab in a real zsh on a pseudo-terminal, and prints the line as it then stands.
local ZSH = [[
  zmodload zsh/zpty
  zpty shell zsh -f
  zpty -w shell "fpath=($1/share/zsh/site-functions \$fpath); autoload compinit; compinit -u -D"
  zpty -w shell 'show() { print -r -- "<$BUFFER>" >'$3'; exit }; zle -N show; bindkey -e "^X^Y" show; echo rea""dy'
  zpty -r shell output '*ready*'
  zpty -n -w shell "$2"$'\t\C-x\C-y'
  while zpty -r shell output; do :; done
  cat $3]]

describe("what is generated from the scripts' flags:", function()
  local prefix, env
  before_each(function()
    prefix = installed.prefix()
    env = { PATH = prefix .. "/bin:" .. os.getenv "PATH", TERM = "xterm" }
  end)

  it("the man page has every script and flag, and groff has no complaint", function()
    local page = prefix .. "/share/man/man1/bpfscript.1"
    local shown = support.run { "groff", "-man", "-ww", "-Tascii", "-P-cbou", "-rLL=200n", page }
    assert.equal("", shown.stderr)
    for _, name in ipairs(bs.script.shipped()) do
      local section = (shown.stdout:gsub("\nEXIT STATUS", "\n   end.lua\n")):match(
        "\n   " .. name .. "\n(.-)\n   %S"
      )
      for _, flag in ipairs(flags_in_help(name, "--help")) do
        assert.matches(" " .. flag:gsub("%-", "%%-") .. "[,%s]", section)
      end
    end
    for flag in support.must(support.bpfscript { "--help" }):gmatch "bpfscript %[?(%-[%w-]+)" do
      assert.matches(flag, shown.stdout:match "\nOPTIONS\n(.-)\nSCRIPTS\n", 1, true)
    end
  end)

  it("bash completes scripts, flags and values", function()
    local function offered(line)
      return sorted_lines(
        support.must { "bash", "-c", BASH, "bash", prefix, "bpfscript " .. line, env = env }
      )
    end
    assert.same(sorted_lines(table.concat(bs.script.shipped(), "\n")), offered "")
    for _, name in ipairs(bs.script.shipped()) do
      assert.same(flags_in_help(name, "--help"), offered(name .. " -"))
    end
    support.closing(bs.object(support.workload "benched.bpf.o"))
    assert.same({ "stat.lua" }, offered "--source st")
    assert.same({ "--setup" }, offered "bench a.o --setu")
    assert.same({ "helper" }, offered "profile.lua --by he")
    assert.same({ "helper" }, offered "profile.lua --by=he")
    assert.equal("42,first_argument", offered("stat.lua --prog 42,first_arg")[1])
    assert.same({ "cs,page-faults" }, offered "stat.lua -e cs,page-f")
    assert.same({ "sched_switch" }, offered "stat.lua -e sched:sched_switc")
    assert.equal("groff", offered("stat.lua -e cs -- grof")[1])
    assert.same({}, offered "stat.lua ls --per")
  end)

  it("zsh completes scripts, flags and values", function()
    local function completed(line)
      local scratch = support.folder() .. "/line"
      local output =
        support.must { "zsh", "-fc", ZSH, "zsh", prefix, "bpfscript " .. line, scratch, env = env }
      return output:match "<bpfscript (.-) ?>"
    end
    support.closing(bs.object(support.workload "benched.bpf.o"))
    assert.equal("bench.lua", completed "ben")
    for _, name in ipairs(bs.script.shipped()) do
      assert.equal(name .. " --verbose", completed(name .. " --verb"))
    end
    assert.equal("profile --by=helper", completed "profile --by=he")
    assert.equal("stat.lua --prog 42,first_argument", completed "stat.lua --prog 42,first_arg")
    assert.equal("bench.lua --data Makefile", completed "bench.lua --data Makef")
  end)
end)
