-- Real compilers and runtimes. Each program spends its time in a function that another one calls.
local bs = require "bpfscript"
local stacks = require "tests.support.stacks"
local support = require "tests.support"

local function source(name, text)
  return support.write(support.folder() .. "/" .. name, text)
end

local function compiled(path, compiler)
  local program = path .. ".out"
  support.must { "sh", "-c", compiler .. ' -o "$1" "$0"', path, program }
  return stacks.all(stacks.record { program })
end

describe("the stacks of real programs", function()
  it("name C++ templates and pass through libstdc++", function()
    local path = source(
      "cart.cc",
      [[
      #include <thread>
      namespace shop { template <class T> struct Cart {
        __attribute__((noipa)) static void total() { for (volatile T i = 0; i < 200000000; i = i + 1); }
      }; }
      int main() { std::thread(shop::Cart<long>::total).join(); }
    ]]
    )
    assert.matches("libc;[^\n;]+;shop::Cart<long>::total", compiled(path, "g++ -O2 -pthread"))
  end)

  for _, scheme in ipairs { "", "-C symbol-mangling-version=v0" } do
    it("name Rust functions " .. (scheme == "" and "by default" or "in the v0 scheme"), function()
      local path = source(
        "shop.rs",
        [[
        mod cart {
          #[inline(never)]
          pub fn total() { for i in 0..200000000u64 { unsafe { std::ptr::read_volatile(&i) }; } }
        }
        fn main() { cart::total(); println!(); }
      ]]
      )
      assert.matches(
        "_start;libc;main;[^\n]*shop::main;shop::cart::total",
        compiled(path, "rustc -O " .. scheme)
      )
    end)
  end

  it("unwind C that has only a compressed .debug_frame", function()
    local program = support.folder() .. "/app"
    local flags = "-D_GNU_SOURCE -O2 -g -gz -fno-asynchronous-unwind-tables -fno-optimize-sibling-calls"
    support.must { "sh", "-c", ("gcc %s -o %s tests/workloads/stack_shapes.c"):format(flags, program) }
    assert.same(
      { stacks.MAIN .. ";first_caller" },
      stacks.callers(stacks.record { program, "spin", "plain" })
    )
  end)

  it("name JavaScript that node has compiled", function()
    local path = source(
      "cart.js",
      [[
      function total(n) { let sum = 0; for (let i = 0; i < n; i++) sum += Math.sqrt(i); return sum }
      for (let i = 0; i < 2000; i++) total(100000)
    ]]
    )
    local child = bs.spawn { "sh", "-c", 'cd "${0%/*}" && exec node --perf-basic-prof "$0"', path }
    support.defer(function()
      os.remove(("/tmp/perf-%d.map"):format(child.pid))
    end)
    assert.matches("node::Start[^\n]*%*[^\n;]*cart%.js", stacks.all(stacks.record(child)))
  end)
end)
