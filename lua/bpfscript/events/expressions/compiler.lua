-- Turns the trees of expressions into one table of steps, which the prebuilt BPF programs carry out in order.

local errors = require "bpfscript.util.errors"
local ffi = require "ffi"
local integers = require "bpfscript.util.integers"
local lists = require "bpfscript.util.lists"
local point_names = require "bpfscript.events.expressions.point_names"
local suggest = require "bpfscript.util.suggest"
local syntax = require "bpfscript.events.expressions.syntax"

local compiler = {}

local MAX_STEPS = 32
local MAX_ARGUMENTS = 12
local MAX_TEXTS = 6
local MAX_TEXT_BYTES = 255
local SIGN_BIT = integers.exact "0x8000000000000000"

local UNTYPED_NOTE = "the type of NAME is not known, so values from 2^31 to 2^32 - 1 are taken for negative ints; "
  .. "int32(NAME) or int64(NAME) says which it is"

-- The operation for unsigned inputs, and then the one for signed inputs where it differs.
local OPERATIONS = {
  ["+"] = { "add" },
  ["-"] = { "sub" },
  ["*"] = { "mul" },
  ["/"] = { "div", "sdiv" },
  ["%"] = { "mod", "smod" },
  ["&"] = { "band" },
  ["|"] = { "bor" },
  ["^"] = { "bxor" },
  ["<<"] = { "shl" },
  [">>"] = { "shr", "sar" },
  ["=="] = { "eq" },
  ["!="] = { "ne" },
  ["<"] = { "lt", "slt" },
  ["<="] = { "le", "sle" },
  [">"] = { "lt", "slt", swapped = true },
  [">="] = { "le", "sle", swapped = true },
  ["&&"] = { "and" },
  ["||"] = { "or" },
}
local FUNCTIONS = lists.extend({ "str", "file", "hex" }, syntax.CASTS)
local IS_FUNCTION = lists.set(FUNCTIONS)

---@alias bs.StepType "signed"|"unsigned"|"address"|"text"|"cgroup"

---@class bs.Step
---@field op string
---@field a? integer  the index of an earlier step
---@field b? integer
---@field constant? any
---@field at_end boolean  it or an input is known only when the call ends
---@field type bs.StepType

---A step, with what is known about its value.
---@class bs.Operand
---@field index integer
---@field type bs.StepType
---@field longest? integer  the most bytes that a text has
---@field may_be_int? boolean  as in bs.NameMeaning

---@class bs.ExpressionCompiler
---@field scope bs.ExpressionScope
---@field source bs.ExpressionSource  the expression that is being compiled
---@field steps bs.Step[]
---@field arguments { name: string, at_end: boolean }[]
---@field notes string[]
---@field texts integer
---@field indexes table<string, integer>  of the steps, by what they do
local Compiler = {}
Compiler.__index = Compiler

---@param node bs.ExpressionNode
---@param limit integer
---@param noun string
function Compiler:refuse_over(node, limit, noun)
  local complaint = ("the expressions together need more than the limit of %d %s"):format(limit, noun)
  self.source:refuse(node, complaint, nil, "limit")
end

---Adds a step, unless an equal one is there.
---@param node bs.ExpressionNode  what it is for
---@param step table
---@return bs.Operand
function Compiler:emit(node, step)
  local a, b = self.steps[step.a], self.steps[step.b]
  step.at_end = step.at_end or (a and a.at_end) or (b and b.at_end) or false
  local constant = type(step.constant) == "number" and integers.text(step.constant) or step.constant
  local key = ("%s %s %s %s %s"):format(step.op, step.type, step.a, step.b, constant)
  if not self.indexes[key] then
    if step.type == "text" and step.op ~= "literal" then
      self.texts = self.texts + 1
    end
    if #self.steps == MAX_STEPS then
      self:refuse_over(node, MAX_STEPS, "steps")
    elseif self.texts > MAX_TEXTS then
      self:refuse_over(node, MAX_TEXTS, "texts")
    end
    table.insert(self.steps, step)
    self.indexes[key] = #self.steps
  end
  return { index = self.indexes[key], type = step.type }
end

---@param node bs.ExpressionNode
---@param op string
---@param a bs.Operand
---@param b bs.Operand
---@param result? bs.StepType  "signed" unless given
---@return bs.Operand
function Compiler:apply(node, op, a, b, result)
  return self:emit(node, { op = op, a = a.index, b = b.index, type = result or "signed" })
end

---@param node bs.ExpressionNode
---@param value any  a number or 64-bit cdata
---@return bs.Operand
function Compiler:constant(node, value)
  local result = value > 0 and value >= SIGN_BIT and "unsigned" or "signed"
  return self:emit(node, { op = "constant", constant = integers.exact(value), type = result })
end

---Compiles a node that has to be a number.
---@param node bs.ExpressionNode
---@return bs.Operand
function Compiler:number(node)
  return self:check_number(node, self:value(node))
end

---@param node bs.ExpressionNode
---@param operand bs.Operand
---@return bs.Operand
function Compiler:check_number(node, operand)
  if operand.type == "text" or operand.type == "cgroup" then
    local complaint = ("%s is a %s, where a number is needed"):format(self.source:at(node), operand.type)
    self.source:refuse(node, complaint, "it can be compared with a string, by == or !=")
  end
  return operand
end

---@param node bs.ExpressionNode
---@param meaning bs.NameMeaning
---@return integer  its index among the arguments
function Compiler:argument_index(node, meaning)
  for index, argument in ipairs(self.arguments) do
    if argument.name == meaning.argument and argument.at_end == meaning.at_end then
      return index
    end
  end
  if #self.arguments == MAX_ARGUMENTS then
    self:refuse_over(node, MAX_ARGUMENTS, "arguments")
  end
  table.insert(self.arguments, { name = meaning.argument, at_end = meaning.at_end })
  return #self.arguments
end

---@param node bs.ExpressionNode
---@return bs.Operand
function Compiler:name(node)
  local meaning = point_names.meaning(self.source, node, self.scope.points)
  local step = { op = node.value, type = meaning.type, at_end = meaning.at_end }
  if meaning.argument then
    step.op, step.constant = "argument", self:argument_index(node, meaning)
  end
  self.notes[#self.notes + 1] = meaning.note
  local operand = self:emit(node, step)
  operand.longest, operand.may_be_int = meaning.longest, meaning.may_be_int
  return operand
end

---@param node bs.ExpressionNode  `*p`
---@param size integer
---@param result bs.StepType
---@return bs.Operand
function Compiler:load(node, size, result)
  return self:emit(node, { op = "load", a = self:number(node[1]).index, constant = size, type = result })
end

---@param node bs.ExpressionNode
---@return bs.Operand
function Compiler:unary(node)
  local operator, inner = node.value, node[1]
  if operator == "*" then
    return self:load(node, 8, "signed")
  elseif operator == "-" and inner.kind == "number" then
    if inner.value > SIGN_BIT then
      self.source:refuse(node, self.source:at(node) .. " does not fit in 64 bits")
    end
    return self:constant(node, -ffi.cast("int64_t", inner.value))
  end
  local operand = self:number(inner)
  if operator == "-" then
    return self:apply(node, "sub", self:constant(node, 0), operand)
  elseif operator == "!" then
    return self:apply(node, "eq", operand, self:constant(node, 0))
  end
  local result = operand.type == "signed" and "signed" or "unsigned"
  return self:apply(node, "bxor", operand, self:constant(node, -1), result)
end

---@param node bs.ExpressionNode
---@return bs.Operand
function Compiler:str(node)
  local operand, length = self:value(node[1]), node[2]
  if operand.type == "text" and length then
    self.source:refuse(length, self.source:at(node[1]) .. " is already a text, and cannot be cut")
  elseif operand.type == "text" then
    return operand
  elseif
    length and not (length.kind == "number" and length.value >= 1 and length.value <= MAX_TEXT_BYTES)
  then
    self.source:refuse(length, ("the length has to be a constant from 1 to %d"):format(MAX_TEXT_BYTES))
  end
  local bytes = length and tonumber(length.value) or MAX_TEXT_BYTES
  local address = self:check_number(node[1], operand)
  local text = self:emit(node, { op = "str", a = address.index, constant = bytes, type = "text" })
  text.longest = bytes
  return text
end

---@param node bs.ExpressionNode
---@return bs.Operand
function Compiler:cast(node)
  local inner, is_signed = node[1], node.value:find "^int" ~= nil
  local size = tonumber(node.value:match "%d+") / 8
  local result = size == 8 and not is_signed and "unsigned" or "signed"
  local operand
  if inner.kind == "unary" and inner.value == "*" then
    operand = self:load(inner, size, result)
    if size == 8 or not is_signed then
      return operand
    end
  else
    operand = self:number(inner)
  end
  local op = is_signed and "to_signed" or "to_unsigned"
  return self:emit(node, { op = op, a = operand.index, constant = size, type = result })
end

---@param node bs.ExpressionNode
---@return bs.Operand
function Compiler:call(node)
  local name = node.value
  if not IS_FUNCTION[name] then
    local hint = suggest.hint(name, FUNCTIONS) or "the functions are " .. table.concat(FUNCTIONS, ", ")
    local place = { first = node.first, last = node.enclosed and node.last or node.first + #name - 1 }
    self.source:refuse(place, ("unknown function '%s'"):format(name:sub(1, 64)), hint)
  elseif name == "str" and (#node == 1 or #node == 2) then
    return self:str(node)
  elseif #node ~= 1 then
    local wanted = name == "str" and "an address and, if wanted, a length" or "one argument"
    self.source:refuse(node, ("%s() takes %s"):format(name, wanted))
  elseif name == "file" then
    return self:emit(node, { op = "file", a = self:number(node[1]).index, type = "text" })
  elseif name == "hex" then
    return self:emit(
      node,
      { op = "to_unsigned", a = self:number(node[1]).index, constant = 8, type = "address" }
    )
  end
  return self:cast(node)
end

---@param node bs.ExpressionNode  a string
---@return bs.Operand
function Compiler:cgroup_named(node)
  local id, failure = errors.try(self.scope.cgroup_id, node.value)
  if failure then
    self.source:refuse(node, failure.message, failure.hint, failure.kind)
  end
  return self:constant(node, id)
end

---@param node bs.ExpressionNode
---@return boolean
local function is_negative(node)
  return node.kind == "unary" and node.value == "-" and node[1].kind == "number"
end

---@param node bs.ExpressionNode
---@return boolean
local function is_zero(node)
  return node.kind == "number" and node.value == 0
end

---A function that returns a negative int leaves the upper half of its register zero.
---@param node bs.ExpressionNode
---@param operand bs.Operand
---@return bs.Operand  with the values from 2^31 to 2^32 - 1 made negative
function Compiler:with_sign_of_int(node, operand)
  local top = self:apply(node, "shr", operand, self:constant(node, 31))
  local is_negative_int = self:apply(node, "eq", top, self:constant(node, 1))
  return self:apply(
    node,
    "sub",
    operand,
    self:apply(node, "mul", is_negative_int, self:constant(node, 2 ^ 32))
  )
end

---@param node bs.ExpressionNode  a comparison
---@param subject bs.ExpressionNode  one side of it
---@param text bs.Operand  the value of that side
---@param other bs.ExpressionNode
---@return bs.Operand  the other side
function Compiler:text_to_compare(node, subject, text, other)
  if other.kind == "string" and text.longest and #other.value > text.longest then
    local complaint = "%s has at most %d bytes, so it never equals this string"
    local hint = ('compare it with "%s"'):format(other.value:sub(1, text.longest))
    self.source:refuse(other, complaint:format(self.source:at(subject), text.longest), hint)
  end
  local operand = self:value(other)
  if operand.type ~= "text" then
    self.source:refuse(node, "a text is compared with a number", "put a text in quotes")
  end
  return operand
end

---@param node bs.ExpressionNode
---@return bs.Operand
function Compiler:comparison(node)
  local operation, is_equality = OPERATIONS[node.value], node.value == "==" or node.value == "!="
  -- A constant is looked at second, since what it means depends on the other side.
  local is_reversed = node[1].kind == "string" or is_zero(node[1]) or is_negative(node[1])
  local subject, other = node[is_reversed and 2 or 1], node[is_reversed and 1 or 2]
  local a = self:value(subject)
  if is_equality and a.type == "text" then
    return self:apply(node, operation[1], a, self:text_to_compare(node, subject, a, other))
  elseif is_equality and a.type == "cgroup" then
    local id = other.kind == "string" and self:cgroup_named(other) or self:number(other)
    return self:apply(node, operation[1], a, id)
  elseif other.kind == "string" and a.type ~= "text" and a.type ~= "cgroup" then
    local hint = ("str(%s) is the text at that address"):format(self.source:at(subject))
    self.source:refuse(node, "a number is compared with a text", hint)
  end
  self:check_number(subject, a)
  if a.may_be_int and (is_negative(other) or (is_zero(other) and not is_equality)) then
    a = self:with_sign_of_int(node, a)
    table.insert(self.notes, (UNTYPED_NOTE:gsub("NAME", subject.value)))
  end
  local b = self:number(other)
  local is_signed = (a.type == "signed" and b.type == "signed") or is_negative(other)
  if is_reversed ~= (operation.swapped or false) then
    a, b, subject, other = b, a, other, subject
  end
  -- `x < 0` and `0 <= x` ask for the sign, even of an unsigned value.
  is_signed = is_signed
    or (operation[1] == "lt" and is_zero(other))
    or (operation[1] == "le" and is_zero(subject))
  return self:apply(node, is_signed and operation[2] or operation[1], a, b)
end

---@param operator string
---@param a bs.StepType
---@param b bs.StepType
---@return bs.StepType
local function result_of(operator, a, b)
  if operator == "&&" or operator == "||" or (operator == "-" and a == "address" and b == "address") then
    return "signed"
  elseif operator == "<<" or operator == ">>" then
    return a == "signed" and "signed" or "unsigned"
  elseif (operator == "+" or operator == "-") and (a == "address" or b == "address") then
    return "address"
  end
  return a == "signed" and b == "signed" and "signed" or "unsigned"
end

---@param node bs.ExpressionNode
---@return bs.Operand
function Compiler:binary(node)
  if syntax.COMPARISONS[node.value] then
    return self:comparison(node)
  end
  local a, b = self:number(node[1]), self:number(node[2])
  local operation, result = OPERATIONS[node.value], result_of(node.value, a.type, b.type)
  return self:apply(node, result == "signed" and operation[2] or operation[1], a, b, result)
end

---@param node bs.ExpressionNode
---@return bs.Operand
function Compiler:value(node)
  if node.kind == "number" then
    return self:constant(node, node.value)
  elseif node.kind == "string" then
    return self:emit(node, { op = "literal", constant = node.value, type = "text" })
  end
  return self[node.kind](self, node)
end

---@param point bs.ResolvedPoint
---@return boolean
local function is_syscall(point)
  return point.kind == "syscall"
end

---@param source bs.ExpressionSource
---@param numeric? boolean
---@return integer  the index of the step that has its value
function Compiler:add(source, numeric)
  self.source = source
  local tree, points = syntax.parse(source), self.scope.points
  local operand = numeric and self:number(tree) or self:value(tree)
  local is_retval = tree.kind == "name" and tree.value == "retval" and not tree.prefix
  -- An error number is no amount, and would be taken off the bytes that other calls moved.
  if source.what == "value" and is_retval and #lists.filter(points, is_syscall) == #points then
    operand = self:apply(tree, "max", operand, self:constant(tree, 0))
  end
  return operand.index
end

---@param scope bs.ExpressionScope
---@return bs.ExpressionCompiler
function compiler.new(scope)
  return setmetatable(
    { scope = scope, steps = {}, arguments = {}, notes = {}, texts = 0, indexes = {} },
    Compiler
  )
end

return compiler
