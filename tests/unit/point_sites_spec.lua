local bs = require "bpfscript"
local point_sites = require "tests.support.point_sites"
local points = require "bpfscript.events.points"
local pt_regs = require "bpfscript.events.points.pt_regs"
local spelling = require "bpfscript.events.points.spelling"
local support = require "tests.support"
local usdt_operands = require "bpfscript.events.points.usdt_operands"

local SHAPES = support.workload "function_shapes"
local IS_X86 = jit.arch == "x64"
local HAS_URETPROBES = IS_X86 and not (support.has_linux "6.11" and not support.has_linux "6.14")

local one, names = point_sites.one, point_sites.names

local function shape(name, options)
  return one(("uprobe:%s:%s"):format(SHAPES, name), options)
end

local function refusal(text, options)
  return tostring(support.failure(points.resolve, text, options))
end

describe("the spelling of a point", function()
  local function fields(text)
    return bs.lists.map(spelling.parse(text), function(written)
      return written.kind .. "|" .. table.concat(written.fields, "|")
    end)
  end

  it("keeps C++ names, quotes and the dots of paths whole", function()
    for text, expected in pairs {
      ["uprobe:./shop:ns::Shop::checkout(int)"] = { "uprobe|./shop|ns::Shop::checkout(int)" },
      ["uprobe:ns::checkout"] = { "uprobe|ns::checkout" },
      ["uprobe::ns::checkout"] = { "uprobe||ns::checkout" },
      ["u:shop:cpp:name[abi:cxx11]"] = { "uprobe|shop|name[abi:cxx11]" },
      ['uprobe:"/a:b..usdt:c":"main.F[...]"'] = { "uprobe|/a:b..usdt:c|main.F[...]" },
      ["uprobe:../a:f..usdt:../b:p:n"] = { "uprobe|../a|f", "usdt|../b|p|n" },
      ["kprobe:vfs_read .. t:sched:*"] = { "kernel|vfs_read", "tracepoint|sched|*" },
    } do
      assert.same(expected, fields(text), text)
    end
  end)

  it("is refused with the cause", function()
    for text, expected in pairs {
      ["uporbe:a:b"] = "did you mean uprobe",
      ["checkout"] = "must start with uprobe:",
      ["uretprobe:a:b"] = "use uprobe:a:b, which has retval",
      ["tracepoint:sched"] = "expected tracepoint:GROUP:NAME",
      ["uprobe:./shop"] = "expected uprobe:PATH:FUNCTION",
      ["uprobe:./shop:"] = "expected uprobe:PATH:FUNCTION",
      ['uprobe:"a:b'] = "a quote is not closed",
      ["syscall:read..syscall:write..syscall:close"] = "a span has two points",
      ["uprobe:checkout"] = "has no path",
      ["uprobe:/no/such/file:f"] = "no such file: /no/such/file",
      ["uprobe:nosuchprogram:f"] = "no program or library is called 'nosuchprogram'",
      ["uprobe:./Makefile:f"] = "Makefile is not an ELF executable or library",
      ["uprobe:/dev/zero:f"] = "no such file",
      ["uprobe:" .. SHAPES .. ":recurse"] = "did you mean recurses",
      ["uprobe:" .. SHAPES .. ":leaf+4"] = "a whole function, not an address",
      ["usdt:" .. SHAPES .. ":shapes:twic"] = "did you mean shapes:twice",
      ["syscall:raed"] = "did you mean read",
      ["syscall:" .. ("x"):rep(9000)] = "longer than 8192 bytes",
    } do
      assert.matches(expected, refusal(text), 1, true)
    end
  end)
end)

describe("a function's point", function()
  local instructions

  local function ends_of(name)
    instructions = instructions or point_sites.disassemble(SHAPES)
    return point_sites.describe_ends(shape(name), instructions)
  end

  it("has a uretprobe if all that can run under it is known", function()
    for _, name in ipairs { "mixed", "calls_leaf" } do
      assert.same({ HAS_URETPROBES and "uretprobe" or "ret in " .. name }, ends_of(name))
    end
  end)

  it("has one too if it only asks libc for the time", function()
    local point = points.resolve(("uprobe:%s:spins"):format(support.workload "calls"))[1]
    assert.equal(HAS_URETPROBES and "uretprobe" or "uprobe", point.ends[1].hook)
  end)

  it("has none if it recurses, calls a library, reads its return address or switches stacks", function()
    assert.same({ "ret in recurses" }, ends_of "recurses")
    assert.same({ "ret in rarely" }, ends_of "rarely")
    assert.same({ "ret in returns_its_caller" }, ends_of "returns_its_caller")
    if IS_X86 then
      assert.same({ "ret in switches_stack" }, ends_of "switches_stack")
    end
    for _, point in ipairs(points.resolve("uprobe:libc:*setjmp", { untyped = true })) do
      assert.not_equal("uretprobe", (point.ends[1] or {}).hook, point.name)
    end
  end)

  it("follows a tail call within its file, and ends any other in its callers", function()
    assert.same({ "ret in recurses" }, ends_of "jumps_to_recurses")
    assert.is_nil(shape("jumps_to_recurses").why_unfinished)
    assert.same({ "after a call in main" }, ends_of "jumps_by_pointer")
    assert.same({ "after a call in main" }, ends_of "jumps_to_libc")
    local point = shape "jumps_to_libc"
    assert.equal(2, #point.ends)
    assert.equal(IS_X86 and -8 or 0, point.ends[1].stack_offset)
    assert.matches("a jump to getppid", point.why_unfinished)
  end)

  it("takes a switch for no tail call", function()
    assert.is_nil(shape("chooses").why_unfinished)
  end)

  it("has no site inside code that has no size, or that has data in it", function()
    assert.same({ "after a call in main" }, ends_of "no_size")
    assert.same({ "after a call in main" }, ends_of "has_data")
  end)

  it("knows a loop to its start, and a function that never returns", function()
    assert.is_true(shape("counts_down").begins[1].repeats)
    assert.is_nil(shape("recurses").begins[1].repeats)
    assert.equal("it never returns", shape("never_returns").why_unfinished)
  end)

  it("begins where the kernel can probe, and at a push rather than an endbr64", function()
    instructions = instructions or point_sites.disassemble(SHAPES)
    local function begin_of(name)
      return instructions[shape(name).begins[1].offset].text
    end
    assert.matches(IS_X86 and "^mov" or "^clrex", begin_of "starts_locked")
    if IS_X86 then
      assert.matches("^push", begin_of "after_endbr")
      assert.equal("emulated", shape("after_endbr").begins[1].instruction)
      assert.matches("^ret", begin_of "uses_avx512")
      assert.same({}, shape("uses_avx512").ends)
    end
  end)

  it("has the names and types of DWARF, unless none is wanted", function()
    local point = shape "mixed"
    local arguments = point.begins[1].arguments
    local first = pt_regs.offsets[pt_regs.C_ARGUMENTS[1]]
    assert.same({ from = "register", offset = first, size = 1, signed = true }, arguments.small)
    assert.is_nil(arguments.ratio)
    assert.equal(arguments.arg1, arguments.name)
    assert.is_true(arguments.name.is_address)
    assert.same({ 4, false }, { arguments.count.size, arguments.count.signed })
    assert.same(
      { "memory", 4, IS_X86 and 24 or 0 },
      { arguments.last.from, arguments.last.size, arguments.last.displacement }
    )
    assert.equal(2, point.ends[1].arguments.retval.size)
    assert.same({}, shape("empty").ends[1].arguments)
    assert.equal(8, shape("mixed", { untyped = true }).begins[1].arguments.arg0.size)
  end)

  it("is one for all names of an address, and for all texts that give it", function()
    assert.same({ "leaf" }, names("uprobe:" .. SHAPES .. ":leaf*"))
    assert.same({ "leaf" }, names { "uprobe:" .. SHAPES .. ":leaf", "uprobe:" .. SHAPES .. ":lea?" })
  end)

  it("is refused past the limit", function()
    local failure = support.failure(points.resolve, "uprobe:libc:*")
    assert.equal("limit", failure.kind)
    assert.matches(
      "the limit is 100 %(narrow it, or raise the limit with %-%-max%-points%)",
      tostring(failure)
    )
    assert.matches("the limit is 2", refusal("uprobe:" .. SHAPES .. ":jumps_*", { max_points = 2 }))
  end)

  it("of an IFUNC is the implementation that runs", function()
    local point = one("uprobe:libc:strlen", { untyped = true })
    local ffi = require "ffi"
    pcall(ffi.cdef, "void *dlopen(const char *, int); void *dlsym(void *, const char *);")
    local start, offset = support.read("/proc/self/maps"):match "(%x+)%-%x+ r%-xp (%x+) [^\n]*/libc%.so%.6\n"
    local running = tonumber(ffi.cast("uintptr_t", ffi.C.dlsym(ffi.C.dlopen("libc.so.6", 1), "strlen")))
    local distance = point.begins[1].offset - (running - tonumber(start, 16) + tonumber(offset, 16))
    assert.is_true(distance >= 0 and distance < 64, distance)
  end)

  it("makes a span with any number of others", function()
    local span = one(("uprobe:%s:leaf..uprobe:%s:jumps_to_l*"):format(SHAPES, SHAPES))
    assert.same({ "span", 1, 2 }, { span.kind, #span.begins, #span.ends })
    assert.equal(shape("jumps_to_leaf").begins[1].offset, span.ends[1].offset)
  end)
end)

describe("a point's file", function()
  local function copy_of_shapes()
    local path = support.folder() .. "/shapes"
    support.must { "cp", SHAPES, path }
    return path
  end

  it("is a command's executable, or else one of its libraries", function()
    local options = { command = { SHAPES }, untyped = true }
    assert.equal(shape("leaf").name, one("uprobe:leaf", options).name)
    local point = one("uprobe::getppid", options)
    assert.matches("/libc%.so%.6:getppid$", point.name)
    assert.same({ true, false }, { point.begins[1].is_library, shape("leaf").begins[1].is_library })
    assert.equal(point.name, one("uprobe:libc:getppid", { untyped = true }).name)
  end)

  it("is a script's interpreter", function()
    local script = support.write(support.folder() .. "/script", ("#!%s\n"):format(copy_of_shapes()))
    assert.matches("/shapes:leaf$", one("uprobe:leaf", { command = { script } }).name)
  end)

  it("is the one that a process runs, after that was replaced", function()
    local path = copy_of_shapes()
    local pid = support.start({ path }).pid
    support.await_sleep(pid, "shapes")
    os.remove(path)
    support.write(path, "a newer version")
    for _, text in ipairs { "uprobe:leaf", "uprobe:shapes:leaf", "uprobe:" .. path .. ":leaf" } do
      local point = one(text, { pids = { pid } })
      assert.equal("uprobe:" .. path .. ":leaf", point.name)
      assert.is_true(support.read(SHAPES) == support.read(point.begins[1].path))
    end
  end)

  it("has its symbols and types in a debug file, and is said to be stripped without one", function()
    local path = copy_of_shapes()
    support.must { "objcopy", "--only-keep-debug", path, path .. ".debug" }
    support.must { "objcopy", "--strip-all", "--add-gnu-debuglink=" .. path .. ".debug", path }
    local site = one("uprobe:" .. path .. ":mixed").begins[1]
    assert.same(
      { path, shape("mixed").begins[1].offset, 1 },
      { site.path, site.offset, site.arguments.small.size }
    )
    os.remove(path .. ".debug")
    assert.matches("is stripped: install its debug symbols", refusal("uprobe:" .. path .. ":mixed"))
  end)

  it("is closed again", function()
    local before = support.open_descriptors()
    points.resolve({ "uprobe:getppid", "usdt:shapes:*" }, { command = { SHAPES }, untyped = true })
    refusal("uprobe:" .. SHAPES .. ":none")
    assert.same(before, support.open_descriptors())
  end)
end)

describe("a USDT point", function()
  it("has all its sites, its semaphore, and a note for an argument that cannot be read", function()
    local twice, values = unpack(points.resolve("usdt:" .. SHAPES .. ":*"))
    assert.same({ 2, 0 }, { #twice.begins, #twice.ends })
    assert.same(
      { "register", "memory" },
      { twice.begins[1].arguments.arg0.from, twice.begins[2].arguments.arg0.from }
    )
    local probes = support.must({ "objdump", "-h", SHAPES }):match "%.probes +%x+ +%x+ +%x+ +(%x+)"
    assert.equal(tonumber(probes, 16), values.begins[1].semaphore)
    assert.is_nil(twice.begins[1].semaphore)
    assert.matches("^cannot read arg3 ", values.notes[1])
  end)

  it("has operands of every form", function()
    local at = pt_regs.offsets
    local function memory(base, displacement, index, scale)
      return {
        from = "memory",
        offset = at[base],
        displacement = displacement,
        index = at[index],
        scale = scale,
      }
    end
    local X86 = {
      ["%r9d"] = { from = "register", offset = at.r9 },
      ["$0x10"] = { from = "constant", value = 16 },
      ["-20(%rbp)"] = memory("rbp", -20),
      ["8(%rax,%rdx,4)"] = memory("rax", 8, "rdx", 4),
      ["(%rax,%rdx)"] = memory("rax", 0, "rdx", 1),
      ["table(%rip)"] = memory("rip", 4000),
      ["16+table(%rip)"] = memory("rip", 4016),
      ["table-4(,%rcx,8)"] = memory("rip", 3996, "rcx", 8),
      ["other(%rip)"] = false,
      ["%fs:16"] = false,
      ["%ah"] = false,
      ["(%eax)"] = false,
      ["$99999999999999999999999"] = false,
    }
    local ARM64 = {
      ["x9"] = { from = "register", offset = at.x9 },
      ["16"] = { from = "constant", value = 16 },
      ["[sp, 12]"] = memory("sp", 12),
      ["[x1]"] = memory("x1", 0),
      ["[x1, x2, lsl 2]"] = memory("x1", 0, "x2", 4),
      ["[x0, #:lo12:table]"] = false,
    }
    local scope = {
      address = 1000,
      variable = function(symbol)
        return symbol == "table" and 5000 or nil
      end,
    }
    for operand, expected in pairs(IS_X86 and X86 or ARM64) do
      if expected then
        expected.size, expected.signed = 4, true
      end
      assert.same(expected or nil, usdt_operands.parse("1@0 -4@" .. operand, scope).arg1, operand)
    end
  end)
end)

describe("bs.points", function()
  it("lists points with their arguments, and prints as a table", function()
    local list = bs.points({ "uprobe:leaf", "usdt:shapes:twice" }, { command = { SHAPES } })
    assert.same(
      { { name = "number", type = "int32" }, { name = "retval", type = "int32" } },
      list[1].arguments
    )
    assert.same({ "uprobe", "usdt" }, { list[1].kind, list[2].kind })
    assert.matches(
      "^POINT +ARGUMENTS\nuprobe:%S+:leaf +int32 number, int32 retval\nusdt:%S+:twice +int64 arg0$",
      tostring(list)
    )
  end)

  it("has no limit", function()
    assert.is_true(#bs.points("syscall:*", { arguments = false }) > 250)
  end)

  it("is list.lua --points", function()
    local pattern = "usdt:" .. SHAPES .. ":*"
    local rows = support.json_lines(support.must(support.bpfscript { "list.lua", "--points", pattern, "-j" }))
    assert.same({ unpack(bs.points(pattern)) }, rows)
    for complaint, words in pairs {
      ["needs a pattern"] = { "list.lua", "--points" },
      ["needs --points"] = { "list.lua", "-p", "1" },
      ["cannot be combined"] = { "list.lua", "--points", "--events", "x" },
    } do
      local result = support.run(support.bpfscript(words))
      assert.equal(2, result.status)
      assert.matches(complaint, result.stderr, 1, true)
    end
  end)

  it("gives the prompt its completions", function()
    local function completed(line)
      return (require("bpfscript.cli.repl.complete").line(nil, line, 80))
    end
    assert.equal("obe:", completed 'bs.counters { at = "upr')
    assert.equal("file:", completed 'bs.points "uprobe:./Make')
    assert.equal("rses", completed('bs.points "uprobe:' .. SHAPES .. ":recu"))
    assert.equal("pes:", completed('bs.points "usdt:' .. SHAPES .. ":sha"))
    assert.equal("ice", completed('bs.points "usdt:' .. SHAPES .. ":shapes:tw"))
    assert.equal("id", completed 'x { at = { "syscall:read", "syscall:read..syscall:getpp')
    assert.equal("", completed 'bs.points "uprobe:/no/such/file:')
  end)
end)
