#include "core/bpf/target_set.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>

#include "core/bpf/task_iterator.h"
#include "core/system/features.h"
#include "core/system/kernel_error.h"

struct target_settings bs_target_set_prepare(const struct bs_target_set *set, struct bpf_map *wanted_ids)
{
    bpf_map__set_max_entries(wanted_ids, set->count + 1);
    struct target_settings settings = {
        .inherit = set->inherit, .unified = set->unified, .may_skip = bs_kernel_preempts_tracepoints()};
    for (size_t i = 0; i < set->count; i++) {
        settings.by_cgroup |= set->ids[i].kind == WANTED_CGROUP;
        settings.by_task |= set->ids[i].kind != WANTED_CGROUP;
    }
    return settings;
}

int bs_target_set_store(const struct bs_target_set *set, const struct bpf_map *wanted_ids,
                        struct bs_error *error)
{
    for (size_t i = 0; i < set->count; i++)
        if (bpf_map_update_elem(bpf_map__fd(wanted_ids), &set->ids[i], &(__u8){1}, BPF_ANY) < 0)
            return bs_fail_kernel(error, errno, BS_NEEDS_TRACING, "cannot set the targets");
    return 0;
}

int bs_target_set_add_existing(const struct bpf_program *iterator, volatile bool *adds_targets,
                               struct bs_error *error)
{
    *adds_targets = true;
    int result = bs_task_iterator_run(bpf_program__fd(iterator), 0);
    *adds_targets = false;
    return result < 0 ? bs_fail_kernel(error, errno, BS_NEEDS_TRACING, "cannot iterate over the tasks") : 0;
}
