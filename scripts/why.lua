-- Say why threads are slow or hung: the largest causes, each followed to its root
local bs = require "bpfscript"

bs.script.raise_priority()

-- In seconds: how long to look at running processes, and at a holder that was found outside them.
local LOOK, HOLDER_LOOK = 3, 0.6
local MOST_HOLDER_SESSIONS, MOST_HOLDERS = 6, 64
-- Waits this long keep their times, which show what a holder did meanwhile. Less would take more scans.
local THRESHOLD = "40ms"

local flags = bs.script.parse(arg, {
  name = "why.lua",
  summary = "Say why threads are slow or hung: the largest causes, each followed to its root.",
  usage = "[OPTIONS] [[--] COMMAND...]",
  command = true,
  examples = {
    "bpfscript why.lua -p 1234                 # looks for 3 s, and names a deadlock if there is one",
    "bpfscript why.lua -- make -j8",
    "bpfscript why.lua --cgroup-of 1234 --duration 30s",
    "bpfscript why.lua --input bpfscript.pb.gz",
  },
}, function(parser)
  bs.record.target_flags(parser)
  bs.script.duration_flag(parser)
  parser:option("--input", "Read this recording of record.lua --off-cpu instead."):argname("FILE"):count "*"
  parser:option("--top", "Show the N largest causes (5)."):argname("N"):convert(bs.script.integer(1))
  parser:flag("--whole-stacks", "Show every frame of each stack.")
  bs.script.output_flags(parser)
end)

local options = bs.record.targets(flags)
local has_target = flags.command or options.pid or options.tid or options.cgroup or options.cpus
if flags.input[1] and (has_target or flags.duration) then
  bs.script.usage "--input cannot be combined with targets, a command or --duration"
elseif not (flags.input[1] or has_target) then
  bs.script.usage "name what to look at: -p PID, -G CGROUP, -a, a command, or --input FILE"
end

---@type bs.Session[]
local holder_sessions = {}
local watched = {}
---@type number?  when the latest of those sessions will have seen enough
local holders_due
local is_whole_machine = options.cpus == "all" and not (options.pid or options.tid or options.cgroup)

---@param profile bs.Profile
---@return bs.Diagnosis
local function diagnose(profile)
  local holders = bs.lists.map(holder_sessions, function(session)
    return session:read()
  end)
  return profile:why { count = flags.top, holders = holders }
end

---Starts to record the processes outside the targets that the waits lead to.
---@param profile bs.Profile
local function watch_holders(profile)
  if is_whole_machine or bs.interrupted() or #holder_sessions == MOST_HOLDER_SESSIONS then
    return
  end
  local wanted, pids = diagnose(profile).unrecorded, {}
  -- The other threads of a process can end a wait for that process.
  for _, process in ipairs(options.tid and profile:group "pid" or {}) do
    wanted[#wanted + 1] = tonumber(process.key)
  end
  for _, pid in ipairs(wanted) do
    if not watched[pid] and #pids < MOST_HOLDERS and bs.files.status("/proc/" .. pid) then
      pids[#pids + 1], watched[pid] = pid, true
    end
  end
  -- A holder may end at any moment. The diagnosis then says that it was not recorded.
  local session = pids[1] and bs.errors.try(bs.offcpu, { pid = pids, inherit = false, threshold = THRESHOLD })
  if session and bs.errors.try(session.start, session) then
    table.insert(holder_sessions, session)
    holders_due = bs.now() + HOLDER_LOOK
  elseif session then
    session:close()
  end
end

---@param session bs.Session
---@return bs.Profile
local function look(session)
  local length = flags.duration or not flags.command and LOOK or nil
  bs.with(bs.record.progress(session, length), function()
    for interval in session:every(HOLDER_LOOK, length) do
      watch_holders(interval)
    end
  end)
  local profile = session:read()
  -- The holders that were found last may lead to more.
  while holders_due and not bs.interrupted() do
    bs.sleep(math.max(holders_due - bs.now(), 0))
    holders_due = nil
    watch_holders(profile)
  end
  return profile
end

---@param profile bs.Profile
---@return boolean  it has waits, and none has a cause
local function lacks_causes(profile)
  local waits = profile:filter { state = { "runnable", "blocked" } }
  return waits.total > 0 and waits:filter({ cause = "" }).total == 0
end

---@param output bs.Output
local function report(output)
  options.threshold = THRESHOLD
  local profile = flags.input[1] and bs.load(flags.input) or bs.with(bs.offcpu(options), look)
  if profile.total > 0 and profile:filter({ state = { "running", "runnable", "blocked" } }).total == 0 then
    bs.errors.raise("bad_data", "the profile has no thread states", "make one with record.lua --off-cpu")
  elseif flags.input[1] and lacks_causes(profile) then
    bs.script.note "the recording has no causes; record.lua --off-cpu records them"
  end
  bs.script.notes(profile.notes)
  local diagnosis = diagnose(profile)
  if flags.json then
    output:print(diagnosis:json())
  else
    output:print(bs.record.summary(profile) .. "\n\n" .. diagnosis:text { whole_stacks = flags.whole_stacks })
  end
end

local output = bs.output(flags.output, { inputs = flags.input, owner_only = true })
options.child = flags.command
  and bs.spawn(flags.command, { stdout_to_stderr = flags.json and output.shares_stdout })
local ok, failure = pcall(bs.with, output, report)
local status = bs.script.end_command(options.child)
if not ok then
  error(failure, 0)
end
return status
