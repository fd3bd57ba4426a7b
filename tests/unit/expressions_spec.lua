local bit = require "bit"
local errors = require "bpfscript.util.errors"
local expressions = require "bpfscript.events.expressions"
local ffi = require "ffi"

local LONG = { size = 8, signed = true, from = "parameter" }
local SIZE = { size = 8, signed = false, from = "parameter" }
local POINTER = { size = 8, signed = false, is_address = true, from = "parameter" }
local REGISTER = { size = 8, signed = true, untyped = true, from = "register" }
local INT = { size = 4, signed = true, from = "field" }
local COMM = { size = 1, signed = false, from = "inline_text", length = 16 }

local function point(name, at_begin, at_end)
  local kind = name:find("..", 1, true) and "span" or name:match "^%a+"
  return {
    name = name,
    kind = kind,
    begins = { { arguments = at_begin } },
    ends = { at_end and { arguments = at_end } },
  }
end

local READ = point(
  "syscall:read",
  { arg0 = LONG, arg1 = POINTER, arg2 = SIZE, count = SIZE },
  { retval = LONG }
)
local CHECKOUT = point("uprobe:/shop:checkout", { arg0 = REGISTER }, { retval = REGISTER })
local WAKEUP = point("tracepoint:sched:sched_wakeup", { pid = INT, comm = COMM, prio = INT })
local QUERY = point("usdt:/db:db:start..usdt:/db:db:done", { arg0 = POINTER }, { arg0 = LONG })

local function compile(wanted, ...)
  local function cgroup_id(name)
    return name == "web" and 77 or errors.raise("not_found", "no cgroup " .. name)
  end
  return expressions.compile(wanted, { points = ... and { ... } or { READ }, cgroup_id = cgroup_id })
end

local function output(text, what)
  return { outputs = { { what = what or "by", text = text, numeric = what == "value" } } }
end

-- The steps of an expression, written as nested calls.
local function spelled(wanted, ...)
  local compiled = compile(type(wanted) == "string" and output(wanted) or wanted, ...)
  local function spell(index)
    local step = compiled.steps[index]
    if step.op == "argument" then
      local argument = compiled.arguments[step.constant]
      return (argument.at_end and "end." or "args.") .. argument.name
    elseif step.op == "constant" or step.op == "literal" then
      return type(step.constant) == "number" and ("%.0f"):format(step.constant) or tostring(step.constant)
    end
    local inputs = { step.a and spell(step.a), step.b and spell(step.b) or step.constant }
    return inputs[1] and ("%s(%s)"):format(step.op, table.concat(inputs, " ")) or step.op
  end
  return spell(compiled.outputs[1]), compiled.steps[compiled.outputs[1]].type
end

local function refusal(wanted, ...)
  local _, failure = errors.try(compile, type(wanted) == "string" and { where = wanted } or wanted, ...)
  return assert(failure, "it was accepted")
end

describe("an expression", function()
  for text, expected in pairs {
    ["1 + 2 * 3 - 4"] = "sub(add(1 mul(2 3)) 4)",
    ["1 | 2 ^ 3 & 4 == 5"] = "bor(1 bxor(2 band(3 eq(4 5))))",
    ["1 << 2 + 3 < 4"] = "slt(shl(1 add(2 3)) 4)",
    ["pid || tid && !uid"] = "or(pid and(tid eq(uid 0)))",
    ["pid or tid ~= 1 and not (uid == 2)"] = "or(pid and(ne(tid 1) eq(eq(uid 2) 0)))",
    ["-pid + ~cpu"] = "add(sub(0 pid) bxor(cpu -1))",
    ["0x1F + 0644 + 1_000 + 2e3"] = "add(add(add(31 420) 1000) 2000)",
    ["duration > 50ms"] = "slt(50000000 duration)",
    ["1.5us + 2µs + 1min"] = "add(add(1500 2000) 60000000000)",
    ["4KB + 1.5M"] = "add(4096 1572864)",
    ["18446744073709551615"] = "18446744073709551615ULL",
    ["9007199254740993"] = "9007199254740993LL",
    ["-9223372036854775808"] = "-9223372036854775808LL",
    ["1000000000000001 - 1000000000000002"] = "sub(1000000000000001 1000000000000002)",
    ["count + args.count + args->count"] = "add(add(args.count args.count) args.count)",
    ["arg0 / 2 + arg0 % 2 + (arg0 >> 1)"] = "add(add(sdiv(args.arg0 2) smod(args.arg0 2)) sar(args.arg0 1))",
    ["arg2 / 2 + arg2 % 2 + (arg2 >> 1)"] = "add(add(div(args.arg2 2) mod(args.arg2 2)) shr(args.arg2 1))",
    ["arg2 >= 5"] = "le(5 args.arg2)",
    ["arg2 > 0"] = "lt(0 args.arg2)",
    ["0 < arg2"] = "lt(0 args.arg2)",
    ["retval < 0"] = "slt(end.retval 0)",
    ["arg1 < 0"] = "slt(args.arg1 0)",
    ["0 > arg1"] = "slt(args.arg1 0)",
    ["arg1 >= 0"] = "sle(0 args.arg1)",
    ["-4096 < arg1"] = "slt(-4096 args.arg1)",
    ["str(arg1)"] = "str(args.arg1 255)",
    ["str(arg1, 5) == 'a\\x41\\'\"'"] = "eq(str(args.arg1 5) aA'\")",
    ['"sh" != str(comm)'] = "ne(comm sh)",
    ["file(arg0)"] = "file(args.arg0)",
    ["**arg1"] = "load(load(args.arg1 8) 8)",
    ["uint16(*(arg1 + 2))"] = "load(add(args.arg1 2) 2)",
    ["*(int32 *)arg1"] = "to_signed(load(args.arg1 4) 4)",
    ["(uint8)arg0 + int8(arg0)"] = "add(to_unsigned(args.arg0 1) to_signed(args.arg0 1))",
    ["cgroup == 'web'"] = "eq(cgroup 77)",
  } do
    it("compiles " .. text, function()
      assert.equal(expected, (spelled(text)))
    end)
  end

  it("has a type", function()
    for text, expected in pairs {
      arg0 = "signed",
      arg2 = "unsigned",
      ["arg1 + 8"] = "address",
      ["arg1 - arg1"] = "signed",
      ["hex(arg0)"] = "address",
      ["uint32(arg2)"] = "signed",
      ["uint64(arg0)"] = "unsigned",
      ["0x8000000000000000"] = "unsigned",
      ["0x7fffffffffffffff"] = "signed",
      ["-0x7fffffffffffffff"] = "signed",
      cgroup = "cgroup",
      ["file(0)"] = "text",
    } do
      assert.equal(expected, select(2, spelled(text)), text)
    end
  end)

  it("shares equal steps, puts the condition's first, and knows what waits for the end", function()
    local wanted = output "arg0 + 1 + retval"
    wanted.where = "arg0 + 1"
    assert.same({
      steps = {
        { op = "argument", constant = 1, type = "signed", at_end = false },
        { op = "constant", constant = 1, type = "signed", at_end = false },
        { op = "add", a = 1, b = 2, type = "signed", at_end = false },
        { op = "argument", constant = 2, type = "signed", at_end = true },
        { op = "add", a = 3, b = 4, type = "signed", at_end = true },
      },
      where = 3,
      outputs = { 5 },
      arguments = { { name = "arg0", at_end = false }, { name = "retval", at_end = true } },
      uses_end = true,
      notes = {},
    }, compile(wanted))
    assert.is_false(compile(output "arg0").uses_end)
    assert.equal("sub(end.arg0 args.arg0)", (spelled("end.arg0 - arg0", QUERY)))
  end)

  it("adds nothing to a value for a system call that failed", function()
    assert.equal("max(end.retval 0)", (spelled(output("retval", "value"))))
    assert.equal("end.retval", (spelled "retval"))
    assert.equal("end.retval", (spelled(output("retval", "value"), CHECKOUT)))
  end)

  it("finds a negative int, and a negative long, in a register of unknown type", function()
    local operations = {
      shr = bit.rshift,
      sub = function(a, b)
        return a - b
      end,
      mul = function(a, b)
        return a * b
      end,
      eq = function(a, b)
        return a == b and 1 or 0
      end,
      slt = function(a, b)
        return a < b and 1 or 0
      end,
    }
    local function holds(text, register)
      local values = {}
      for index, step in ipairs(compile({ where = text }, CHECKOUT).steps) do
        local value = step.op == "argument" and register or step.constant
        values[index] = ffi.cast("int64_t", value or operations[step.op](values[step.a], values[step.b]))
      end
      return values[#values] == 1
    end
    for register, negative in pairs { [0xffffffff] = true, [-1] = true, [5] = false, [2 ^ 33 - 1] = false } do
      assert.equal(negative, holds("retval < 0", register))
      assert.equal(negative, holds("retval == -1", register))
    end
    assert.matches("int32(retval) or int64(retval)", compile(output "retval < 0", CHECKOUT).notes[1], 1, true)
    assert.equal("slt(to_signed(end.retval 8) 0)", (spelled("int64(retval) < 0", CHECKOUT)))
  end)

  it("says so when a built-in name hides a field", function()
    assert.equal("pid", (spelled("pid", WAKEUP)))
    assert.matches("pid is the current process; write args.pid", compile(output "pid", WAKEUP).notes[1])
    assert.equal("args.pid", (spelled("args.pid", WAKEUP)))
    assert.same({}, compile(output "args.pid", WAKEUP).notes)
    assert.equal("args.duration", (spelled("duration", point("tracepoint:a:b", { duration = INT }))))
  end)

  it("needs a name at every point for a condition, and at one for an output", function()
    assert.equal("args.prio", (spelled("prio", READ, WAKEUP)))
    assert.equal("where: syscall:read has no prio", refusal("prio > 1", READ, WAKEUP).message)
    assert.matches("sched_wakeup has no end", refusal("duration > 1", READ, WAKEUP).message)
  end)

  it("is split at the commas between expressions", function()
    assert.same(
      { "comm", "str(arg0, 5)", [["a,\",(" == comm]], "" },
      expressions.split [[comm, str(arg0, 5) ,"a,\",(" == comm,]]
    )
  end)
end)

describe("a bad expression", function()
  it("is shown with its place marked", function()
    local failure = refusal "comm == 'é' && cuont > 5"
    assert.equal("where: unknown name 'cuont' at syscall:read", failure.message)
    assert.equal("did you mean count?", failure.hint)
    assert.equal("  comm == 'é' && cuont > 5\n                 ^~~~~", failure.excerpt)
    assert.matches(failure.excerpt, tostring(failure), 1, true)
  end)

  for _, case in ipairs {
    { "", "is empty" },
    { "pid ==", "expected a value, found the end" },
    { "pid = 1", "write ==" },
    { "(pid", "parenthesis is not closed" },
    { "pid)", "expected an operator, found ')'" },
    { "comm == 'a", "quote is not closed" },
    { "comm == “a”", "typographic quote" },
    { "comm == '\\q'", "unknown escape" },
    { "comm == bash", "a text needs quotes" },
    { "arg7", "arguments: arg0, arg1, arg2, count" },
    { "duration > 50 ms", "without a space" },
    { "5parsecs", "is not a number" },
    { "1.5", "not a whole number" },
    { "089", "not an octal number" },
    { "18446744073709551616", "does not fit" },
    { "99999999999h", "does not fit" },
    { "-9223372036854775809", "does not fit" },
    { "1 < pid < 5", "cannot be chained" },
    { "not pid == 5", "in parentheses" },
    { "comm", "comm is a text, where a number is needed" },
    { "comm < 'a'", "comm is a text" },
    { "cgroup + 1", "cgroup is a cgroup" },
    { "cgroup == 'db'", "no cgroup db" },
    { "comm == 5", "a text is compared with a number" },
    { "arg1 == 'a'", "str(arg1) is the text" },
    { "comm == 'systemd-journald'", 'compare it with "systemd-journal"' },
    { "args.comm == 'systemd-journald'", "at most 15 bytes", WAKEUP },
    { "str(arg1, 2) == 'abc'", "at most 2 bytes" },
    { "str(arg1, arg2) == ''", "a constant from 1 to 255" },
    { "fiel(arg0)", "did you mean file?" },
    { "file()", "takes one argument" },
    { "arg1->len", "members of a structure" },
    { "end.arg0", "only a span" },
    { "retval", "no return value", WAKEUP },
    { "retval", "a span has no return value", QUERY },
    { "pid \27[2J", "unexpected '\\x1b'" },
  } do
    it(("is refused: %q"):format(case[1]):gsub("%c", "?") .. ", " .. case[2], function()
      assert.matches(case[2], tostring(refusal(case[1], case[3])), 1, true)
    end)
  end

  it("is refused past each limit, in a short message", function()
    local fields, names, sums, texts = {}, {}, {}, {}
    for index = 1, 20 do
      fields["f" .. index], names[index], sums[index] = INT, "f" .. index, index
      texts[index] = ("file(%d) == comm"):format(index)
    end
    for text, complaint in pairs {
      [("("):rep(1e7)] = "4096 bytes",
      [("1+"):rep(1000)] = "256 words",
      [("-"):rep(100) .. "1"] = "deeper",
      [("comm == '%s'"):format(("x"):rep(256))] = "255 bytes",
      [table.concat(sums, "+")] = "32 steps",
      [table.concat(names, "+")] = "12 arguments",
      [table.concat(texts, "||")] = "6 texts",
    } do
      local failure = refusal(text, point("tracepoint:a:b", fields))
      assert.equal("limit", failure.kind)
      assert.matches(complaint, failure.message)
      assert.is_true(#tostring(failure) < 500)
    end
  end)

  it("never ends in a Lua error, whatever its words", function()
    local words = {}
    for word in
      ("( ( ) ) , * - ! == < && + . args end str file int8 arg1 comm cgroup retval 0 1.5 'a' ' \255"):gmatch "%S+"
    do
      table.insert(words, word)
    end
    local accepted, state = 0, 1
    for round = 1, 5000 do
      local chosen = {}
      for index = 1, round % 7 + 1 do
        state = state * 16807 % 2147483647
        chosen[index] = words[state % #words + 1]
      end
      accepted = accepted + (errors.try(compile, output(table.concat(chosen, " "))) and 1 or 0)
    end
    assert.is_true(accepted > 100)
  end)
end)
