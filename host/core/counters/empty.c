#include "core/counters/empty.h"

#include <bpf/bpf.h>
#include <sched.h>

#include "core/programs/object.h"
#include "empty.skel.h"

struct bs_empty *bs_empty_load(struct bs_error *error)
{
    struct bs_empty *empty = calloc(1, sizeof(*empty));
    if (!empty) {
        bs_fail_memory(error);
        return NULL;
    }
    struct bpf_prog_info info = {0};
    uint32_t size = sizeof(info);
    empty->skeleton = empty_bpf__open_and_load();
    empty->fd = empty->skeleton ? bpf_program__fd(empty->skeleton->progs.bpfscript_empty) : -1;
    if (empty->fd < 0 || bpf_obj_get_info_by_fd(empty->fd, &info, &size) < 0) {
        bs_fail_kernel(error, errno, BS_NEEDS_BPF, "cannot load the program to calibrate on");
        bs_empty_free(empty);
        return NULL;
    }
    empty->id = info.id;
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
