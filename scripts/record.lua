-- Record where threads run and wait, or where a BPF program runs, into a file
local bs = require "bpfscript"

bs.script.raise_priority()

local DEFAULT_FILE = "bpfscript.pb.gz"
local LISTED_CAUSES = 3
local READERS =
  { pprof = "bpfscript report.lua -i", folded = "bpfscript report.lua -i", perf = "perf report -i" }

local flags = bs.script.parse(arg, {
  name = "record.lua",
  summary = "Record where threads run and wait, or where a BPF program runs, into a file for report.lua.",
  usage = "[--off-cpu] [OPTIONS] [[--] COMMAND...]",
  command = true,
  examples = {
    "bpfscript record.lua --off-cpu -- make -j8",
    "bpfscript record.lua --off-cpu -p 1234 --wakers --duration 10s",
    "bpfscript record.lua --off-cpu -e dummy -a --state uninterruptible --min-wait 1ms",
    "bpfscript record.lua --off-cpu --cgroup-of 1234 --rotate 60s --keep 30 -o /var/log/shop.pb.gz",
    "bpfscript record.lua --off-cpu -a --last 30s        # kill -USR2 saves the last 30 s",
    "bpfscript record.lua --off-cpu -p 1234 --span uprobe:checkout --label arg0 --slower 50ms",
    "bpfscript record.lua --prog xdp_lb --duration 10s -o before.pb.gz",
  },
}, bs.record.flags)

local options = bs.record.options(flags)
local path = flags.output or DEFAULT_FILE
local reader = READERS[bs.format_of(path) or "pprof"]

local keep = { files = flags.keep, size = flags.keep_size, age = flags.keep_age }
local rotates = flags.rotating_flag ~= nil
local rotation = (rotates or flags.last) and bs.record.rotation(path, keep) or nil
local file = not rotates and bs.record.file(path) or nil
local session, progress, size_check, latest

---@param profile bs.Profile
local function list_causes(profile)
  local causes = profile:causes(LISTED_CAUSES)
  if causes[1] then
    io.stderr:write(causes:text(), "\n")
  end
end

---@param profile bs.Profile
---@param name string
local function announce(profile, name)
  latest = name
  if not flags.quiet then
    io.stderr:write(("Recorded %s (%s)\n"):format(bs.record.summary(profile), bs.text.printable(name)))
    if not rotates then
      list_causes(profile)
    end
  end
  bs.script.notes(profile.notes)
end

---@param profile bs.Profile
local function save_in_series(profile)
  local name, failure = bs.errors.try(assert(rotation).save, rotation, profile)
  if progress then
    progress:clear()
  end
  if failure then
    bs.script.note(failure.message .. "; the file is held in memory for another try")
  else
    announce(profile, name)
  end
end

local function save_now()
  if session and session.state == "running" then
    save_in_series(rotates and session:take() or session:read())
  end
end

local function record_series()
  assert(rotation):protect(session)
  size_check = flags.switch_size
    and bs.timer(1, function()
      if assert(rotation):size() >= flags.switch_size then
        save_now()
      end
    end)
  if not flags.rotate then
    return save_in_series(session:run(flags.duration))
  end
  for profile in session:every(flags.rotate, flags.duration) do
    save_in_series(profile)
  end
end

local function record()
  session = (flags.off_cpu and bs.offcpu or bs.oncpu)(options)
  bs.script.delay(flags.delay, options.child)
  if flags.delay and (bs.interrupted() or session:poll()) then
    return bs.script.note "nothing was recorded: the delay was not over yet"
  end
  progress = not flags.quiet and bs.record.progress(session, flags.duration) or nil
  if not file then
    return record_series()
  end
  file:protect(session)
  local profile = session:run(flags.duration)
  if progress then
    progress:close()
  end
  file:save(profile)
  announce(profile, path == "-" and "standard output" or path)
end

---@param name string
local function suggest_reading(name)
  local word = name:find "[^%w_./+-]" and "'" .. name:gsub("'", "'\\''") .. "'" or name
  local command = name == DEFAULT_FILE and "bpfscript report.lua" or ("%s %s"):format(reader, word)
  io.stderr:write("Next: ", bs.text.printable(command), "\n")
end

local function ignore_signal()
  if progress then
    progress:clear()
  end
  bs.script.note "SIGUSR2 is ignored, since it saves a file only with --last, --rotate or --switch-output"
end

-- The signal would otherwise end the recording. Only the bpfscript command can catch it.
local _, uncaught = bs.errors.try(bs.on_signal, "USR2", rotation and save_now or ignore_signal)
if uncaught and (flags.last or flags.switch_output) then
  error(uncaught, 0)
end
if flags.command then
  options.child = bs.spawn(flags.command, { stdout_to_stderr = file and file.shares_stdout })
end

-- Even after an error, the files that are held get written and the command is ended.
local ok, failure = pcall(record)
for _, resource in pairs { progress, size_check, session, file } do
  resource:close()
end
local is_complete = not rotation or rotation:close()
local status = bs.script.end_command(options.child)
if not ok then
  error(failure, 0)
elseif reader and latest and not flags.quiet and not (file and file.is_stream) then
  suggest_reading(latest)
end
return is_complete and status or 1
