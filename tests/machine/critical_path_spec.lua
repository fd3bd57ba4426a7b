local bs = require "bpfscript"
local support = require "tests.support"

local MAKEFILE = [[
program: a.o slow.o b.o c.o
	touch $@
%.o: %.c
	gcc -O2 -c $< -o $@
]]

local function source(functions)
  local lines = {}
  for index = 1, functions do
    lines[index] = ("int f%d(int *p, int n) { int s = 0; while (n--) s += p[n] * %d %% (s | 1); return s; }"):format(
      index,
      index
    )
  end
  return table.concat(lines, "\n")
end

local function record_build(folder)
  support.write(folder .. "/Makefile", MAKEFILE)
  for name, functions in pairs { a = 1, slow = 600, b = 1, c = 1 } do
    support.write(("%s/%s.c"):format(folder, name), source(functions))
  end
  local file = folder .. "/build.pb.gz"
  local make = { "env", "-u", "MAKEFLAGS", "CCACHE_DISABLE=1", "make", "-s", "-j2", "-C", folder }
  support.must(support.bpfscript { "record.lua", "--off-cpu", "--timeline", "-o", file, "--", unpack(make) })
  return file
end

describe("report.lua --critical-path", function()
  it("leads with the compiler of the one slow file in make -j2", function()
    local file = record_build(support.folder())
    local report = support.must(support.bpfscript { "report.lua", file, "--critical-path" })
    assert.matches("cc1 .*slow%.c", report:match "Processes on the path\n[^\n]*\n([^\n]*)")
    local rows = support.json_lines(
      support.must(support.bpfscript { "report.lua", file, "--critical-path", "--by", "command", "-j" })
    )
    local total = 0
    for _, row in ipairs(rows) do
      total = total + row.total
    end
    assert.equal(bs.load(file):critical_path().window.length, total)
  end)
end)
