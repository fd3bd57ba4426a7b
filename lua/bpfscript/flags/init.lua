-- bs.script: what a script needs to be a command, which is flags, help, notes and usage errors.

local check = require "bpfscript.util.check"
local duration = require "bpfscript.util.duration"
local errors = require "bpfscript.util.errors"
local host_services = require "bpfscript.system.host_services"
local library = require "bpfscript.core.library"
local lists = require "bpfscript.util.lists"
local parser_fields = require "bpfscript.flags.parser_fields"
local wait = require "bpfscript.system.wait"

local script = {}

---Whether -v was given. The command then prints libbpf's log too.
script.verbose = false

---Whether what runs has a --help to point to.
script.has_help = true

script.SELECTOR_HELP = "BPF programs, in a comma list: an id, a name or glob, a pinned path, tag:HEX, "
  .. "type:TYPE, pid:N, dev:NAME, cgroup:PATH or all."

---Ends the script with exit status 2.
---@param format string
---@return any never
function script.usage(format, ...)
  return errors.raise("usage", format:format(...), script.has_help and "see --help" or nil)
end

---Tells the user something on standard error, apart from the results.
---@param message string
function script.note(message)
  io.stdout:flush()
  io.stderr:write("note: ", require("bpfscript.util.text").printable(tostring(message)), "\n")
end

---@param messages string[]  such as a result's `notes`
function script.notes(messages)
  for _, message in ipairs(check.type(messages, "table", "bs.script.notes")) do
    script.note(message)
  end
end

---Waits out perf's -D. The command runs meanwhile, and its end ends the wait.
---@param length bs.Duration?
---@param command bs.Child?
function script.delay(length, command)
  if length == nil then
    return
  end
  local seconds = duration.seconds(length, "bs.script.delay")
  if command then
    check.type(command, "table", "bs.script.delay: child"):wait(seconds)
  else
    wait.block { deadline = wait.now() + seconds }
  end
end

---Closes a measured command, and tells the user if that cut it short.
---@param command bs.Child?
---@return integer status  for the script to return
function script.end_command(command)
  if not command then
    return 0
  end
  local status = check.type(command, "table", "bs.script.end_command"):close()
  script.notes { command.note }
  return status
end

---Helps the script to get the CPU on an overloaded machine. Does nothing outside the bpfscript command.
---@return boolean raised
function script.raise_priority()
  return host_services.raise_priority ~= nil and host_services.raise_priority()
end

---A flag's converter to seconds, where a bare number is seconds.
---@param word string
---@return number?, string?
function script.seconds(word)
  return duration.parse(word)
end

---A flag's converter to seconds, where a bare number is milliseconds.
---@param word string
---@return number?, string?
function script.milliseconds(word)
  return duration.parse(word, "ms")
end

---A flag's converter for a percentage, with or without its sign.
---@param word string
---@return number?, string?
function script.percentage(word)
  local value = tonumber(word:match "^(%d*%.?%d*)%%?$" or "")
  if value and value > 0 and value <= 100 then
    return value
  end
  return nil, ("'%s' is not a percentage above 0 and up to 100"):format(word)
end

---@param minimum integer
---@param maximum? integer
---@return fun(word: string): integer?, string?  a flag's converter
function script.integer(minimum, maximum)
  maximum = maximum or 2 ^ 31 - 1
  return function(word)
    local value = word:find "^%-?%d+$" and tonumber(word)
    if value and value >= minimum and value <= maximum then
      return value
    end
    return nil, ("'%s' is not a whole number from %d to %d"):format(word, minimum, maximum)
  end
end

---@param choices string  with spaces between them
---@return fun(word: string): string?, string?  a flag's converter
function script.choice(choices)
  return function(word)
    if not word:find " " and (" %s "):format(choices):find((" %s "):format(word), 1, true) then
      return word
    end
    return nil, ("'%s' is not one of %s"):format(word, (choices:gsub(" ", ", ")))
  end
end

---A flag's converter for a list such as "1,2,3", or one from pidof or pgrep.
---@param word string
---@return integer[]?, string?
function script.ids(word)
  local ids = {}
  for item in (word:gsub("(%d)%s+%f[%d]", "%1,") .. ","):gmatch "%s*(.-)%s*," do
    local id, complaint = script.integer(1)(item)
    if not id then
      return nil, complaint
    end
    ids[#ids + 1] = id
  end
  return ids
end

---The items of a flag that takes a comma list, and may be repeated.
---@param words string[]  the flag's values
---@param flag string  such as "--pid", for complaints
---@param convert? fun(item: string): any, string?  a flag's converter
---@return any[]?  nil if the flag was not given
function script.items(words, flag, convert)
  local items = {}
  for _, word in ipairs(check.type(words, "table", "bs.script.items")) do
    for item in (word .. ","):gmatch "%s*([^,]-)%s*," do
      if item == "" then
        script.usage("%s has an empty item in '%s'", flag, word)
      end
      local value, complaint = (convert or tostring)(item)
      if not value then
        script.usage("%s: %s", flag, complaint)
      end
      items[#items + 1] = value
    end
  end
  return items[1] and items
end

---Whether the option in `word` takes the next word as its value. Short ones may be bundled, as in -aI 100.
---@param word string
---@param valued table<string, boolean>
---@return boolean
local function takes_next(word, valued)
  if word:find "^%-%-" then
    return valued[word]
  end
  for position = 2, #word do
    if valued["-" .. word:sub(position, position)] then
      return position == #word
    end
  end
  return false
end

---As in perf, options end at "--" or at the first word that is not one.
---@param parser table
---@param words string[]
---@return string[] options
---@return string[]? command
local function split_command(parser, words)
  local valued, has_arguments = parser_fields.valued(parser), parser_fields.arguments(parser)[1]
  local options, index = {}, 1
  while words[index] and words[index] ~= "--" and (words[index]:find "^%-." or has_arguments) do
    local word = words[index]
    index = index + 1
    if words[index] and word:find "^%-." and takes_next(word, valued) then
      local value = words[index]
      index = index + 1
      if value:find "^%-%-" and valued[value:match "^[^=]*"] ~= nil then
        script.usage("option '%s' requires an argument", word)
      elseif value:find "^%-." then
        -- argparse would take this value for an option.
        options[#options + 1] = word .. (word:find "^%-%-" and "=" or "") .. value
      else
        lists.extend(options, { word, value })
      end
    else
      options[#options + 1] = word
    end
  end
  local command = {}
  for position = words[index] == "--" and index + 1 or index, #words do
    command[#command + 1] = words[position]
  end
  return options, command[1] and command
end

---@class bs.ScriptDescription
---@field name string
---@field summary string  opens the help
---@field usage? string  what follows the name in the usage line
---@field examples? string[]  whole command lines, each perhaps with a "# comment"
---@field command? boolean  words after the options are a command, given as `flags.command`

local DESCRIPTION =
  { name = "string", summary = "string", usage = "string", examples = "table", command = "boolean" }

---Reads a command line. `define` adds the flags to an argparse parser; -h and -v are there already.
---@param words string[]
---@param description bs.ScriptDescription
---@param define fun(parser: table)
---@return table flags
function script.parse(words, description, define)
  script.has_help = true
  check.options(description, DESCRIPTION, "bs.script.parse")
  local parser = require "bpfscript.bundled.argparse"(description.name)
  parser:add_help(false):help_max_width(100):help_description_margin(30)
  parser:usage(("Usage: bpfscript %s %s"):format(description.name, description.usage or "[OPTIONS]"))
  define(parser)
  parser:flag("-v --verbose", "Say more on standard error, libbpf's log included.")
  -- argparse would turn an error that an action raises into a string.
  local wants_help = false
  parser:flag("-h --help", "Show this help."):action(function()
    wants_help = true
  end)

  local command
  if description.command then
    words, command = split_command(parser, words)
  end
  local ok, flags = parser:pparse(words)
  if wants_help then
    parser_fields.join_labels(parser)
    local help = { description.summary, parser:get_help() }
    if description.examples then
      help[3] = "Examples:\n   " .. table.concat(description.examples, "\n   ")
    end
    errors.raise("help", table.concat(help, "\n\n"))
  elseif not ok then
    local unknown = flags:match "^unknown option '(.-)'"
    local refusal = (rawget(parser, "refusals") or {})[unknown]
    if refusal then
      local message = ("%s is a flag of %s that %s does not have"):format(
        unknown,
        refusal.tool,
        description.name
      )
      errors.raise("usage", message, refusal.advice or "see --help")
    elseif unknown and #unknown == 2 then
      -- argparse's suggestions are no use here: every single letter is one edit from every other.
      script.usage("%s", flags:match "[^\n]*")
    end
    script.usage("%s", (flags:gsub("\nDid", "; did")))
  end
  flags.command = command
  script.verbose = flags.verbose or false
  return flags
end

---Has a parser say that another tool's flags are not supported, rather than that they are unknown.
---@param parser table
---@param names string|table<string, string>  such as "-M --metrics"; or what to do instead, by such names
---@param tool string
function script.refuse(parser, names, tool)
  check.type(names, "string|table", "bs.script.refuse")
  local refusals = {}
  for words, advice in pairs(type(names) == "table" and names or { [names] = false }) do
    for name in tostring(words):gmatch "%S+" do
      refusals[name] = { tool = tool, advice = advice }
    end
  end
  rawset(parser, "refusals", refusals)
end

---Adds -j and -o to a parser.
---@param parser table
---@param more? { json: string?, output: string? }  sentences that follow the usual help
function script.output_flags(parser, more)
  more = check.options(more, { json = "string", output = "string" }, "bs.script.output_flags")
  parser:flag("-j --json", table.concat({ "Print one JSON object a line.", more.json }, " "))
  parser:option("-o --output", table.concat({ "Write to this file.", more.output }, " ")):argname "FILE"
end

---Adds --duration to a parser.
---@param parser table
function script.duration_flag(parser)
  parser
    :option("--duration", "Stop after this long, such as 5s or 2m.")
    :argname("TIME")
    :convert(script.seconds)
end

---A second --where has to hold too.
---@param result table
---@param _ string
---@param condition string
local function add_condition(result, _, condition)
  result.where = result.where and ("(%s) && (%s)"):format(result.where, condition) or condition
end

---Adds --where to a parser.
---@param parser table
---@param help string
function script.where_flag(parser, help)
  check.type(help, "string", "bs.script.where_flag: help")
  parser:option("--where", help):argname("EXPR"):action(add_condition)
end

---@param word string
---@return string?, string?
local function cpu_list(word)
  local list, complaint = require("bpfscript.system.cpus").parse(word)
  return list and word, complaint
end

---Adds perf's -p, -t, -a, -C and -G to a parser.
---@param parser table
function script.target_flags(parser)
  parser:option("-p --pid", "Measure these processes."):argname("PID,..."):convert(script.ids):count "*"
  parser:option("-t --tid", "Measure these threads."):argname("TID,..."):convert(script.ids):count "*"
  parser:flag("-a --all-cpus", "Measure the whole machine.")
  parser:option("-C --cpu", "Measure on these CPUs, such as 0-3,5."):argname("LIST"):convert(cpu_list)
  parser:option("-G --cgroup", "Measure these cgroups and those below."):argname("NAME,..."):count "*"
end

---@param groups integer[][]
---@return integer[]?
local function flatten(groups)
  local all = {}
  for _, group in ipairs(groups) do
    lists.extend(all, group)
  end
  return all[1] and all
end

---@param flags table  from a parser that has the target flags
---@return table options  a session's `pid`, `tid`, `cpus` and `cgroup`; the caller adds `child`
function script.targets(flags)
  local names = {}
  for name in table.concat(flags.cgroup, ","):gmatch "[^,]+" do
    names[#names + 1] = name
  end
  local options = { pid = flatten(flags.pid), tid = flatten(flags.tid), cgroup = names[1] and names }
  if flags.cpu or flags.all_cpus then
    options.cpus = flags.cpu or "all"
  end
  if flags.cgroup[1] and not options.cgroup then
    script.usage "-G needs a cgroup's name"
  elseif options.cgroup and (options.pid or options.tid) then
    script.usage "-G cannot be combined with -p or -t"
  end
  return options
end

---@return string[] names  of the shipped scripts, such as "stat.lua"
function script.shipped()
  return lists.map(library.embedded_names(), function(name)
    return name:match "^scripts/(.*)"
  end)
end

---@param name string  "stat" or "stat.lua"
---@return string? source  of that shipped script
function script.source(name)
  return library.embedded_file(
    ("scripts/%s.lua"):format(check.type(name, "string", "name"):gsub("%.lua$", ""))
  )
end

return script
