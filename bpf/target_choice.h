/*
 * Decides which threads are targets, for recordings and probe points alike. Each keeps a thread's role in
 * task-local storage. A task iterator gives roles to the threads that exist, and a program on task_newtask to
 * those that are created later. Where the kernel may skip that program, one on sched_wakeup_new makes up for
 * it.
 */
#ifndef BS_BPF_TARGET_CHOICE_H
#define BS_BPF_TARGET_CHOICE_H

#include "preemption.h"
#include "tasks.h"
#include "wanted.h"

enum {
    MAX_ANCESTORS = 128,
    MAX_CGROUP_DEPTH = 64,
};

const volatile struct target_settings targets;

/* The host sets it while the iterator gives roles to the threads that exist. */
volatile bool adds_targets;

__u64 first_started_at;
/* Without `used`, clang splits it into fields that its own BTF does not describe. */
static struct pid_view view __attribute__((used));

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __type(key, struct wanted_id);
    __type(value, __u8);
} wanted_ids SEC(".maps");

static __always_inline bool is_wanted(__u64 kind, __u64 id)
{
    struct wanted_id key = {kind, id};
    return bpf_map_lookup_elem(&wanted_ids, &key);
}

static __always_inline __u32 process_id(struct task_struct *task)
{
    return thread_id_in(BPF_CORE_READ(task, group_leader), view);
}

/*
 * A task that is younger than the session is no target, even if it has reused a target's id. The verifier
 * checks a global function only once, however many ancestors it is called for, but lets it take only numbers.
 */
__noinline int is_wanted_task(__u64 address, __u64 kind)
{
    struct task_struct *task = (void *)address; /* NOLINT(performance-no-int-to-ptr) */
    return BPF_CORE_READ(task, start_time) <= first_started_at && is_wanted(kind, thread_id_in(task, view));
}

static __always_inline bool in_target_process(struct task_struct *task)
{
    for (int depth = 0; depth < (targets.inherit ? MAX_ANCESTORS : 1); depth++) {
        task = BPF_CORE_READ(task, group_leader);
        if (!BPF_CORE_READ(task, pid))
            return false;
        if (is_wanted_task((__u64)task, WANTED_PROCESS))
            return true;
        task = BPF_CORE_READ(task, real_parent);
    }
    return false;
}

/* The id of the innermost target that the cgroup lies in, or 0. */
static __always_inline __u64 wanted_cgroup(struct cgroup *cgroup)
{
    for (int depth = 0; cgroup && depth < MAX_CGROUP_DEPTH; depth++) {
        __u64 id = cgroup_id(cgroup);
        if (is_wanted(WANTED_CGROUP, id))
            return id;
        cgroup = cgroup_parent(cgroup);
    }
    return 0;
}

static __always_inline bool in_target_cgroup(struct cgroup *cgroup)
{
    return !targets.by_cgroup || wanted_cgroup(cgroup);
}

/* For the iterator, which runs in the host. Returns whether this is the session's first call. */
static __always_inline bool begin_choosing(void)
{
    if (first_started_at)
        return false;
    view = current_pid_view();
    first_started_at = bpf_ktime_get_ns();
    return true;
}

/* A number, where a cast would leave the verifier with a pointer. */
static __always_inline __u64 address_of(const void *pointer)
{
    __u64 address = 0;
    bpf_probe_read_kernel(&address, sizeof(address), &pointer);
    return address;
}

/* For a thread that exists already. */
static __always_inline enum target_role role_of_existing(struct task_struct *task)
{
    if (!targets.by_task || in_target_process(task))
        return ROLE_PROCESS;
    return is_wanted_task(address_of(task), WANTED_THREAD) ? ROLE_THREAD : ROLE_NONE;
}

/* Whether a thread that is being created is a target. If so, its role is ROLE_PROCESS. */
static __always_inline bool is_new_target(struct task_struct *task, enum target_role creator)
{
    if (!targets.by_task)
        return true;
    /* Ids wrap around, so the iterator may have passed the new thread and not yet reached its creator. */
    if (creator == ROLE_NONE)
        return adds_targets && in_target_process(task);
    return creator == ROLE_PROCESS && (targets.inherit || task->pid != task->tgid);
}

/* A held child runs the host's code, so it counts only from its exec. `held_pid` may be 0. */
static __always_inline bool is_held(struct task_struct *task, __u32 held_pid)
{
    return held_pid && process_id(task) == held_pid;
}

#endif
