-- Takes the text of a probe point apart.

local errors = require "bpfscript.util.errors"

local spelling = {}

local MAX_LENGTH = 8192

spelling.KINDS = { "uprobe", "usdt", "tracepoint", "syscall", "kernel" }

local FORMS = {
  uprobe = { text = "uprobe:PATH:FUNCTION", least = 1, most = 2 },
  usdt = { text = "usdt:PATH:PROVIDER:NAME", least = 1, most = 3 },
  tracepoint = { text = "tracepoint:GROUP:NAME", least = 2, most = 2 },
  syscall = { text = "syscall:NAME", least = 1, most = 1 },
  kernel = { text = "kernel:FUNCTION", least = 1, most = 2 },
}

-- bpftrace's other names for them.
local ALIASES = {
  u = "uprobe",
  U = "usdt",
  t = "tracepoint",
  k = "kernel",
  kprobe = "kernel",
  f = "kernel",
  kfunc = "kernel",
  fentry = "kernel",
}
local RETURN_PROBES = { uretprobe = "uprobe", kretprobe = "kernel", kretfunc = "kernel", fexit = "kernel" }

---@class bs.WrittenPoint
---@field text string
---@field kind string
---@field fields string[]  what follows the kind, without quotes

---@param text string
---@param problem string
---@param hint? string
---@return any never
local function refuse(text, problem, hint)
  errors.raise("bad_data", ("bad probe point '%s': %s"):format(text, problem), hint)
end

---@param name string
---@return boolean
function spelling.is_glob(name)
  return name:find "[*?[]" ~= nil
end

---The text with the inside of its quotes hidden, so that positions stay the same.
---@param text string
---@return string
local function masked(text)
  local hidden = text:gsub('"[^"]*"', function(quoted)
    return ("_"):rep(#quoted)
  end)
  if hidden:find '"' then
    refuse(text, "a quote is not closed")
  end
  return hidden
end

---@param rest string
---@param kind string
---@return string[]
local function split_fields(rest, kind)
  local mask, fields, from = masked(rest), {}, 1
  if kind == "uprobe" then
    -- The colons of a C++ name separate nothing.
    mask = mask:gsub("([^:])::", "%1__"):gsub("%[abi:", "_____")
  end
  for colon in (mask .. ":"):gmatch "():" do
    fields[#fields + 1] = rest:sub(from, colon - 1):gsub('"', "")
    from = colon + 1
  end
  if kind == "uprobe" and #fields == 3 and fields[2] == "cpp" then
    table.remove(fields, 2)
  end
  return fields
end

---@param text string
---@return bs.WrittenPoint
local function parse_point(text)
  local word, rest = text:match "^([^:]*):(.*)$"
  local kind = ALIASES[word] or word
  local form = FORMS[kind]
  if RETURN_PROBES[word] then
    local hint = ("use %s:%s, which has retval and duration"):format(RETURN_PROBES[word], rest)
    refuse(text, "a function's point covers its return too", hint)
  elseif not form then
    local hint = require("bpfscript.util.suggest").hint(word or text, spelling.KINDS)
    refuse(text, "it must start with uprobe:, usdt:, tracepoint:, syscall: or kernel:", hint)
  end
  local fields = split_fields(rest, kind)
  if kind == "tracepoint" and #fields == 1 and rest:find "%*$" then
    fields[2] = "*"
  end
  if #fields < form.least or #fields > form.most or fields[#fields] == "" then
    refuse(text, "expected " .. form.text)
  end
  return { text = text, kind = kind, fields = fields }
end

---@param text string
---@return bs.WrittenPoint[]  one point or the two of a span
function spelling.parse(text)
  if #text > MAX_LENGTH then
    refuse(text:sub(1, 40) .. "...", ("it is longer than %d bytes"):format(MAX_LENGTH))
  end
  local sides, from = {}, 1
  -- Paths and Go's names have two dots of their own, but no kind follows those.
  for dots, word in masked(text):gmatch "()%.%. *(%a+):" do
    if FORMS[word] or ALIASES[word] or RETURN_PROBES[word] then
      sides[#sides + 1] = parse_point(text:sub(from, dots - 1):match "^ *(.-) *$")
      from = dots + 2
    end
  end
  sides[#sides + 1] = parse_point(text:sub(from):match "^ *(.-) *$")
  if #sides > 2 then
    refuse(text, "a span has two points")
  end
  return sides
end

return spelling
