#include "core/recorder/sample_filter.h"

#include <errno.h>
#include <stdlib.h>

#include "core/system/features.h"
#include "core/system/kernel_error.h"
#include "oncpu.skel.h"

struct bs_sample_filter {
    struct oncpu_bpf *skeleton;
};

static int load(struct bs_sample_filter *filter, const struct bs_target_set *targets, pid_t held,
                struct bs_error *error)
{
    if (!bs_kernel_has_task_storage())
        return bs_fail_old_kernel(error, "filtering samples", "5.13");
    struct oncpu_bpf *skeleton = filter->skeleton = oncpu_bpf__open();
    if (!skeleton)
        return bs_fail_errno(error, errno, "cannot open the filter of samples");
    skeleton->rodata->targets = bs_target_set_prepare(targets, skeleton->maps.wanted_ids);
    skeleton->rodata->held_pid = held;
    bpf_program__set_autoload(skeleton->progs.bpfscript_mark_exec, held != 0);
    bpf_program__set_autoattach(skeleton->progs.bpfscript_mark_existing, false);
    if (oncpu_bpf__load(skeleton) < 0)
        return bs_fail_load(error, errno, BS_NEEDS_TRACING, "the filter of samples");
    if (bs_target_set_store(targets, skeleton->maps.wanted_ids, error) < 0)
        return -1;
    if (oncpu_bpf__attach(skeleton) < 0)
        return bs_fail_kernel(error, errno, BS_NEEDS_TRACING, "cannot attach to the scheduler");
    return bs_target_set_add_existing(skeleton->progs.bpfscript_mark_existing, &skeleton->bss->adds_targets,
                                      error);
}

struct bs_sample_filter *bs_sample_filter_open(const struct bs_target_set *targets, pid_t held,
                                               struct bs_error *error)
{
    struct bs_sample_filter *filter = calloc(1, sizeof(*filter));
    if (!filter) {
        bs_fail_memory(error);
        return NULL;
    }
    if (load(filter, targets, held, error) == 0)
        return filter;
    bs_sample_filter_close(filter);
    return NULL;
}

void bs_sample_filter_close(struct bs_sample_filter *filter)
{
    if (filter)
        oncpu_bpf__destroy(filter->skeleton);
    free(filter);
}

int bs_sample_filter_program(const struct bs_sample_filter *filter)
{
    return bpf_program__fd(filter->skeleton->progs.bpfscript_oncpu_sample_filter);
}

uint64_t bs_sample_filter_untracked(const struct bs_sample_filter *filter)
{
    return __atomic_load_n(&filter->skeleton->bss->untracked, __ATOMIC_RELAXED);
}
