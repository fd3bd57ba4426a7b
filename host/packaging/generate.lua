-- Prints the man page or a shell's completion, from the flags that the shipped scripts define.
--   bpfscript host/packaging/generate.lua man DOCUMENTS | bash | zsh
local bs = require "bpfscript"
local parser_fields = require "bpfscript.flags.parser_fields"

-- What completes a value, by the name that a script's help gives it.
local KINDS = {
  SELECTOR = "programs",
  EVENT = "events",
  PID = "pids",
  FILE = "files",
  PATH = "files",
  OBJECT = "files",
  BEFORE = "files",
  AFTER = "files",
  FOLDER = "folders",
}

-- Runs a script as far as its call of bs.script.parse.
local function describe(name)
  local source = assert(bs.script.source(name))
  local parse, found = bs.script.parse, nil
  local function ask_for_help(_, description, define)
    return parse({ "--help" }, description, function(parser)
      found = { name = name, about = description, parser = parser }
      define(parser)
    end)
  end
  bs.script.parse = ask_for_help
  local scope = setmetatable({ arg = { "--help" } }, { __index = _G })
  local _, failure = pcall(assert(load(source, name, "t", scope)), "--help")
  bs.script.parse = parse
  assert(
    found and failure.kind == "help",
    ("%s does not describe itself: %s"):format(name, tostring(failure))
  )
  found.title = source:match "^%-%- ([^\n]*)"
  found.options, found.arguments = parser_fields.options(found.parser), parser_fields.arguments(found.parser)
  return found
end

local function kind_of(element)
  return KINDS[element.placeholder:upper():match "%u+" or ""]
end

local function operand_kind(script)
  local argument = script.arguments[1]
  return argument and kind_of(argument) or not argument and script.about.command and "command" or "nothing"
end

local function quoted(word)
  return "'" .. word:gsub("'", [['\'']]) .. "'"
end

local function roff(words)
  local escaped = words:gsub("\\", "\\e"):gsub("%-", "\\-"):gsub("'", "\\(aq"):gsub("%^", "\\(ha")
  return (escaped:gsub("\n%.", "\n\\&."):gsub("^%.", "\\&."))
end

local writers = {}

function writers.man(script, add)
  add(".SS %s\n.B bpfscript %s\n%s\n.PP", script.name, script.name, roff(script.about.usage or "[OPTIONS]"))
  add("%s", roff(script.about.summary))
  for _, argument in ipairs(script.arguments) do
    add(".TP\n.I %s\n%s", roff(argument.placeholder:gsub("[<>]", ""):upper()), roff(argument.help))
  end
  for _, option in ipairs(script.options) do
    local values = roff(table.concat(option.placeholders, " "))
    local aliases = roff(table.concat(option.aliases, ", "))
    add(".TP\n\\fB%s\\fR%s", aliases, values ~= "" and " \\fI" .. values .. "\\fR" or "")
    add("%s", roff(option.help))
  end
  if script.about.examples then
    add(".PP\n.EX\n%s\n.EE\n.nh", roff(table.concat(script.about.examples, "\n")))
  end
end

function writers.bash(script, add)
  local flags, values = {}, {}
  for _, option in ipairs(script.options) do
    for _, alias in ipairs(option.aliases) do
      local kind = option.choices and "words " .. table.concat(option.choices, " ") or kind_of(option)
      flags[#flags + 1] = alias
      values[#values + 1] = option.takes_value and ("[%s]=%s"):format(alias, quoted(kind or "nothing")) or nil
    end
  end
  add("    %s)\n      flags=(%s)", script.name:gsub("%.lua$", ""), table.concat(flags, " "))
  add("      values=(%s)\n      operands=%s\n      ;;", table.concat(values, " "), operand_kind(script))
end

local ZSH_ACTIONS = {
  programs = "_bpfscript_values programs",
  events = "_bpfscript_values events",
  pids = "_pids",
  files = "_files",
  folders = "_files -/",
}

function writers.zsh(script, add)
  local kind = operand_kind(script)
  add(
    "    %s)\n      _arguments -s -S%s \\",
    script.name:gsub("%.lua$", ""),
    kind == "command" and " -A '-*'" or ""
  )
  for _, option in ipairs(script.options) do
    local help = option.help:gsub("\n", " "):gsub("[][\\]", "\\%0")
    local action = option.choices and "(" .. table.concat(option.choices, " ") .. ")"
      or ZSH_ACTIONS[kind_of(option)]
    local value = option.takes_value and (":%s:%s"):format(option.placeholder:gsub(":", "\\:"), action or " ")
    for _, alias in ipairs(option.aliases) do
      local joined = value and (alias:find "^%-%-" and "=" or "+") or ""
      local repeats = option.repeats and "*" or ""
      add("        %s \\", quoted(("%s%s%s[%s]%s"):format(repeats, alias, joined, help, value or "")))
    end
  end
  local operands = kind == "command" and "*::command:_normal"
    or ZSH_ACTIONS[kind] and "*:argument:" .. ZSH_ACTIONS[kind]
  add("        %s\n      ;;", operands and quoted(operands) or "")
end

local TEMPLATES = { man = "bpfscript.1.in", bash = "completion.bash", zsh = "completion.zsh" }
local format = TEMPLATES[arg[1]] and arg[1] or bs.script.usage "expected man, bash or zsh"

local lines, names = {}, {}
for _, name in ipairs(bs.script.shipped()) do
  local script = describe(name)
  names[#names + 1] = quoted(format == "zsh" and name .. ":" .. script.title or name)
  writers[format](script, function(line, ...)
    lines[#lines + 1] = line:format(...)
  end)
end

local file = assert(io.open(arg[0]:gsub("[^/]*$", "", 1) .. TEMPLATES[format]))
local fillings =
  { NAMES = table.concat(names, " "), VERSION = bs.version, DOCUMENTS = roff(arg[2] or "docs") }
local page = file:read("*a"):gsub("@(%u+)@", fillings):gsub("[^\n]*@SCRIPTS@", function()
  return table.concat(lines, "\n")
end)
file:close()
io.write(page)
