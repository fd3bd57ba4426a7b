-- Parses an expression into a tree, with C's precedence. What the names mean is decided elsewhere.

local lexer = require "bpfscript.events.expressions.lexer"
local lists = require "bpfscript.util.lists"

local syntax = {}

local MAX_DEPTH = 32

-- The loosest first.
local LEVELS = {
  { "||" },
  { "&&" },
  { "|" },
  { "^" },
  { "&" },
  { "==", "!=" },
  { "<", "<=", ">", ">=" },
  { "<<", ">>" },
  { "+", "-" },
  { "*", "/", "%" },
}
local PRECEDENCE = {}
for level, operators in ipairs(LEVELS) do
  for _, operator in ipairs(operators) do
    PRECEDENCE[operator] = level
  end
end
local UNARY = lists.set { "-", "!", "~", "*" }

syntax.COMPARISONS = lists.set { "==", "!=", "<", "<=", ">", ">=" }
syntax.CASTS = { "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64" }
local IS_CAST = lists.set(syntax.CASTS)

---A node's operands or arguments are its items.
---@class bs.ExpressionNode: bs.ExpressionPlace
---@field kind "number"|"string"|"name"|"call"|"unary"|"binary"
---@field value any  the number, string, name or operator
---@field prefix? "args"|"end"  of a name
---@field enclosed? boolean  it is in parentheses
---@field [integer] bs.ExpressionNode

---@class bs.ExpressionParser
---@field source bs.ExpressionSource
---@field tokens bs.ExpressionToken[]
---@field position integer
---@field depth integer
local Parser = {}
Parser.__index = Parser

---@return bs.ExpressionToken
function Parser:take()
  self.position = self.position + 1
  return self.tokens[self.position - 1]
end

---@param ahead? integer
---@return string?  the symbol that comes next, or that many tokens later
function Parser:symbol(ahead)
  local token = self.tokens[self.position + (ahead or 0)]
  return token and token.kind == "symbol" and token.value or nil
end

---@param wanted string
---@param hint? string
---@return any never
function Parser:expected(wanted, hint)
  local token = self.tokens[self.position]
  local found = token.kind == "end" and "the end" or ("'%s'"):format(self.source:at(token))
  return self.source:refuse(token, ("expected %s, found %s"):format(wanted, found), hint)
end

---@param opening bs.ExpressionToken
---@return integer last
function Parser:close(opening)
  if self.tokens[self.position].kind == "end" then
    self.source:refuse(opening, "this parenthesis is not closed")
  elseif self:symbol() ~= ")" then
    self:expected "an operator or ')'"
  end
  return self:take().last
end

---@param name bs.ExpressionToken
---@return bs.ExpressionNode
function Parser:call(name)
  local node, opening = { kind = "call", value = name.value, first = name.first }, self:take()
  if self:symbol() ~= ")" then
    node[1] = self:binary(1)
    while self:symbol() == "," do
      self:take()
      table.insert(node, self:binary(1))
    end
  end
  node.last = self:close(opening)
  return node
end

---@return boolean
function Parser:is_at_member()
  return self:symbol() == "." or self:symbol() == "->"
end

---@param prefix bs.ExpressionToken
---@return bs.ExpressionNode
function Parser:prefixed_name(prefix)
  self:take()
  if self.tokens[self.position].kind ~= "name" then
    self:expected "the name of an argument"
  end
  local name = self:take()
  return { kind = "name", prefix = prefix.value, value = name.value, first = prefix.first, last = name.last }
end

---@return bs.ExpressionNode
function Parser:primary()
  local token = self.tokens[self.position]
  if self:symbol() == "(" then
    self:take()
    local node = self:binary(1)
    node.first, node.last, node.enclosed = token.first, self:close(token), true
    return node
  elseif token.kind == "symbol" or token.kind == "end" then
    self:expected "a value"
  end
  self:take()
  if token.kind == "name" and self:symbol() == "(" then
    return self:call(token)
  elseif token.kind == "name" and (token.value == "args" or token.value == "end") and self:is_at_member() then
    return self:prefixed_name(token)
  end
  return token --[[@as bs.ExpressionNode]]
end

---Takes the symbols of a cast in C's spelling, if they come next.
---@param shape string[]  with "TYPE" in the type's place
---@return string? type
function Parser:take_cast(shape)
  local name
  for index, wanted in ipairs(shape) do
    local token = self.tokens[self.position + index - 1]
    if wanted == "TYPE" and token.kind == "name" and IS_CAST[token.value] then
      name = token.value
    elseif self:symbol(index - 1) ~= wanted then
      return nil
    end
  end
  self.position = self.position + #shape
  return name
end

---@param kind "call"|"unary"
---@param value string
---@param first integer
---@param operand bs.ExpressionNode
---@return bs.ExpressionNode
local function applied(kind, value, first, operand)
  return { operand, kind = kind, value = value, first = first, last = operand.last }
end

---@return bs.ExpressionNode
function Parser:unary()
  local token = self.tokens[self.position]
  self.depth = self.depth + 1
  if self.depth > MAX_DEPTH then
    local complaint = ("the expression is nested deeper than the limit of %d"):format(MAX_DEPTH)
    self.source:refuse(token, complaint, nil, "limit")
  end
  local pointee = self:take_cast { "*", "(", "TYPE", "*", ")" }
  local cast = not pointee and self:take_cast { "(", "TYPE", ")" }
  local node
  if pointee then
    node = applied("call", pointee, token.first, applied("unary", "*", token.first, self:unary()))
  elseif cast then
    node = applied("call", cast, token.first, self:unary())
  elseif UNARY[self:symbol()] then
    self:take()
    node = applied("unary", token.value, token.first, self:unary())
  else
    node = self:primary()
  end
  if self:is_at_member() then
    local hint = "to read one at a known offset, write such as int32(*(arg0 + 8))"
    self.source:refuse(self:take(), "the members of a structure cannot be read by name", hint)
  end
  self.depth = self.depth - 1
  return node
end

---Refuses two comparisons that C and Lua accept, and that never mean what they seem to.
---@param node bs.ExpressionNode
function Parser:check_comparison(node)
  local left = node[1]
  if left.enclosed then
    return
  elseif left.kind == "binary" and PRECEDENCE[left.value] == PRECEDENCE[node.value] then
    self.source:refuse(node, "comparisons cannot be chained", "join two comparisons with &&")
  elseif left.kind == "unary" and left.value == "!" then
    self.source:refuse(
      left,
      "only the left side of the comparison is negated",
      "put the comparison in parentheses"
    )
  end
end

---@param loosest integer  the level of the loosest operator to take
---@return bs.ExpressionNode
function Parser:binary(loosest)
  local node = self:unary()
  while (PRECEDENCE[self:symbol()] or 0) >= loosest do
    local operator = self:take().value
    local right = self:binary(PRECEDENCE[operator] + 1)
    node = { node, right, kind = "binary", value = operator, first = node.first, last = right.last }
    if syntax.COMPARISONS[operator] then
      self:check_comparison(node)
    end
  end
  return node
end

---@param source bs.ExpressionSource
---@return bs.ExpressionNode
function syntax.parse(source)
  local tokens = lexer.tokens(source)
  if #tokens == 1 then
    source:refuse(tokens[1], "the expression is empty")
  end
  local parser = setmetatable({ source = source, tokens = tokens, position = 1, depth = 0 }, Parser)
  local tree = parser:binary(1)
  if tokens[parser.position].kind ~= "end" then
    local is_unit = tokens[parser.position].kind == "name" and tokens[parser.position - 1].kind == "number"
    parser:expected("an operator", is_unit and "a unit follows its number without a space, as in 50ms" or nil)
  end
  return tree
end

return syntax
