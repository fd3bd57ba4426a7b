#include "core/counters/empty.h"

#include <bpf/bpf.h>
#include <sched.h>

#include "core/bpf/object.h"
#include "core/bpf/program.h"
#include "core/bpf/xdp_dispatcher.h"
#include "core/system/kernel_error.h"
#include "empty.skel.h"

static int load(struct bs_empty *empty, enum bs_empty_kind kind)
{
    struct empty_bpf *skeleton = empty->skeleton = empty_bpf__open();
    if (!skeleton)
        return -1;
    struct bpf_program *programs[] = {
        [BS_EMPTY_PLAIN] = skeleton->progs.bpfscript_empty,
        [BS_EMPTY_XDP] = skeleton->progs.bpfscript_empty_xdp,
        [BS_EMPTY_CALLER] = skeleton->progs.bpfscript_outer,
    };
    for (size_t i = 0; i < BS_LENGTH(programs); i++)
        bpf_program__set_autoload(programs[i], i == kind);
    return empty_bpf__load(skeleton) < 0 ? -1 : bpf_program__fd(programs[kind]);
}

struct bs_empty *bs_empty_load(enum bs_empty_kind kind, struct bs_error *error)
{
    struct bs_empty *empty = calloc(1, sizeof(*empty));
    if (!empty) {
        bs_fail_memory(error);
        return NULL;
    }
    empty->fd = load(empty, kind);
    /* Such a run would read as cold whatever the pace, and disturb the whole machine. */
    if (kind == BS_EMPTY_XDP && empty->fd >= 0 && bs_xdp_dispatcher_slows_test_runs(empty->fd)) {
        empty_bpf__destroy(empty->skeleton);
        empty->fd = load(empty, BS_EMPTY_PLAIN);
    }
    int64_t id = empty->fd < 0
                     ? bs_fail_kernel(error, errno, BS_NEEDS_BPF, "cannot load the program to calibrate on")
                     : bs_program_id(empty->fd, error);
    if (id < 0) {
        bs_empty_free(empty);
        return NULL;
    }
    empty->id = id;
    return empty;
}

int bs_empty_run(const struct bs_empty *empty, uint32_t runs, int cpu, struct bs_error *error)
{
    cpu_set_t before, only;
    CPU_ZERO(&only);
    CPU_SET(cpu, &only);
    bool moved = cpu >= 0 && sched_getaffinity(0, sizeof(before), &before) == 0 &&
                 sched_setaffinity(0, sizeof(only), &only) == 0;

    static const char packet[64];
    struct bs_test_run run = {.packet = packet, .packet_size = sizeof(packet), .repeat = runs};
    int result;
    do
        result = bs_test_run(empty->fd, &run, error);
    while (result < 0 && error->kind == BS_INTERRUPTED);

    if (moved)
        sched_setaffinity(0, sizeof(before), &before);
    return result;
}

void bs_empty_free(struct bs_empty *empty)
{
    empty_bpf__destroy(empty->skeleton);
    free(empty);
}
