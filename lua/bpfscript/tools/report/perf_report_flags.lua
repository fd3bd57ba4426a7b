-- The flags of perf report 6.1 to 6.12 that report.lua lacks, and what to do instead.

local bs = require "bpfscript"

local perf_report_flags = {}

local IN_PERF = "convert with -o perf.data, and use perf report"
local NOT_RECORDED = "a recording has no such data; record and report that with perf"
local NAMED_EARLY = "frames get their names as they are recorded; see record.lua --symfs"
local ANNOTATION = "use --by line; for the code of a BPF program, use profile.lua --annotate"

local REFUSED = {
  ["-s --sort -F --fields --hierarchy"] = "use --by, as in --by comm,func",
  ["--children"] = "use --by frame",
  ["--no-children"] = "use --by func",
  ["-g --call-graph --inverted"] = "use --tree, --callers FUNCTION or --callees FUNCTION",
  ["-c --comms"] = "use --comm",
  ["-S --symbols --symbol-filter --parent -x --exclude-other"] = "use --frame",
  ["-d --dsos -U --hide-unresolved --ignore-callees --max-stack"] = "use profile:filter or profile:map in Lua",
  ["-T --threads --tasks"] = "use --by tid, or --by command",
  ["-C --cpu --socket-filter"] = "choose the CPUs as you record, with record.lua -C",
  ["--time --time-quantum"] = "use --from and --to for long waits, or record.lua --rotate",
  ["--percent-limit"] = "use --top",
  ["--percentage"] = "leave it out: shares are of what the filters keep",
  ["-n --show-nr-samples --show-total-period --inline --no-inline --demangle -f --force"] = "leave it out",
  ["--header --header-only -I --show-info --stats --show-cpu-utilization"] = "the summary begins with that",
  ["--field-separator -w --column-widths --pretty --ns -q --quiet"] = "use -j for output that a program reads",
  ["--tui --gtk"] = "use -o FILE.html, and open that in a browser",
  ["--stdio-color"] = "set NO_COLOR to turn colour off",
  ["-k --vmlinux --ignore-vmlinux --kallsyms -m --modules --symfs --no-demangle --demangle-kernel"] = NAMED_EARLY,
  ["--source --asm-raw --objdump --addr2line -M --disassembler-style --percent-type"] = ANNOTATION,
  ["--full-source-path --prefix --prefix-strip"] = ANNOTATION,
  ["-D --dump-raw-trace --disable-order --mmaps --samples --raw-trace"] = IN_PERF,
  ["-b --branch-stack --branch-history --stitch-lbr --total-cycles --mem-mode --itrace"] = NOT_RECORDED,
  ["--group --group-sort-idx --skip-empty --show-ref-call-graph"] = "leave it out: a recording has one event",
  ["--switch-on --switch-off --show-on-off-events"] = "use record.lua --off-cpu --span A..B",
}

---@param parser table
function perf_report_flags.define(parser)
  parser:flag("--stdio", "As in perf. The output is text in any case.")
  bs.script.refuse(parser, REFUSED, "perf report")
end

return perf_report_flags
