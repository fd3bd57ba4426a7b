-- Counters at the functions of programs that a return probe would crash.
local bs = require "bpfscript"
local calls = require "tests.support.calls"
local support = require "tests.support"

local it = support.needing_linux("6.1", it)

local THROWING = [[
#include <cstdio>
#include <stdexcept>
namespace shop {
__attribute__((noinline)) void refuse(int order) { if (order % 4 == 0) throw std::runtime_error("no"); }
__attribute__((noinline)) int checkout(int order) { refuse(order); return order; }
}
int main()
{
    int caught = 0;
    for (int order = 0; order < 100; order++)
        try { shop::checkout(order); } catch (const std::exception &) { caught++; }
    return caught;
}
]]

-- Each goroutine's stack grows, and so moves, in the middle of its calls, which also change threads.
local MOVING = [[
package main

import ("sync"; "time")

//go:noinline
func descend(depth int) int {
	var room [512]byte
	if depth == 1 {
		time.Sleep(time.Millisecond)
		return 1
	}
	room[depth] = 1
	return descend(depth-1) + int(room[depth])
}

func main() {
	var group sync.WaitGroup
	for i := 0; i < 8; i++ {
		group.Add(1)
		go func() { descend(50); group.Done() }()
	}
	group.Wait()
}
]]

-- The goroutine's first thread is taken by another while it waits, so it goes on in a second.
local CHANGING_THREADS = [[
package main

import ("runtime"; "syscall")

//go:noinline
func serve() bool {
	before, taken := syscall.Gettid(), make(chan bool)
	go func() { runtime.LockOSThread(); taken <- true; select {} }()
	<-taken
	return syscall.Gettid() != before
}

func main() {
	runtime.GOMAXPROCS(1)
	moved := 0
	for i := 0; i < 20; i++ {
		if serve() {
			moved++
		}
	}
	syscall.Exit(moved)
}
]]

local function build(name, source, ...)
  local folder = support.folder()
  support.write(folder .. "/" .. name, source)
  support.must { cwd = folder, env = { GOCACHE = folder .. "/cache", HOME = folder }, ... }
  return support.closing(bs.spawn { folder .. "/program" })
end

describe("the spans of a function", function()
  it("are unfinished if an exception ends them", function()
    local child = build("main.cc", THROWING, "g++", "-O2", "-o", "program", "main.cc")
    local counts =
      support.closing(bs.offcpu { span = "uprobe:shop::checkout", child = child }):run():span_counts()
    assert.same({ 75, 25, 0 }, { counts.count, counts.unfinished, counts.nested })
  end)

  it("leave out the calls that change threads, and say so", function()
    local child = build("main.go", CHANGING_THREADS, "go", "build", "-o", "program", "main.go")
    local profile = support.closing(bs.offcpu { span = "uprobe:main.serve", child = child }):run()
    local moved, counts = child:close(), profile:span_counts()
    assert.is_true(moved > 0)
    assert.same({ 20 - moved, moved, 0 }, { counts.count, counts.moved, counts.unfinished })
    assert.matches("a request that changes threads has no span", table.concat(profile.warnings))
  end)
end)

describe("bs.counters at a function", function()
  it("lets exceptions pass, and counts the calls that they end", function()
    local child = build("main.cc", THROWING, "g++", "-O2", "-o", "program", "main.cc")
    local options = { at = "uprobe:shop::checkout", by = "arg0 % 4 == 0", child = child }
    local result = support.closing(bs.counters(options)):run()
    assert.equal(25, child:close())
    assert.same({ ["0"] = 75, ["1"] = 25 }, calls.by_key(result, "runs"))
    assert.same({ ["0"] = 0, ["1"] = 25 }, calls.by_key(result, "lost"))
  end)

  it("follows goroutines whose stacks move", function()
    local child = build("main.go", MOVING, "go", "build", "-o", "program", "main.go")
    local options = { at = "uprobe:main.descend", where = "arg0 == retval", hist = true, child = child }
    local result = support.closing(bs.counters(options)):run()
    assert.equal(0, child:close())
    assert.same({ 8 * 50, 0 }, { result.runs, result.lost })
    assert.is_true(result.rows[1].raw_per_run > 1e6)
  end)
end)
