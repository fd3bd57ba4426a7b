-- Parses perf's notation for lists of events. What the names mean is decided elsewhere.

local errors = require "bpfscript.util.errors"

local grammar = {}

local MAX_BYTES = 2 ^ 20

---@class bs.EventTerm
---@field key string
---@field value? string

---@class bs.EventSyntax
---@field text string  as typed
---@field head string  what comes before the terms; without terms, the modifiers are still in it
---@field terms? bs.EventTerm[]  between slashes
---@field letters string  the modifiers after the terms

---@class bs.EventGroupSyntax
---@field members bs.EventSyntax[]
---@field braced boolean
---@field letters string

---@param text string
---@param complaint string
local function refuse(text, complaint)
  errors.raise(
    "bad_data",
    ("event '%s': %s"):format(#text > 200 and text:sub(1, 200) .. "..." or text, complaint)
  )
end

---@param text string
---@return string
local function trim(text)
  local start = text:match "^.*%S"
  return start and start:match "%S.*" or ""
end

---Splits at the commas that are outside quotes, slashes and braces.
---@param text string
---@return string[]
local function split(text)
  local items, start, depth = {}, 1, 0
  local quoted, in_terms = false, false
  for position, mark in text:gmatch "()([,/{}'])" do
    if mark == "'" or quoted then
      quoted = quoted ~= (mark == "'")
    elseif mark == "/" or in_terms then
      in_terms = in_terms ~= (mark == "/")
    elseif mark ~= "," then
      depth = depth + (mark == "{" and 1 or -1)
    elseif depth == 0 then
      items[#items + 1] = trim(text:sub(start, position - 1))
      start = position + 1
    end
  end
  if quoted then
    refuse(text, "a quote is not matched")
  elseif in_terms then
    refuse(text, "a slash is not matched")
  elseif depth ~= 0 then
    refuse(text, "a brace is not matched")
  end
  items[#items + 1] = trim(text:sub(start))
  return items
end

---@param text string  such as "event=0x3c,edge"
---@return bs.EventTerm[]
function grammar.terms(text)
  if not text:find "%S" then
    return {}
  end
  local terms = {}
  for index, item in ipairs(split(text)) do
    local key, value = item:match "^([^=]*)=(.*)$"
    if value then
      value = trim(value):gsub("^'(.*)'$", "%1")
    end
    terms[index] = { key = trim(key or item), value = value }
  end
  return terms
end

---@param text string
---@param list string  that holds it
---@return bs.EventSyntax
local function member(text, list)
  local head, terms, letters = text:match "^([^/]*)/(.*)/:?([^/]*)$"
  if text == "" or head == "" then
    refuse(list, "a name is missing")
  elseif (head or text):find "[{}]" then
    refuse(list, "a group is written {a,b} or {a,b}:u, and cannot hold another")
  end
  return { text = text, head = head or text, terms = terms and grammar.terms(terms), letters = letters or "" }
end

---@param text string
---@return bs.EventGroupSyntax[]  an event outside braces is a group of its own
function grammar.parse(text)
  if #text > MAX_BYTES then
    errors.raise("limit", "a list of events is longer than the limit of 1 MiB")
  end
  local groups = {}
  for _, item in ipairs(split(text)) do
    local inside, letters = item:match "^[%w_]*{(.*)}:?(%a*)$"
    local parts = inside and split(inside) or { item }
    local members = {}
    for index, part in ipairs(parts) do
      members[index] = member(part, text)
    end
    groups[#groups + 1] = { members = members, braced = inside ~= nil, letters = letters or "" }
  end
  return groups
end

return grammar
