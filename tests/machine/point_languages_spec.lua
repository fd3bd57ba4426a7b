-- Probe points in what real compilers make.
local bs = require "bpfscript"
local point_sites = require "tests.support.point_sites"
local points = require "bpfscript.events.points"
local support = require "tests.support"

local one, names = point_sites.one, point_sites.names

local function compiled(name, compiler, text)
  local path = support.write(support.folder() .. "/" .. name, text)
  support.must { "sh", "-c", 'cd "${0%/*}" && ' .. compiler .. ' -o "$0.out" "$0"', path }
  return path .. ".out"
end

describe("probe points", function()
  it("take C++ names, with or without parameters, and USDT markers of <sys/sdt.h>", function()
    local program = compiled(
      "cart.cc",
      "g++ -O2 -g",
      [[
      #include <sys/sdt.h>
      #define CALLED __attribute__((noipa))
      int stock[9];
      namespace shop {
      struct Cart {
        CALLED int add(int count) const { if (count < 0) throw count; return count; }
        CALLED int add(const char *name) { DTRACE_PROBE3(shop, add, name, stock[2], -7); return *name; }
        CALLED int operator*(int factor) { return factor; }
        CALLED virtual ~Cart() { stock[0]++; }
      };
      template <class T> CALLED T twice(T value) { return 2 * value; }
      __attribute__((noinline)) static int scaled(int unused, int value) { return value * stock[value]; }
      }
      int main(int argc, char **argv) {
        shop::Cart *cart = new shop::Cart;
        int sum = cart->add(argc) + cart->add(*argv) + *cart * 2;
        return sum + shop::twice(1) + shop::twice(1L) + shop::scaled(1, argc);
      }
    ]]
    )
    local at = "uprobe:" .. program .. ":"
    assert.same(
      { "shop::Cart::add(char const*)", "shop::Cart::add(int) const" },
      names(at .. "shop::Cart::add")
    )
    for _, name in ipairs { "shop::Cart::add(int)", '"shop::Cart::add(int) const"', "_ZNK4shop4Cart3addEi" } do
      assert.same({ "shop::Cart::add(int) const" }, names(at .. name))
    end
    assert.same({ "shop::Cart::add(char const*)" }, names(at .. "shop::Cart::add(char const *)"))
    assert.same({ "shop::Cart::operator*(int)" }, names(at .. "shop::Cart::operator*"))
    assert.same({ "shop::twice<int>(int)", "shop::twice<long>(long)" }, names(at .. "shop::twice"))
    assert.same({ "shop::twice<long>(long)" }, names(at .. "shop::twice<long>"))
    assert.same({ "_ZN4shop4CartD0Ev", "_ZN4shop4CartD1Ev" }, names(at .. "shop::Cart::~Cart"))
    assert.equal(2, #names(at .. "*::ad?"))
    assert.matches("did you mean shop::Cart::add", support.failure(points.resolve, at .. "Cart::add").hint)

    local throws = one(at .. "shop::Cart::add(int)")
    assert.equal("uprobe", throws.ends[1].hook)
    assert.equal(throws.begins[1].arguments.arg1, throws.begins[1].arguments.count)

    local clone = one(at .. "shop::scaled")
    assert.matches("shop::scaled%(int, int%)%.%l+%.0", clone.name)
    assert.equal(clone.name, one(clone.name).name)
    assert.equal(clone.begins[1].arguments.arg0, clone.begins[1].arguments.value)

    local marker = one("usdt:shop:add", { command = { program } })
    assert.is_nil(marker.notes)
    assert.equal(-7, marker.begins[1].arguments.arg2.value)
    assert.matches(
      "libstdc%+%+.*:libstdcxx:throw$",
      one("usdt:libstdcxx:throw", { command = { program } }).name
    )
  end)

  it("take Rust's names", function()
    local program = compiled(
      "shop.rs",
      "rustc -O -g",
      [[
      mod cart { #[inline(never)] pub fn total(count: i32) -> i32 { println!("{}", count + 1); count } }
      fn main() { std::process::exit(cart::total(std::env::args().count() as i32)) }
    ]]
    )
    local point = one("uprobe:" .. program .. ":shop::cart::total")
    assert.equal("uprobe", point.ends[1].hook)
    assert.equal(4, point.begins[1].arguments.count.size)
  end)

  it("begin after Go's check of the stack, and never have a uretprobe there", function()
    local program = compiled(
      "shop.go",
      'GOCACHE="$PWD/cache" GOPROXY=off go build',
      [[
      package main
      type Cart struct{ items int32 }
      //go:noinline
      func (cart *Cart) Add(name string, count int32) int32 { println(name); return cart.items + count }
      //go:noinline
      func leaf(number int) int { return number + 1 }
      //go:noinline
      func deep(depth int) int {
        var room [99]int
        if depth > 1 { room[depth%99] = deep(depth - 1) }
        return room[depth%99] + 1
      }
      func main() { new(Cart).Add("a", int32(leaf(1))); deep(500) }
    ]]
    )
    local instructions = point_sites.disassemble(program)
    local point = one("uprobe:" .. program .. ":main.(*Cart).Add")
    local begin = point.begins[1]
    assert.matches(jit.arch == "x64" and "^jbe" or "^b%.ls", instructions[begin.offset].before)
    assert.same({ true, true }, { begin.goroutine, not begin.repeats })
    assert.equal(begin.arguments.arg3, begin.arguments.count)
    assert.equal(4, point.ends[1].arguments.retval.size)
    assert.same({ "ret in main.(*Cart).Add" }, point_sites.describe_ends(point, instructions))
    assert.same(
      { "ret in main.leaf" },
      point_sites.describe_ends(one("uprobe:" .. program .. ":main.leaf"), instructions)
    )
    -- The stack grows, and so moves, several times on the way down.
    local sums = point_sites.measure("uprobe:" .. program .. ":main.deep", "retval", { program })
    assert.same({ 500, 0, 500 * 501 / 2 }, sums["main.deep"])
    support.must { "strip", program }
    assert.same(sums, point_sites.measure("uprobe:" .. program .. ":main.deep", "retval", { program }))
    -- It is written in assembly.
    assert.matches(
      "without %-ldflags=%-s",
      support.failure(points.resolve, "uprobe:" .. program .. ":runtime.futex").hint
    )
  end)

  it("end a library's tail call in the program that calls it through the PLT or the GOT", function()
    local library = compiled(
      "parse.c",
      "gcc -O2 -shared -fPIC",
      "long atol(const char *); long parse(char *s) { return atol(s); }"
        .. 'long read_number(char *) __attribute__((alias("parse")));'
    )
    for _, flags in ipairs { "", "-fno-plt", "-fcf-protection -Wl,-z,ibtplt", "-s -no-pie" } do
      if jit.arch == "x64" or flags == "" then
        local source =
          'long parse(char *), read_number(char *); int main() { return parse("3") + read_number("4") - 7; }'
        local program =
          compiled("main.c", ("gcc -O2 %s -Wl,--no-as-needed %s"):format(flags, library), source)
        local child = support.closing(bs.spawn { program })
        local row = bs.counters({ at = "uprobe:parse", value = "retval", child = child }):run().rows[2]
        assert.same({ 2, 0, 7 }, { row.runs, row.lost, row.value }, flags)
      end
    end
  end)

  it("of the C library all lie on instructions, as objdump decodes them", function()
    local resolved = points.resolve("uprobe:libc:[a-m]*", { max_points = math.huge, untyped = true })
    local instructions, with_ends = point_sites.disassemble(resolved[1].begins[1].path), 0
    for _, point in ipairs(resolved) do
      assert.is_table(instructions[point.begins[1].offset], point.name)
      for _, site in ipairs(point.ends) do
        assert.is_table(instructions[site.offset], point.name)
      end
      with_ends = with_ends + math.min(#point.ends, 1)
    end
    assert.is_true(with_ends > 0.8 * #resolved and #resolved > 500)
  end)
end)
