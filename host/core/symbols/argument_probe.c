#include "core/symbols/argument_probe.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <stdlib.h>

#include "arguments.skel.h"
#include "core/system/kernel_error.h"

struct bs_argument_probe {
    struct arguments_bpf *skeleton;
    struct bs_event_buffer *buffer;
    struct bpf_link *link; /* NULL while it is disabled */
};

static int load(struct bs_argument_probe *probe, struct bs_error *error)
{
    struct arguments_bpf *skeleton = probe->skeleton = arguments_bpf__open();
    if (!skeleton)
        return bs_fail_errno(error, errno, "cannot open the probe of command lines");
    LIBBPF_OPTS(bpf_test_run_opts, run);
    if (arguments_bpf__load(skeleton) < 0 ||
        bpf_prog_test_run_opts(bpf_program__fd(skeleton->progs.bpfscript_arguments_prepare), &run) < 0)
        return bs_fail_load(error, errno, BS_NEEDS_TRACING, "the probe of command lines");
    if (!(probe->buffer = bs_event_buffer_open(bpf_map__fd(skeleton->maps.arguments_ring), 0, error)))
        return -1;
    return bs_argument_probe_enable(probe, true, error);
}

struct bs_argument_probe *bs_argument_probe_open(struct bs_error *error)
{
    struct bs_argument_probe *probe = calloc(1, sizeof(*probe));
    if (!probe) {
        bs_fail_memory(error);
        return NULL;
    }
    if (load(probe, error) == 0)
        return probe;
    bs_argument_probe_close(probe);
    return NULL;
}

void bs_argument_probe_close(struct bs_argument_probe *probe)
{
    if (!probe)
        return;
    bpf_link__destroy(probe->link);
    bs_event_buffer_close(probe->buffer);
    arguments_bpf__destroy(probe->skeleton);
    free(probe);
}

int bs_argument_probe_enable(struct bs_argument_probe *probe, bool enabled, struct bs_error *error)
{
    if (!enabled) {
        bpf_link__destroy(probe->link);
        probe->link = NULL;
    } else if (!probe->link &&
               !(probe->link = bpf_program__attach(probe->skeleton->progs.bpfscript_arguments_exec))) {
        return bs_fail_kernel(error, errno, BS_NEEDS_TRACING, "cannot attach to the scheduler");
    }
    return 0;
}

const struct bs_event_batch *bs_argument_probe_read(struct bs_argument_probe *probe, struct bs_error *error)
{
    return bs_event_buffer_read(probe->buffer, error);
}

uint64_t bs_argument_probe_dropped(const struct bs_argument_probe *probe)
{
    return __atomic_load_n(&probe->skeleton->bss->dropped, __ATOMIC_RELAXED);
}
