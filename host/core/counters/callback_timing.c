#include "core/counters/callback_timing.h"

#include <bpf/bpf.h>

#include "callbacks.h"
#include "callbacks.skel.h"
#include "core/bpf/program.h"
#include "core/bpf/test_run.h"
#include "core/system/descriptors.h"
#include "core/system/kernel_error.h"

struct bs_callback_timing {
    struct callbacks_bpf *skeleton;
    bs_callback_list list;
    int cpu_count;
    struct callback_cpu cpus[]; /* for each possible CPU */
};

struct bs_callback_timing *bs_callback_timing_open(struct bs_error *error)
{
    int cpu_count = libbpf_num_possible_cpus();
    if (cpu_count < 0) {
        bs_fail_errno(error, cpu_count, "cannot count the CPUs");
        return NULL;
    }
    struct bs_callback_timing *callbacks =
        calloc(1, sizeof(*callbacks) + cpu_count * sizeof(callbacks->cpus[0]));
    if (!callbacks) {
        bs_fail_memory(error);
        return NULL;
    }
    callbacks->cpu_count = cpu_count;
    callbacks->skeleton = callbacks_bpf__open_and_load();
    if (callbacks->skeleton)
        return callbacks;
    bs_fail_load(error, errno, BS_NEEDS_TRACING, "the programs that time callbacks");
    free(callbacks);
    return NULL;
}

void bs_callback_timing_free(struct bs_callback_timing *callbacks)
{
    callbacks_bpf__destroy(callbacks->skeleton);
    free(callbacks->list.items);
    free(callbacks);
}

int bs_callback_timing_attach(struct bs_callback_timing *callbacks, struct bs_error *error)
{
    int result = callbacks_bpf__attach(callbacks->skeleton);
    if (result == 0)
        return 0;
    bs_fail_kernel(error, result, BS_NEEDS_TRACING,
                   "cannot attach to the tracepoints of timers and work items");
    bs_callback_timing_detach(callbacks);
    return -1;
}

void bs_callback_timing_detach(struct bs_callback_timing *callbacks)
{
    callbacks_bpf__detach(callbacks->skeleton);
    /* The ends of the runs that are under way will go unseen. */
    int runs = bpf_map__fd(callbacks->skeleton->maps.callback_runs);
    uint64_t item;
    while (bpf_map_get_next_key(runs, NULL, &item) == 0 && bpf_map_delete_elem(runs, &item) == 0)
        continue;
}

int64_t bs_callback_timing_run_empty(const struct bs_callback_timing *callbacks, struct bs_error *error)
{
    static const char packet[64];
    struct bs_test_run run = {.packet = packet, .packet_size = sizeof(packet), .repeat = 1};
    int fd = bpf_program__fd(callbacks->skeleton->progs.bpfscript_empty_timers);
    return bs_test_run(fd, &run, error) < 0 ? -1 : bs_program_id(fd, error);
}

static bool is_unloaded(uint32_t program)
{
    struct bs_error error;
    int fd = bs_program_open(program, &error);
    bool unloaded = fd < 0 && error.kind == BS_NOT_FOUND;
    bs_close(&fd);
    return unloaded;
}

static int read_totals(struct bs_callback_timing *callbacks, bool prune, struct bs_error *error)
{
    int map = bpf_map__fd(callbacks->skeleton->maps.callback_totals);
    struct callback_key next;
    callbacks->list.count = 0;
    for (bool more = bpf_map_get_next_key(map, NULL, &next) == 0; more;) {
        /* The next key is found first, since a walk starts over from one that was deleted. */
        struct callback_key key = next;
        more = bpf_map_get_next_key(map, &key, &next) == 0;
        bool unloaded = prune && is_unloaded(key.program);
        struct callback_totals totals;
        if (bpf_map_lookup_elem(map, &key, &totals) < 0)
            return bs_fail_errno(error, errno, "cannot read the time of callbacks");
        struct bs_callback *callback = BS_PUSH(&callbacks->list, error);
        if (!callback)
            return -1;
        *callback = (struct bs_callback){key.program, totals.function, totals.runs, totals.nanoseconds};
        if (unloaded)
            bpf_map_delete_elem(map, &key);
    }
    return 0;
}

const bs_callback_list *bs_callback_timing_read(struct bs_callback_timing *callbacks, bool prune,
                                                uint64_t *firings, struct bs_error *error)
{
    uint32_t zero = 0;
    int map = bpf_map__fd(callbacks->skeleton->maps.callback_cpus);
    if (bpf_map_lookup_elem(map, &zero, callbacks->cpus) < 0) {
        bs_fail_errno(error, errno, "cannot read the time of callbacks");
        return NULL;
    }
    *firings = 0;
    for (int cpu = 0; cpu < callbacks->cpu_count; cpu++)
        *firings += callbacks->cpus[cpu].firings;
    return read_totals(callbacks, prune, error) < 0 ? NULL : &callbacks->list;
}
