#include "core/recorder/sample_filter.h"

#include <errno.h>
#include <stdlib.h>

#include "core/perf/sample.h"
#include "core/system/features.h"
#include "core/system/kernel_error.h"
#include "oncpu.skel.h"

struct bs_sample_filter {
    struct oncpu_bpf *skeleton;
    bool extends;
};

static void choose_programs(struct bs_sample_filter *filter, bool has_targets, pid_t held)
{
    __auto_type programs = &filter->skeleton->progs;
    filter->extends = bs_kernel_extends_samples();
    bpf_program__set_autoload(programs->bpfscript_oncpu_sample_filter, !filter->extends);
    bpf_program__set_autoload(programs->bpfscript_oncpu_sample_extension, filter->extends);
    bpf_program__set_autoload(programs->bpfscript_mark_exec, held != 0);
    bpf_program__set_autoload(programs->bpfscript_mark_new, has_targets);
    bpf_program__set_autoload(programs->bpfscript_mark_missed,
                              has_targets && filter->skeleton->rodata->targets.may_skip);
    bpf_program__set_autoload(programs->bpfscript_mark_existing, has_targets);
    bpf_program__set_autoattach(programs->bpfscript_mark_existing, false);
}

static int load(struct bs_sample_filter *filter, const struct bs_target_set *targets, pid_t held,
                struct stack_copying copying, struct bs_error *error)
{
    if (!bs_kernel_has_task_storage())
        return bs_fail_old_kernel(error, "filtering samples", "5.13");
    struct oncpu_bpf *skeleton = filter->skeleton = oncpu_bpf__open();
    if (!skeleton)
        return bs_fail_errno(error, errno, "cannot open the filter of samples");
    skeleton->rodata->targets =
        bs_target_set_prepare(targets ? targets : &(struct bs_target_set){0}, skeleton->maps.wanted_ids);
    skeleton->rodata->held_pid = held;
    skeleton->rodata->keeps_all = !targets;
    skeleton->rodata->stack_copying = copying;
    skeleton->rodata->sample_copy_bytes = bs_sample_stack_bytes(copying);
    choose_programs(filter, targets != NULL, held);
    if (oncpu_bpf__load(skeleton) < 0)
        return bs_fail_load(error, errno, BS_NEEDS_TRACING, "the filter of samples");
    if (!targets)
        return 0;
    if (bs_target_set_store(targets, skeleton->maps.wanted_ids, error) < 0)
        return -1;
    if (oncpu_bpf__attach(skeleton) < 0)
        return bs_fail_kernel(error, errno, BS_NEEDS_TRACING, "cannot attach to the scheduler");
    return bs_target_set_add_existing(skeleton->progs.bpfscript_mark_existing, &skeleton->bss->adds_targets,
                                      error);
}

struct bs_sample_filter *bs_sample_filter_open(const struct bs_target_set *targets, pid_t held,
                                               struct stack_copying copying, struct bs_error *error)
{
    struct bs_sample_filter *filter = calloc(1, sizeof(*filter));
    if (!filter) {
        bs_fail_memory(error);
        return NULL;
    }
    if (load(filter, targets, held, copying, error) == 0)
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
    __auto_type programs = &filter->skeleton->progs;
    return bpf_program__fd(filter->extends ? programs->bpfscript_oncpu_sample_extension
                                           : programs->bpfscript_oncpu_sample_filter);
}

const struct bpf_object *bs_sample_filter_object(const struct bs_sample_filter *filter)
{
    return filter->extends ? filter->skeleton->obj : NULL;
}

uint64_t bs_sample_filter_untracked(const struct bs_sample_filter *filter)
{
    return __atomic_load_n(&filter->skeleton->bss->untracked, __ATOMIC_RELAXED);
}
