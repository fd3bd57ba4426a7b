-- Splits an expression into numbers, strings, names and symbols.

local lists = require "bpfscript.util.lists"
local numerals = require "bpfscript.events.expressions.numerals"

local lexer = {}

local MAX_BYTES = 4096
local MAX_TOKENS = 256
local MAX_STRING_BYTES = 255

local PAIRS = lists.set { "==", "!=", "~=", "<=", ">=", "<<", ">>", "&&", "||", "->" }
local LUA_SPELLINGS = { ["and"] = "&&", ["or"] = "||", ["not"] = "!", ["~="] = "!=" }
local ESCAPES = { n = "\n", r = "\r", t = "\t", ["\\"] = "\\", ['"'] = '"', ["'"] = "'" }
local TYPOGRAPHIC_QUOTES = lists.set { "‘", "’", "‚", "“", "”", "„", "«", "»" }
local HINTS = {
  ["="] = "to compare, write ==",
  ["["] = "to read memory, write *(address + bytes)",
  ["?"] = "a comparison is 0 or 1, so multiply by it",
  ["$"] = "the shell does not expand variables inside single quotes",
}

---@class bs.ExpressionToken: bs.ExpressionPlace
---@field kind "number"|"string"|"name"|"symbol"|"end"
---@field value any  of a number, a uint64_t

---@param source bs.ExpressionSource
---@param position integer  of a backslash
---@return string byte
---@return integer last
local function read_escape(source, position)
  local digits = source.text:match("^x(%x%x)", position + 1)
  if digits == "00" then
    source:refuse({ first = position, last = position + 3 }, "a string cannot hold a zero byte")
  elseif digits then
    return string.char(tonumber(digits, 16)), position + 3
  end
  local byte = ESCAPES[source.text:sub(position + 1, position + 1)]
  if not byte then
    local hint = [[the escapes are \n, \r, \t, \\, \", \' and \xHH]]
    source:refuse({ first = position, last = position + 1 }, "unknown escape", hint)
  end
  return byte, position + 1
end

---@param source bs.ExpressionSource
---@param first integer
---@return bs.ExpressionToken
local function read_string(source, first)
  local quote, bytes, position = source.text:sub(first, first), {}, first + 1
  while source.text:sub(position, position) ~= quote do
    local byte = source.text:sub(position, position)
    if byte == "" then
      source:refuse({ first = first, last = first }, "this quote is not closed")
    elseif byte == "\\" then
      byte, position = read_escape(source, position)
    end
    table.insert(bytes, byte)
    position = position + 1
  end
  local token = { kind = "string", value = table.concat(bytes), first = first, last = position }
  if #bytes > MAX_STRING_BYTES then
    source:refuse(
      token,
      ("a string is longer than the limit of %d bytes"):format(MAX_STRING_BYTES),
      nil,
      "limit"
    )
  end
  return token
end

---@param source bs.ExpressionSource
---@param first integer
---@return bs.ExpressionToken
local function read_number(source, first)
  local word = source.text:match("^[%d.]+µs", first) or source.text:match("^[%w_.]+", first)
  local value, complaint, hint = numerals.parse(word)
  local token = { kind = "number", value = value, first = first, last = first + #word - 1 }
  if not value then
    source:refuse(token, ("%s %s"):format(source:at(token), complaint), hint)
  end
  return token
end

---@param source bs.ExpressionSource
---@param first integer
---@return bs.ExpressionToken
local function read_token(source, first)
  local text = source.text
  if text:find("^['\"]", first) then
    return read_string(source, first)
  elseif text:find("^%d", first) then
    return read_number(source, first)
  end
  local name, pair = text:match("^[%a_][%w_]*", first), text:sub(first, first + 1)
  local word = name or (PAIRS[pair] and pair) or text:match("^.[\128-\191]*", first)
  local token =
    { kind = "symbol", value = LUA_SPELLINGS[word] or word, first = first, last = first + #word - 1 }
  if name and not LUA_SPELLINGS[name] then
    token.kind = "name"
  elseif TYPOGRAPHIC_QUOTES[word] then
    source:refuse(token, word .. " is a typographic quote", [[write a plain " or ' in its place]])
  elseif not (name or PAIRS[word] or word:find "^[-+*/%%&|^~!<>(),.]$") then
    source:refuse(token, ("unexpected '%s'"):format(source:at(token)), HINTS[word])
  end
  return token
end

---@param source bs.ExpressionSource
---@return bs.ExpressionToken[]  the last is of the kind "end"
function lexer.tokens(source)
  if #source.text > MAX_BYTES then
    local complaint = ("the expression is longer than the limit of %d bytes"):format(MAX_BYTES)
    source:refuse({ first = MAX_BYTES + 1, last = MAX_BYTES + 1 }, complaint, nil, "limit")
  end
  local tokens, position = {}, source.text:find "%S"
  while position do
    local token = read_token(source, position)
    if #tokens == MAX_TOKENS then
      local complaint = ("the expression has more than the limit of %d words and symbols"):format(MAX_TOKENS)
      source:refuse(token, complaint, nil, "limit")
    end
    table.insert(tokens, token)
    position = source.text:find("%S", token.last + 1)
  end
  table.insert(tokens, { kind = "end", first = #source.text + 1, last = #source.text + 1 })
  return tokens
end

return lexer
