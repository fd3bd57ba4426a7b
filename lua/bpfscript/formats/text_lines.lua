-- Splits a text file into lines, whatever its line endings and byte-order marks.

local errors = require "bpfscript.util.errors"

local text_lines = {}

local BYTE_ORDER_MARK = "\239\187\191"
local CARRIAGE_RETURN = 13
local LONGEST = 2 ^ 24

---@param input core.Input
---@return fun(): integer?, string  the number of each line, and its text without the ending
function text_lines.of(input)
  local content, position, number, ending = "", 1, 0, "\n"

  ---Reads on until `content` holds the whole of the next line, or too much of it.
  ---@return integer stop  of that line
  local function read_more()
    local stop
    repeat
      content, position = content:sub(position), 1
      local more = input:read(#content + 1)
      content = content .. more
      stop = content:find(ending, 1, true)
    until stop or more == "" or #content > LONGEST
    if not stop and number == 0 then
      ending = "\r"
      stop = content:find(ending, 1, true)
    end
    return stop or #content + 1
  end

  return function()
    local stop = content:find(ending, position, true) or read_more()
    local first = position
    if first > #content then
      return nil, ""
    end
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
