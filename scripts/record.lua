-- Record where threads run and wait, or where a BPF program runs, into a file
local bs = require "bpfscript"

bs.script.raise_priority()

local DEFAULT_FILE = "bpfscript.pb.gz"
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
    "bpfscript record.lua --prog xdp_lb --duration 10s -o before.pb.gz",
  },
}, bs.record.flags)

local options = bs.record.options(flags)
local path = flags.output or DEFAULT_FILE
local reader = READERS[bs.format_of(path) or "pprof"]

local function say(format, ...)
  if not flags.quiet then
    io.stderr:write(bs.text.printable(format:format(...)), "\n")
  end
end

---@param profile bs.Profile
---@param name string
local function announce(profile, name)
  say("Recorded %s (%s)", bs.record.summary(profile), name)
  bs.script.notes(profile.notes)
end

-- Opens the session, and gives the command's exit status once `action` has used it.
---@param action fun(session: bs.Session, progress?: bs.Progress)
---@param on_stdout? boolean  the recording goes where the command would write
---@return integer
local function record(action, on_stdout)
  if flags.command then
    options.child = bs.spawn(flags.command, { stdout_to_stderr = on_stdout })
  end
  local open = flags.off_cpu and bs.offcpu or bs.oncpu
  bs.with(open(options), function(session)
    if flags.quiet then
      action(session)
    else
      bs.with(bs.record.progress(session, flags.duration), function(progress)
        action(session, progress)
      end)
    end
  end)
  return bs.script.end_command(options.child)
end

local function record_once()
  return bs.with(bs.output(path, { keep_old = true, owner_only = true }), function(file)
    if file.is_terminal then
      bs.script.usage "a recording is not for a terminal: name a file with -o"
    end
    local profile
    local status = record(function(session)
      profile = session:run(flags.duration)
    end, file.shares_stdout)
    profile:save(file)
    announce(profile, path == "-" and "standard output" or path)
    return status
  end)
end

local function record_periods()
  local rotation = bs.record.rotation(path, flags.keep)
  return record(function(session, progress)
    for profile in session:every(flags.rotate, flags.duration) do
      path = rotation:save(profile)
      if progress then
        progress:clear()
      end
      announce(profile, path)
    end
  end)
end

---@param word string
---@return string
local function shell_quoted(word)
  if word:find "[^%w_./+-]" then
    return "'" .. word:gsub("'", "'\\''") .. "'"
  end
  return word
end

local status = flags.rotate and record_periods() or record_once()
local is_stream = path == "-" or path:find "^/dev/[^/]*$" or path:find "^/dev/fd/"
if path == DEFAULT_FILE then
  say "Next: bpfscript report.lua"
elseif reader and not is_stream then
  say("Next: %s %s", reader, shell_quoted(path))
end
return status
