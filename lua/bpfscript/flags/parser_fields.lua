-- Reads back what was added to an argparse parser. argparse has no public way to, so this is the one module
-- that knows its private fields. They are those of 0.7, which the build asks for and then embeds.

local parser_fields = {}

---@class bs.ParserArgument
---@field placeholder string  what the help calls its value
---@field help string

---@class bs.ParserOption: bs.ParserArgument
---@field aliases string[]
---@field placeholders string[]  its values, as the help gives them
---@field choices? string[]
---@field takes_value boolean
---@field repeats boolean

---@param parser table
---@return table<string, boolean>  for each spelling of an option, whether it takes a value
function parser_fields.valued(parser)
  local valued = {}
  for _, option in ipairs(parser._options) do
    for _, alias in ipairs(option._aliases) do
      valued[alias] = option._minargs > 0
    end
  end
  return valued
end

---@param parser table
---@return bs.ParserOption[]  those that the help shows
function parser_fields.options(parser)
  local options = {}
  for _, option in ipairs(parser._options) do
    if not option._hidden then
      options[#options + 1] = {
        aliases = option._public_aliases,
        placeholder = option:_get_argname(1),
        placeholders = option:_get_argument_list(),
        help = option:_get_description(),
        choices = option._choices,
        takes_value = option._minargs > 0,
        repeats = option._maxcount > 1,
      }
    end
  end
  return options
end

---@param parser table
---@return bs.ParserArgument[]
function parser_fields.arguments(parser)
  local arguments = {}
  for index, argument in ipairs(parser._arguments) do
    arguments[index] = { placeholder = argument:_get_argname(1), help = argument:_get_description() }
  end
  return arguments
end

---Has the help say "-o, --output FILE", where argparse would give each alias a line.
---@param parser table
function parser_fields.join_labels(parser)
  for _, option in ipairs(parser._options) do
    local words = { table.concat(option._public_aliases, ", "), unpack(option:_get_argument_list()) }
    option._get_label_lines = function()
      return { table.concat(words, " ") }
    end
  end
end

return parser_fields
