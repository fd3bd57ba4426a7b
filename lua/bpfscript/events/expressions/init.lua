-- Compiles the expressions of `by`, `value`, `where` and `fields`. docs/expressions.md describes the language.

local compiler = require "bpfscript.events.expressions.compiler"
local lists = require "bpfscript.util.lists"
local source = require "bpfscript.events.expressions.source"

local expressions = {}

---@class bs.WantedExpressions
---@field where? string
---@field outputs? { what: string, text: string, numeric?: boolean }[]  `what` names the option in errors

---@class bs.ExpressionScope
---@field points bs.ResolvedPoint[]
---@field cgroup_id fun(name: string): integer

---@class bs.Steps
---@field steps bs.Step[]  those of `where` come first
---@field where? integer  the index of its step
---@field outputs integer[]
---@field arguments { name: string, at_end: boolean }[]
---@field uses_end boolean
---@field notes string[]  for the user, on names that could have meant something else

---@param wanted bs.WantedExpressions
---@param scope bs.ExpressionScope
---@return bs.Steps
function expressions.compile(wanted, scope)
  local state = compiler.new(scope)
  local compiled = { steps = state.steps, arguments = state.arguments, outputs = {}, uses_end = false }
  compiled.where = wanted.where and state:add(source.new("where", wanted.where), true)
  for index, output in ipairs(wanted.outputs or {}) do
    compiled.outputs[index] = state:add(source.new(output.what, output.text), output.numeric)
  end
  for _, step in ipairs(state.steps) do
    compiled.uses_end = compiled.uses_end or step.at_end
  end
  compiled.notes = lists.unique(state.notes)
  return compiled
end

---@param text string
---@return string
local function trim(text)
  local start = text:match "^.*%S"
  return start and start:match "%S.*" or ""
end

---Splits at the commas that are outside quotes and parentheses. What is malformed is left for `compile` to refuse.
---@param text string
---@return string[]
function expressions.split(text)
  local items, start, depth = {}, 1, 0
  local quote, escaped
  for position, mark in text:gmatch "()([,()'\"\\])" do
    if quote then
      if position ~= escaped and mark == "\\" then
        escaped = position + 1
      elseif position ~= escaped and mark == quote then
        quote = nil
      end
    elseif mark == '"' or mark == "'" then
      quote = mark
    elseif mark == "(" or mark == ")" then
      depth = depth + (mark == "(" and 1 or -1)
    elseif mark == "," and depth == 0 then
      table.insert(items, trim(text:sub(start, position - 1)))
      start = position + 1
    end
  end
  table.insert(items, trim(text:sub(start)))
  return items
end

return expressions
