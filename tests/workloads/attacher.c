// build: -lbpf
/*
 * Attaches to or with a loaded program as its owner or another tool would, prints "ready" and stays.
 *
 *   attacher replace ID FUNCTION OBJECT   the object's freplace program takes that function's place
 *   attacher fill ID                      as many fentry programs as the kernel allows
 *   attacher fentry|fexit|both ID         one such program, or one of each
 *   attacher trace ID TRACEPOINT          the program runs at that raw tracepoint; with "", at its own target
 *   attacher overflow ID                  the program runs on a hardware event of this busy process
 */
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <err.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

static void replace(int target, const char *function, const char *path)
{
    struct bpf_object *object = bpf_object__open(path);
    struct bpf_program *program = object ? bpf_object__next_program(object, NULL) : NULL;
    if (!program || bpf_program__set_attach_target(program, target, function) < 0 ||
        bpf_object__load(object) < 0 || !bpf_program__attach_freplace(program, target, function))
        err(1, "freplace");
}

static int probe(int target, enum bpf_attach_type type)
{
    static const struct bpf_insn nothing[] = {{.code = BPF_ALU64 | BPF_MOV}, {.code = BPF_JMP | BPF_EXIT}};
    struct bpf_func_info entry;
    struct bpf_prog_info info = {
        .nr_func_info = 1, .func_info_rec_size = sizeof(entry), .func_info = (uintptr_t)&entry};
    uint32_t size = sizeof(info);
    if (bpf_obj_get_info_by_fd(target, &info, &size) < 0)
        err(1, "info");
    LIBBPF_OPTS(bpf_prog_load_opts, options, .expected_attach_type = type, .attach_prog_fd = target,
                .attach_btf_id = entry.type_id);
    return bpf_raw_tracepoint_open(NULL,
                                   bpf_prog_load(BPF_PROG_TYPE_TRACING, NULL, "GPL", nothing, 2, &options));
}

static void probe_once(int target, const char *way)
{
    if ((strcmp(way, "fexit") != 0 && probe(target, BPF_TRACE_FENTRY) < 0) ||
        (strcmp(way, "fentry") != 0 && probe(target, BPF_TRACE_FEXIT) < 0))
        err(1, "%s", way);
}

static void fill(int target)
{
    while (probe(target, BPF_TRACE_FENTRY) >= 0)
        continue;
    if (errno != E2BIG)
        err(1, "fentry");
}

static void trace(int program, const char *tracepoint)
{
    if (bpf_raw_tracepoint_open(*tracepoint ? tracepoint : NULL, program) < 0)
        err(1, "%s", tracepoint);
}

static void run_on_overflow(int program)
{
    struct perf_event_attr attr = {
        .size = sizeof(attr), .config = PERF_COUNT_HW_INSTRUCTIONS, .sample_period = 1000000};
    int event = (int)syscall(SYS_perf_event_open, &attr, 0, -1, -1, 0);
    if (event < 0 || ioctl(event, PERF_EVENT_IOC_SET_BPF, program) < 0)
        err(1, "perf event");
}

int main(int argc, char **argv)
{
    int program = argc > 2 ? bpf_prog_get_fd_by_id(strtoul(argv[2], NULL, 10)) : -1;
    if (program < 0)
        errx(2, "expected a way and a program's id");
    bool busy = strcmp(argv[1], "overflow") == 0;
    if (busy)
        run_on_overflow(program);
    else if (argc == 4)
        trace(program, argv[3]);
    else if (argc == 5)
        replace(program, argv[3], argv[4]);
    else if (strcmp(argv[1], "fill") == 0)
        fill(program);
    else
        probe_once(program, argv[1]);
    puts("ready");
    fflush(stdout);
    for (;;) {
        if (!busy)
            pause();
    }
}
