/* Finds who pays for a run of a probed program, and the cell that has their sums. */
#ifndef BS_BPF_PROBE_PAYERS_H
#define BS_BPF_PROBE_PAYERS_H

#include "interrupt_context.h"
#include "probe.h"
#include "target_marks.h"

const volatile __u32 split; /* an enum payer_split */

/* A cell for each payer and CPU, so that no two CPUs write to one. Each probe has a map of its own. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 1);
    __uint(key_size, sizeof(struct payer_key));
    __uint(value_size, sizeof(struct probe_cell));
} probe_payers SEC(".maps");

const volatile struct probe_cell empty_cell;

/* Unlike cgroup_of, it needs no typed pointer, which Linux 5.10 lacks. */
static __always_inline struct cgroup *cgroup_of_untyped(struct task_struct *task)
{
    return targets.unified ? BPF_CORE_READ(task, cgroups, dfl_cgrp) : cgroup_of(task, false);
}

/* Fills a zeroed key. Returns false if there are targets, and the run is not theirs. */
static __always_inline bool find_payer(struct payer_key *key)
{
    struct task_struct *task = (void *)bpf_get_current_task();
    key->kind = interrupt_context(task);
    if (key->kind == PAYER_THREAD && (__u32)bpf_get_current_pid_tgid() == 0)
        key->kind = PAYER_IDLE;
    if (key->kind != PAYER_THREAD)
        return !targets.by_task && !targets.by_cgroup;
    if (targets.by_task && !counts(bpf_get_current_task_btf()))
        return false;
    if (targets.by_cgroup && !wanted_cgroup(cgroup_of_untyped(task)))
        return false;

    if (split == SPLIT_BY_COMM) {
        bpf_get_current_comm(key->comm, sizeof(key->comm));
    } else if (split == SPLIT_BY_PID) {
        key->id = process_id(task);
        BPF_CORE_READ_STR_INTO(&key->comm, task, group_leader, comm);
    } else if (split == SPLIT_BY_CGROUP) {
        key->id = cgroup_id(cgroup_of_untyped(task));
    }
    return true;
}

/* NULL if there is no room. */
static __always_inline struct probe_cell *cell_of_payer(const struct payer_key *key)
{
    struct probe_cell *cell = bpf_map_lookup_elem(&probe_payers, key);
    if (cell)
        return cell;
    bpf_map_update_elem(&probe_payers, key, (const void *)&empty_cell, BPF_NOEXIST);
    return bpf_map_lookup_elem(&probe_payers, key);
}

#endif
