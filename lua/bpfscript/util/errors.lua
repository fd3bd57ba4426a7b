-- Raises and catches errors: a table when the system refuses something, a string when the caller is wrong.

local library = require "bpfscript.core.library"

local errors = {}

---@alias bs.ErrorKind
---| "permission"
---| "unsupported"
---| "not_found"
---| "ambiguous"
---| "limit"
---| "bad_data"
---| "interrupted"
---| "system"
---| "usage"  # a script's command line is wrong
---| "help"   # a script was asked for its help, which is the message

---@class bs.Error
---@field kind bs.ErrorKind
---@field message string
---@field errno? integer
---@field hint? string
---@field excerpt? string  of a bad expression, its text and a line that marks the place
---@field detail? string  the verifier's log
---@field log? string  of a rejected object, the last lines of that
---@field path? string  of that object
---@field program? string  the name of the program that was rejected
---@field status? integer  the exit status, where the usual one is not right

errors.KINDS = {
  "permission",
  "unsupported",
  "not_found",
  "ambiguous",
  "limit",
  "bad_data",
  "usage",
  "help",
  "interrupted",
  "system",
}

local Error = library.error_metatable

---@param failure bs.Error
function Error.__tostring(failure)
  local line = failure.hint and ("%s (%s)"):format(failure.message, failure.hint) or failure.message
  return failure.excerpt and line .. "\n" .. failure.excerpt or line
end

function Error.__concat(left, right)
  return tostring(left) .. tostring(right)
end

---@param kind bs.ErrorKind
---@param message string
---@param hint? string
---@return bs.Error
function errors.new(kind, message, hint)
  return setmetatable({ kind = kind, message = message, hint = hint }, Error)
end

---@param kind bs.ErrorKind
---@param message string
---@param hint? string
---@return any never
function errors.raise(kind, message, hint)
  error(errors.new(kind, message, hint))
end

---@param value any
---@param kind? bs.ErrorKind
---@return boolean
function errors.is(value, kind)
  return getmetatable(value) == Error and (kind == nil or value.kind == kind)
end

---Like pcall, but only for what the system refuses: bugs go on up.
---@param action function
---@return any result  the first result, or nil
---@return bs.Error? failure
function errors.try(action, ...)
  local ok, result = pcall(action, ...)
  if ok then
    return result
  elseif errors.is(result) then
    return nil, result
  end
  error(result, 0)
end

---Like `try`, but errors of other kinds go on up too.
---@param kind bs.ErrorKind
---@param action function
---@return any result  the first result, or nil
---@return bs.Error? failure
function errors.catch(kind, action, ...)
  local result, failure = errors.try(action, ...)
  if failure and failure.kind ~= kind then
    error(failure)
  end
  return result, failure
end

---For a value whose fitness depends on a file or on the kernel, so that one that does not fit is no bug.
---@param action function
---@return any result  the first result
function errors.misuse_as_bad_data(action, ...)
  local ok, result = pcall(action, ...)
  if ok then
    return result
  end
  error(errors.is(result) and result or errors.new("bad_data", (tostring(result):gsub("^.-:%d+: ", ""))))
end

---For a set-up that has opened something, and may yet fail.
---@param resource { close: fun(self: any) }
---@param action function
---@return any result  the first result
function errors.closing_on_failure(resource, action, ...)
  local ok, result = pcall(action, ...)
  if not ok then
    resource:close()
    error(result, 0)
  end
  return result
end

---Calls `action`, and then `clean_up` however that ended.
---@param action fun(): any
---@param clean_up fun()
---@return any result  the first result
function errors.finally(action, clean_up)
  local ok, result = pcall(action)
  clean_up()
  if not ok then
    error(result, 0)
  end
  return result
end

---Raises a string at the line that called into the library, however deep the check lies.
---@param format string
---@return any never
function errors.misuse(format, ...)
  local level = 2
  local frame = debug.getinfo(level, "S")
  while frame and (frame.what == "C" or frame.source:find "^@bpfscript/") do
    level = level + 1
    frame = debug.getinfo(level, "S")
  end
  error(format:format(...), level)
end

return errors
