-- Splits a text file into lines, whatever its line endings and byte-order marks.

local errors = require "bpfscript.util.errors"

local text_lines = {}

local BYTE_ORDER_MARK = "\239\187\191"
local CARRIAGE_RETURN = 13
local LONGEST = 2 ^ 24

---@param content string
---@return fun(): integer?, string  the number of each line, and its text without the ending
function text_lines.of(content)
  local ending = content:find("\n", 1, true) and "\n" or "\r"
  local number, position = 0, 1
  return function()
    if position > #content then
      return nil, ""
    end
    local first, stop = position, content:find(ending, position, true) or #content + 1
    number, position = number + 1, stop + 1
    if stop - first > LONGEST then
      errors.raise("limit", ("has a line longer than the limit of 16 MiB: line %d"):format(number))
    end
    -- Files that were joined have byte-order marks in the middle too.
    if content:sub(first, first + 2) == BYTE_ORDER_MARK then
      first = first + #BYTE_ORDER_MARK
    end
    return number, content:sub(first, content:byte(stop - 1) == CARRIAGE_RETURN and stop - 2 or stop - 1)
  end
end

return text_lines
