/* Who a task is in the terms that user space has: its ids in a PID namespace, and its cgroups. */
#ifndef BS_BPF_TASKS_H
#define BS_BPF_TASKS_H

#include "kernel.h"

/* The innermost namespace of a task, and how deep that lies. */
struct pid_view {
    __u64 namespace;
    __u32 level;
};

static __always_inline struct upid *upid_at(struct pid *pid, __u32 level)
{
    return (void *)pid + bpf_core_field_offset(pid->numbers) + (__u64)level * bpf_core_type_size(struct upid);
}

/* Of the current task, which is the host itself in an iterator and in a local test run. */
static __always_inline struct pid_view current_pid_view(void)
{
    struct task_struct *task = (void *)bpf_get_current_task();
    struct pid *pid = BPF_CORE_READ(task, thread_pid);
    struct pid_view view = {.level = BPF_CORE_READ(pid, level)};
    struct upid *upid = upid_at(pid, view.level);
    view.namespace = (__u64)BPF_CORE_READ(upid, ns);
    return view;
}

/* 0 for a task that the namespace does not see. A task's process id is that of its group_leader. */
static __always_inline __u32 thread_id_in(struct task_struct *task, struct pid_view view)
{
    struct pid *pid = BPF_CORE_READ(task, thread_pid);
    if (!pid || BPF_CORE_READ(pid, level) < view.level)
        return 0;
    struct upid *upid = upid_at(pid, view.level);
    return (__u64)BPF_CORE_READ(upid, ns) == view.namespace ? BPF_CORE_READ(upid, nr) : 0;
}

/* 32-bit programs number their system calls differently. `registers` are those of the call. */
static __always_inline bool is_in_32_bit_call(struct task_struct *task, const struct pt_regs *registers)
{
#ifdef __TARGET_ARCH_arm64
    const __u64 aarch32_mode = 0x10;
    return BPF_CORE_READ(registers, pstate) & aarch32_mode;
#else
    const __u32 compat_status = 0x2;
    return task->thread_info.status & compat_status;
#endif
}

/* A task's cgroup in the v2 hierarchy, or else in the v1 hierarchy that has the perf_event controller. */
static __always_inline struct cgroup *cgroup_of(struct task_struct *task, bool unified)
{
    if (unified)
        return task->cgroups->dfl_cgrp;
    if (!bpf_core_enum_value_exists(enum cgroup_subsys_id, perf_event_cgrp_id))
        return NULL;
    struct css_set *set = BPF_CORE_READ(task, cgroups);
    __u64 index = bpf_core_enum_value(enum cgroup_subsys_id, perf_event_cgrp_id);
    struct cgroup_subsys_state *state = NULL;
    bpf_probe_read_kernel(&state, sizeof(void *),
                          (void *)set + bpf_core_field_offset(set->subsys) + index * sizeof(void *));
    return BPF_CORE_READ(state, cgroup);
}

/* The inode number of the cgroup's folder. */
static __always_inline __u64 cgroup_id(struct cgroup *cgroup)
{
    return BPF_CORE_READ(cgroup, kn, id);
}

/* NULL for the root. */
static __always_inline struct cgroup *cgroup_parent(struct cgroup *cgroup)
{
    return BPF_CORE_READ(cgroup, self.parent, cgroup);
}

#endif
