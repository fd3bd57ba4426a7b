-- The flags of report.lua that filter a profile.

local bs = require "bpfscript"

local filter_flags = {}

local STATES = "running runnable blocked preempted queued sleeping uninterruptible"

local id = bs.script.integer(1)

---@param word string
---@return integer|string
local function id_or_name(word)
  return id(word) or word
end

---@class bs.FilterFlag
---@field key string  of bs.Filter, and the flag's long name
---@field short? string
---@field value string
---@field help string
---@field convert? fun(item: string): any, string?  of each item of a comma list
---@field keeps_word? boolean  the whole word is a value, since it may hold a comma

---@type bs.FilterFlag[]
local FLAGS = {
  {
    key = "comm",
    value = "NAME,...",
    help = "the threads with these names",
    convert = tostring,
    keeps_word = true,
  },
  { key = "pid", short = "-p", value = "PID,...", help = "these processes", convert = id },
  { key = "tid", short = "-t", value = "TID,...", help = "these threads", convert = id },
  {
    key = "cgroup",
    short = "-G",
    value = "NAME,...",
    help = "these cgroups and those below",
    convert = tostring,
  },
  {
    key = "state",
    value = "STATE,...",
    help = "these states: " .. STATES:gsub(" ", ", "),
    convert = bs.script.choice(STATES),
  },
  {
    key = "cause",
    value = "PATTERN",
    help = "the waits with this text or Lua pattern in their cause",
    keeps_word = true,
  },
  {
    key = "waker",
    value = "NAME,...",
    help = "the waits that these threads ended, by name, id or NAME/ID",
    convert = id_or_name,
    keeps_word = true,
  },
  { key = "span", value = "N,...", help = "the slow spans with these numbers", convert = id },
  {
    key = "frame",
    value = "PATTERN",
    help = "the stacks with this text or Lua pattern in a frame",
    keeps_word = true,
  },
  {
    key = "prog",
    value = "NAME,...",
    help = "the stacks in these BPF programs, by name or id",
    convert = id_or_name,
  },
}

---@param parser table
function filter_flags.define(parser)
  for _, flag in ipairs(FLAGS) do
    local names = (flag.short and flag.short .. " --" or "--") .. flag.key
    parser:option(names, ("Keep %s."):format(flag.help)):argname(flag.value):count "*"
  end
  parser
    :option(
      "--exclude",
      "Drop what the flag --KEY would keep, as in comm=gc; or, with 'idle', idle threads' waits."
    )
    :argname("KEY=VALUE")
    :count "*"
  parser
    :option("--from", "Keep only long waits that last past this time: 1.5s, 14:05:09 or with a date.")
    :argname "TIME"
  parser:option("--to", "Keep only long waits that begin by this time."):argname "TIME"
end

---@param words table<string, string[]>  by key
---@param prefix string  of a key, in complaints
---@return bs.Filter
local function conditions_of(words, prefix)
  local conditions = {}
  for _, flag in ipairs(FLAGS) do
    local own = words[flag.key] or {}
    local values = flag.convert and bs.script.items(own, prefix .. flag.key, flag.convert) or {}
    conditions[flag.key] = own[1] and bs.lists.extend(values, flag.keeps_word and own or {})
  end
  return conditions
end

---@param words string[]  of --exclude
---@return bs.Filter
local function exclusions(words)
  local by_key, names = {}, {}
  for index, flag in ipairs(FLAGS) do
    by_key[flag.key], names[index] = {}, flag.key
  end
  for _, word in ipairs(words) do
    local key, value = word:match "^(.-)=(.+)$"
    if by_key[key] then
      table.insert(by_key[key], value)
    elseif word ~= "idle" then
      bs.script.usage(
        "--exclude: '%s' is neither idle nor KEY=VALUE with one of %s",
        word,
        table.concat(names, ", ")
      )
    end
  end
  local conditions = conditions_of(by_key, "--exclude ")
  conditions.idle = bs.lists.set(words)["idle"]
  return conditions
end

---@param flags table  from a parser that has the filters
---@return bs.Filter  empty if none was given
function filter_flags.conditions(flags)
  local conditions = conditions_of(bs.check.type(flags, "table", "bs.report.conditions"), "--")
  conditions.exclude = flags.exclude and flags.exclude[1] and exclusions(flags.exclude)
  conditions.from, conditions.to = flags.from, flags.to
  return conditions
end

return filter_flags
