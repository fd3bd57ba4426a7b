-- Usage: bpfscript misuse.lua SEED BUILD_FOLDER [USE], in a scratch folder and namespaces of its own.
-- Runs ordinary uses of the module. Just before each function is called, public or private, it is also called
-- with one of those arguments spoiled. At the end all are called again, on handles that are closed by then.
-- A crash ends the process, and standard error then ends with the call that did it.

local bs = require "bpfscript"
local core_wait = require "bpfscript.core.wait"

local PASSES, SPOILED_CALLS, PATIENCE = 4, 12, 0.05
local build, now = arg[2], core_wait.now
math.randomseed(assert(tonumber(arg[1])))
-- Hooks do not fire in compiled loops.
jit.off()

local cycle = {}
cycle[1], cycle.self = cycle, cycle
local NUMBERS =
  { -1, 0, 0.5, 1, 2, 33, 4096, 2 ^ 31 - 1, 2 ^ 31, 2 ^ 32, 2 ^ 53, 1e300, 1 / 0, -1 / 0, 0 / 0 }
local STRINGS =
  { "", "x", "\0", "a\0b", "\255\254", "%s%n", "0x" .. ("f"):rep(17), "-1", ("long"):rep(20000) }
local others = { true, false, {}, { {} }, { 0 / 0, "x" }, cycle, print, io.stdout, newproxy(true) }

local calls, names, wrapped = {}, {}, {}
local handles, deadline, spoiling = {}, nil, nil

local function any(list)
  return list[math.random(#list)]
end

local function spoil(value, depth)
  local keys = {}
  for key in pairs(type(value) == "table" and not getmetatable(value) and value or {}) do
    keys[#keys + 1] = key
  end
  if keys[1] and depth < 4 and math.random(4) > 1 then
    table.sort(keys, function(a, b)
      return tostring(a) < tostring(b)
    end)
    local copy, key = require("bpfscript.util.lists").copy(value), any(keys)
    copy[key] = spoil(value[key], depth + 1)
    return copy
  end
  local same_type = type(value) == "number" and NUMBERS or type(value) == "string" and STRINGS or handles
  local list = math.random(2) == 1 and same_type or any { NUMBERS, STRINGS, others, handles, {} }
  return list[1] ~= nil and any(list) or nil
end

local function check_deadline()
  if deadline and now() > deadline then
    deadline = deadline + PATIENCE
    error "out of patience"
  end
end

local function attempt(name, action, arguments, position)
  local changed = { unpack(arguments, 1, arguments.count) }
  if position then
    changed[position] = spoil(changed[position], 0)
  end
  -- So many test runs are only slow, and the kernel makes them in one call.
  if name:find "run" and changed[position or 0] == 2 ^ 31 - 1 then
    return
  end
  io.stderr:write(name, " ", position or "-", " ", tostring(changed[position or 0]):sub(1, 30), "\n")
  -- The hook may also fire just before the call or just after it.
  pcall(function()
    deadline = now() + PATIENCE
    pcall(action, unpack(changed, 1, math.max(arguments.count, position or 0)))
    deadline = nil
  end)
  deadline = nil
end

local wrap_all

local function learn(name, ...)
  for _, value in pairs { ... } do
    local class = debug.getmetatable(value)
    if (type(value) == "userdata" or type(value) == "table") and class and type(class.__index) == "table" then
      handles[#handles % 200 + 1] = value
      wrap_all(class.__index, name .. ":")
    elseif type(value) == "table" and type(rawget(value, "hold") or rawget(value, "map")) == "userdata" then
      learn(name, value.hold or value.map)
    end
  end
  return ...
end

function wrap_all(functions, prefix)
  for _, key in ipairs(wrapped[functions] and {} or require("bpfscript.util.lists").sorted_keys(functions)) do
    local action, name = functions[key], prefix .. key
    if type(action) == "function" and not key:find "^__" and key ~= "suspend" then
      names[#names + 1], calls[name] = name, { action = action, pass = math.random(PASSES) - 1 }
      functions[key] = function(...)
        if not deadline then
          calls[name].arguments = { count = select("#", ...), ... }
        end
        if not deadline and spoiling and calls[name].pass == spoiling then
          calls[name].pass = nil
          -- A spoiled call that succeeds would close the handle that the real one needs.
          for _ = 1, key == "close" and 0 or SPOILED_CALLS do
            attempt(name, action, calls[name].arguments, math.random(math.max(1, select("#", ...))))
          end
        end
        return learn(name, action(...))
      end
    elseif type(action) == "table" and functions == bs then
      wrap_all(action, name .. ".")
    end
  end
  wrapped[functions] = true
end

local poll = core_wait.poll
function core_wait.poll(descriptors, seconds)
  check_deadline()
  return poll(descriptors, type(seconds) == "number" and seconds > PATIENCE and PATIENCE or seconds)
end
debug.sethook(check_deadline, "", 10000)

for _, name in ipairs(require("bpfscript.util.lists").sorted_keys(package.preload)) do
  if name:find "^bpfscript%.core%." then
    wrap_all(require(name), name .. ".")
  end
end
wrap_all(bs, "bs.")

local wait = require "bpfscript.system.wait"
local register, registered = wait.register, setmetatable({}, { __mode = "k" })
function wait.register(owner, ...)
  registered[owner] = true
  return register(owner, ...)
end

collectgarbage("setpause", 100)
collectgarbage("setstepmul", 400)
local uses = dofile((arg[0]:gsub("misuse%.lua$", "uses.lua")))
for _, name in ipairs(arg[3] and { arg[3] } or require("bpfscript.util.lists").sorted_keys(uses)) do
  spoiling = nil
  uses[name](build)
  -- A spoiled call that succeeds can derail the rest of a use, so each pass takes only some of the functions.
  for pass = 0, PASSES - 1 do
    spoiling = pass
    pcall(uses[name], build)
    -- Spoiled calls leave timers and servers running, and may close the private handles inside them.
    for owner in pairs(registered) do
      wait.unregister(owner)
    end
    collectgarbage()
  end
end
spoiling = nil

local informed = 0
for _, name in ipairs { unpack(names) } do
  local arguments = calls[name].arguments or { count = 3, any(handles), any(NUMBERS), any(STRINGS) }
  informed = informed + (calls[name].arguments and 1 or 0)
  for round = 0, calls[name].arguments and 2 or SPOILED_CALLS do
    attempt(
      name,
      calls[name].action,
      arguments,
      round > 0 and math.random(math.max(1, arguments.count)) or nil
    )
  end
  collectgarbage "step"
end
print("\n" .. bs.json.encode { functions = #names, informed = informed })
