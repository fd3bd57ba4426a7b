-- The flags of perf record 6.1 to 6.12 that record.lua lacks, and what to do instead.

local NOT_NEEDED =
  "leave it out: a recording holds its symbols, and record.lua sizes and reads its own buffers"
local NO_FIELDS = "a recording adds up stacks; for each hit of a point with its values, use trace.lua"
local NO_HARDWARE =
  "record.lua reads no branch, memory or trace hardware; report.lua reads perf script's text"

return {
  ["--all-user --user-callchains"] = "put :u on the event, as in -e cpu-clock:u",
  ["--all-kernel --kernel-callchains"] = "put :k on the event, as in -e cpu-clock:k",
  ["--pfm-events"] = "use -e, which takes libpfm4's names",
  ["--group"] = "a recording has one event; to count several together, use stat.lua -e '{a,b}'",
  ["-s --stat -n --no-samples"] = "to count events, use stat.lua, with --per-thread for each thread",
  ["-u --uid"] = "use -G user.slice/user-UID.slice, or -p with what pgrep -u gives",
  ["-r --realtime"] = "record.lua raises its own priority; for another policy, start it under chrt",
  ["--affinity"] = "start record.lua under taskset",
  ["-m --mmap-pages"] = "use --memory",
  ["--max-size"] = "use --switch-output=SIZE with --keep 1",
  ["--overwrite --tail-synthesize"] = "use --last TIME, which SIGUSR2 saves",
  ["--timestamp-filename"] = "use --switch-output, whose files have the time in their names",
  ["--switch-output-event"] = "save from a script, as examples/record_on_spike.lua does",
  ["--control"] = "use -D, or a script that calls session:start() and session:stop()",
  ["--switch-events"] = "use --off-cpu, with --timeline to keep every switch",
  ["--filter --setup-filter --exclude-perf"] = "use trace.lua --at POINT --where EXPR --stack",
  ["--per-thread"] = "leave it out, and use report.lua --by tid",
  ["--namespaces"] = "leave it out, and use report.lua --by cgroup",
  ["--vmlinux --kcore"] = "leave it out: kernel frames are named from /proc/kallsyms",
  ["--debuginfod"] = "set DEBUGINFOD_URLS",
  ["--strict-freq"] = "leave it out: a note says if the frequency was lowered",
  ["--dry-run"] = "run doctor.lua to see what works here",
  ["--clang-opt --clang-path"] = "compile the object yourself, and attach it from a script with bs.object",
  ["-z --compression-level"] = "leave it out: a recording is always compressed",
  ["-B --no-buildid -N --no-buildid-cache --buildid-all --buildid-mmap --no-bpf-event --synth"] = NOT_NEEDED,
  ["--num-thread-synthesize --proc-map-timeout --aio --mmap-flush --no-buffering --threads"] = NOT_NEEDED,
  ["-T --timestamp --timestamp-boundary -k --clockid -P --period -R --raw-samples --running-time"] = NO_FIELDS,
  ["--sample-cpu --sample-identifier -I --intr-regs --user-regs"] = NO_FIELDS,
  ["-b --branch-any -j --branch-filter -d --data --phys-data --data-page-size --code-page-size"] = NO_HARDWARE,
  ["-W --weight --transaction -S --snapshot --aux-sample"] = NO_HARDWARE,
}
