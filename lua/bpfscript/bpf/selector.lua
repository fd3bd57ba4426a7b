-- Parses selectors, such as "type:xdp" or "lb_*", and finds the BPF programs that they mean. Those of maps
-- are parsed alike.

local attach_points = require "bpfscript.bpf.attach_points"
local check = require "bpfscript.util.check"
local core = require "bpfscript.core.programs"
local errors = require "bpfscript.util.errors"
local files = require "bpfscript.core.files"
local lists = require "bpfscript.util.lists"
local matches_glob = require("bpfscript.core.text").matches_glob

local selector = {}

---Conditions that must all hold. With none, it means every program.
---@class bs.SelectorTerm
---@field id? integer
---@field name? string  or a glob
---@field tag? string
---@field pinned? string
---@field type? string
---@field pid? integer
---@field dev? string
---@field cgroup? string

---@alias bs.Selector integer|string|bs.Program|bs.SelectorTerm|bs.Selector[]

---What a selector is for.
---@class bs.SelectorSubject
---@field noun string
---@field conditions table<string, string>  with the types of each
---@field spellings string  what can be typed
---@field type_names fun(): string[]
---@field is_value fun(given: table): any  whether it is a description, whose `id` selects it

---@type bs.SelectorSubject
local PROGRAMS = {
  noun = "program",
  conditions = {
    id = "integer",
    name = "string",
    tag = "string",
    pinned = "string",
    type = "string",
    pid = "integer",
    dev = "string",
    cgroup = "string",
  },
  spellings = "an id, a name, a pinned path, tag:HEX, type:TYPE, pid:N, dev:NAME, cgroup:PATH or all",
  type_names = core.type_names,
  is_value = function(given)
    return given.xlated_bytes
  end,
}
local LARGEST_NUMBER = { id = 2 ^ 32 - 1, pid = 2 ^ 31 - 1 }
local KERNEL_NAME_LENGTH = 15
local TAG_LENGTH = 16
local MAX_NESTING = 8

selector.KERNEL_NAME_LENGTH = KERNEL_NAME_LENGTH

---@param word string
---@param names string[]
---@return string?
local function near(word, names)
  return require("bpfscript.util.suggest").hint(word, names)
end

---@param word string
---@param subject bs.SelectorSubject
---@return bs.SelectorTerm
local function parse_word(word, subject)
  local key, value = word:match "^(%a+):(.*)$"
  if word == "all" then
    return {}
  elseif subject.conditions.tag and #word == TAG_LENGTH and word:find "^%d+$" then
    key, value = "tag", word
  elseif word:find "^%d+$" then
    key, value = "id", word
  elseif not key then
    key = word:find "/" and "pinned" or "name"
    value = word
  end
  if not subject.conditions[key] or value == "" then
    errors.raise(
      "bad_data",
      ("'%s' does not select a %s"):format(word, subject.noun),
      "give " .. subject.spellings
    )
  elseif LARGEST_NUMBER[key] and not value:find "^%d+$" then
    errors.raise("bad_data", ("in '%s', the %s must be a number"):format(word, key))
  end
  return { [key] = LARGEST_NUMBER[key] and tonumber(value) or value }
end

---@param term bs.SelectorTerm
---@param subject bs.SelectorSubject
---@return bs.SelectorTerm
local function validate(term, subject)
  for key, largest in pairs(LARGEST_NUMBER) do
    if term[key] and (term[key] < 0 or term[key] > largest) then
      errors.raise("not_found", ("no %s is as large or as small as %.0f"):format(key, term[key]))
    end
  end
  if term.tag and not term.tag:find "^%x+$" then
    errors.raise("bad_data", ("the tag '%s' is not hexadecimal"):format(term.tag))
  elseif term.type and not lists.set(subject.type_names())[term.type] then
    local names = subject.type_names()
    local hint = near(term.type, names) or "the types are " .. table.concat(names, ", ")
    errors.raise("bad_data", ("'%s' is not a type of %s"):format(term.type, subject.noun), hint)
  end
  return term
end

---@param given bs.Selector|bs.MapSelector|nil
---@param subject? bs.SelectorSubject  programs, unless given
---@param depth? integer
---@return bs.SelectorTerm[] terms  a program is selected if any holds
function selector.parse(given, subject, depth)
  subject = subject or PROGRAMS
  check.type(given, "integer|string|table|nil", "selector")
  local terms = {}
  if type(given) == "string" then
    for word in (given .. ","):gmatch "([^,]*)," do
      terms[#terms + 1] = validate(parse_word(word:match "^%s*(.*%S)" or "", subject), subject)
    end
  elseif type(given) == "number" then
    terms[1] = validate({ id = given }, subject)
  elseif
    given and subject.is_value(given --[[@as table]])
  then
    terms[1] =
      validate({ id = check.type(given.id, "integer", ("the %s's id"):format(subject.noun)) }, subject)
  elseif given and (given[1] ~= nil or getmetatable(given)) then
    if (depth or 0) > MAX_NESTING then
      errors.misuse "selector: lists are nested too deeply"
    end
    for _, item in
      ipairs(given --[[@as table]])
    do
      lists.extend(terms, selector.parse(item, subject, (depth or 0) + 1))
    end
  else
    terms[1] = validate(check.options(given, subject.conditions, "selector"), subject)
  end
  return terms
end

---@param term bs.SelectorTerm|bs.MapSelectorTerm
---@return string  as a user would type it
function selector.describe(term)
  local words = lists.map(lists.sorted_keys(term), function(key)
    local value = LARGEST_NUMBER[key] and ("%d"):format(term[key]) or term[key]
    return (key == "id" or key == "name" or key == "pinned") and value or key .. ":" .. value
  end)
  return words[1] and table.concat(words, " and ") or "all"
end

---@param found core.Attachment[]
---@return table<integer, boolean>  their programs, with the freplace programs inside those
local function programs_of(found)
  local ids = lists.set(lists.map(found, function(attachment)
    return attachment.program
  end))
  if next(ids) then
    for _, link in ipairs(require("bpfscript.bpf.attachments").replacing(ids)) do
      ids[link.program] = true
    end
  end
  return ids
end

---@param pid integer
---@return table<integer, boolean>
local function held_by(pid)
  if not require("bpfscript.system.inspectable").among({ pid })[1] then
    return {}
  end
  local ids, _, may_hold_more = require("bpfscript.bpf.holders").of_process(pid)
  for _, attachment in ipairs(may_hold_more and attach_points.on_files(core.describe(core.ids())) or {}) do
    if attachment.pid == pid then
      ids[attachment.program] = true
    end
  end
  return ids
end

---@generic T: { name: string }
---@param candidates T[]
---@param name string
---@return T[]
function selector.named(candidates, name)
  local found = lists.filter(candidates, function(candidate)
    return matches_glob(candidate.name, name)
  end)
  -- Other tools show names as the kernel truncates them, and people paste those.
  if not found[1] and #name == KERNEL_NAME_LENGTH then
    return selector.named(candidates, name .. "*")
  end
  return found
end

---@param term bs.SelectorTerm
---@param every_program fun(term: bs.SelectorTerm): bs.Program[]
---@return bs.Program[]
local function match(term, every_program)
  local pinned = term.pinned and errors.catch("not_found", core.pinned, term.pinned)
  if term.pinned and not pinned then
    return {}
  end
  local held = term.pid and held_by(term.pid)
  local attached = term.dev and programs_of(attach_points.of_device(term.dev))
  local in_cgroup = term.cgroup
    and programs_of(errors.catch("not_found", attach_points.of_cgroup, term.cgroup) or {})
  local possible = held or attached or in_cgroup
  local candidates
  if term.id or pinned then
    candidates = core.describe { term.id or pinned }
  elseif possible then
    candidates = core.describe(lists.sorted_keys(possible))
  else
    candidates = every_program(term)
  end
  local found = lists.filter(candidates, function(program)
    return (not pinned or program.id == pinned)
      and (not term.tag or program.tag:sub(1, #term.tag) == term.tag:lower())
      and (not term.type or program.type == term.type)
      and (not held or held[program.id])
      and (not attached or attached[program.id])
      and (not in_cgroup or in_cgroup[program.id])
  end)
  if not term.name then
    return found
  end
  local by_name = selector.named(found, term.name)
  if by_name[1] then
    return by_name
  end
  -- A tag is often pasted from a listing without its prefix.
  return lists.filter(found, function(program)
    return program.tag == term.name:lower()
  end)
end

---@param device string
---@return string?  what is missing, if that is known
local function missing_device(device)
  local namespace = device:match ".@([^@]+)$"
  if (files.read("/proc/net/dev", 2 ^ 26) or ""):gsub("\n", " "):find(" " .. device .. ":", 1, true) then
    return nil
  elseif not namespace then
    return "no interface is named " .. device
  elseif not require("bpfscript.system.networks").find(namespace) then
    return namespace .. " is neither a network namespace nor a process"
  end
end

---@param term bs.SelectorTerm
---@return bs.Error
function selector.no_match(term)
  local message = ("no BPF program matches '%s'"):format(selector.describe(term))
  local hint = "bpfscript list.lua shows those that are loaded"
  local no_device = term.dev and missing_device(term.dev)
  local no_cgroup = term.cgroup and select(2, errors.try(attach_points.of_cgroup, term.cgroup))
  if term.pid and not files.status("/proc/" .. term.pid) then
    message = ("%s: no process has the id %d"):format(message, term.pid)
  elseif term.pinned and not files.status(term.pinned) then
    message = message .. ": nothing is pinned there"
  elseif no_device then
    message = message .. ": " .. no_device
  elseif no_cgroup then
    message, hint = message .. ": " .. no_cgroup.message, no_cgroup.hint or hint
  elseif term.name and term.name:find "%.o$" then
    hint = "bpfscript bench.lua measures an object file"
  elseif term.name then
    local names = lists.map(core.describe(core.ids()), function(program)
      return program.name
    end)
    hint = near(term.name, names) or near(term.name:sub(1, KERNEL_NAME_LENGTH), names) or hint
  end
  return errors.new("not_found", message, hint)
end

---@param terms bs.SelectorTerm[]
---@param among? integer[]  the caller knows about all other programs, so they need not be looked at
---@return bs.Program[] programs  by id, and bare of attachments
---@return bs.SelectorTerm? unmatched  the first term that selects nothing
function selector.resolve(terms, among)
  local everything, some
  local function every_program(term)
    -- What a name of the kernel's length selects depends on the names of all programs.
    if among and not (term.name and #term.name == KERNEL_NAME_LENGTH) then
      some = some or core.describe(among)
      return some
    end
    everything = everything or core.describe(core.ids())
    return everything
  end

  local by_id, unmatched = {}, nil
  for _, term in ipairs(terms) do
    local found = match(term, every_program)
    if not found[1] and next(term) then
      unmatched = unmatched or term
    end
    for _, program in ipairs(found) do
      by_id[program.id] = program
    end
  end
  return lists.map(lists.sorted_keys(by_id), function(id)
    return by_id[id]
  end), unmatched
end

return selector
