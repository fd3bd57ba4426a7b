/*
 * Finds what kept a runnable thread from a CPU: another thread, a CPU that was idle, or a quota. It asks
 * about one moment of each wait, so over many waits each cause gets its share of the time.
 */
#ifndef BS_BPF_OFFCPU_RIVALS_H
#define BS_BPF_OFFCPU_RIVALS_H

#include "offcpu_cpu_logs.h"
#include "offcpu_quotas.h"

enum {
    /* A CPU that stays idle for longer than the first, within the second of a throttling, is being held back.
     */
    SLOWEST_IDLE_EXIT = 1000 * 1000,
    RECENT_THROTTLING = 1000 * 1000 * 1000,
};

/* The runnable part of a wait, and the moment in it that is asked about. */
struct runnable_time {
    __u64 task;
    __u64 length;
    __u64 fraction; /* of the length, from its beginning to the moment */
    __u64 age;      /* of the moment */
    __u64 moment;   /* by the scheduler's clock */
    __u64 since, migrated_at;
    __u32 cpu, earlier_cpu;
    __u32 bucket;
    struct offcpu_quota_note quota;
    struct logged_run rival;
};

static __always_inline void read_running_task(struct logged_run *run, __u64 address)
{
    struct task_struct *task = (void *)address; /* NOLINT(performance-no-int-to-ptr) */
    struct cgroup *cgroup = targets.unified ? BPF_CORE_READ(task, cgroups, dfl_cgrp) : cgroup_of(task, false);
    *run = (struct logged_run){0, address, cgroup_id(cgroup), BPF_CORE_READ(task, tgid),
                               BPF_CORE_READ(task, pid)};
    BPF_CORE_READ_INTO(&run->comm, task, comm);
}

/* The ids of an inner PID namespace are known only while the task lives. */
static __always_inline void name_rival(struct offcpu_holder *holder, const struct logged_run *run)
{
    struct task_struct *task = (void *)run->task; /* NOLINT(performance-no-int-to-ptr) */
    holder->pid = run->pid;
    holder->tid = run->tid;
    __builtin_memcpy(holder->comm, run->comm, sizeof(holder->comm));
    if (!view.level)
        return;
    bool lives = BPF_CORE_READ(task, pid) == (int)run->tid;
    holder->pid = lives ? process_id(task) : 0;
    holder->tid = lives ? thread_id_in(task, view) : 0;
}

/* These are global, so that the verifier checks each once in a program. */
__noinline int find_rival(struct offcpu_cause *cause, struct runnable_time *wait)
{
    if (!cause || !wait || !wait->length)
        return 0;
    __u32 cpu = wait->moment < wait->migrated_at ? wait->earlier_cpu : wait->cpu;
    const struct cpu_log *log = bpf_map_lookup_elem(&offcpu_cpu_logs, &cpu);
    if (!log)
        return 0;
    const struct logged_run *logged = run_after(log, wait->moment);
    struct logged_run *run = &wait->rival;
    if (logged)
        *run = *logged;
    else if (wait->moment < log->switched_at || log->current == wait->task)
        read_running_task(run, log->previous);
    else
        read_running_task(run, log->current);
    if (!run->task || run->task == wait->task) {
        cause->kind = CAUSE_UNSEEN_RIVAL;
        return 0;
    }
    cause->kind = run->tid ? CAUSE_RIVAL : CAUSE_IDLE_CPU;
    cause->detail = run->cgroup;
    name_rival(&cause->holder, run);
    return 0;
}

/* It replaces the cause that find_rival gave, if the thread could not have run in any case. */
__noinline int find_quota(struct offcpu_cause *cause, const struct runnable_time *wait)
{
    if (!cause || !wait || !wait->length || !has_quotas())
        return 0;
    struct task_struct___quota *task = (void *)wait->task; /* NOLINT(performance-no-int-to-ptr) */
    bool has_note = wait->quota.since == wait->since;
    __u64 group = has_note ? wait->quota.group : (__u64)BPF_CORE_READ(task, se.parent);
    if (!group || BPF_CORE_READ(task, prio) < FIRST_FAIR_PRIORITY ||
        (throttles_at_return() && wait->bucket != BUCKET_PREEMPTED))
        return 0;
    struct task_group *limit = (void *)limiting_group(group); /* NOLINT(performance-no-int-to-ptr) */
    if (!limit)
        return 0;
    if (has_note) {
        /* A quota stops a running thread, so the throttled part is taken to come first. */
        if (wait->fraction >= throttled_fraction(&wait->quota, wait->length))
            return 0;
    } else if (!was_throttled_at(group, (__u64)limit, wait->age) &&
               !(cause->kind == CAUSE_IDLE_CPU && wait->age > SLOWEST_IDLE_EXIT &&
                 age_of_throttling(group) < RECENT_THROTTLING)) {
        return 0;
    }
    cause->kind = CAUSE_QUOTA;
    cause->detail = cgroup_id(BPF_CORE_READ(limit, css.cgroup));
    return 0;
}

/* Steps by the golden ratio, which spreads a thread's moments more evenly than chance would. */
static __always_inline __u64 next_fraction(struct offcpu_totals *totals)
{
    const __u32 step = 0x9e3779b9;
    return (totals->moments_drawn++ + (__u32)totals->thread.first_serial) * step / FRACTION_ONE;
}

/* For a record whose wait so far is `stretch`, which ended `delay` nanoseconds ago. */
static __always_inline void add_runnable_cause(struct offcpu_record *record, struct offcpu_totals *totals,
                                               struct task_struct *task, struct offcpu_sums stretch,
                                               __u64 delay)
{
    if (!settings.causes)
        return;
    _Static_assert(sizeof(struct runnable_time) <= sizeof(record->workspace), "it fits");
    struct runnable_time *wait = (void *)record->workspace;
    wait->length = totals->bucket < BUCKET_UNINTERRUPTIBLE ? stretch.time : stretch.queued;
    wait->task = (__u64)task;
    wait->cpu = task->thread_info.cpu;
    wait->fraction = next_fraction(totals);
    wait->age = delay + wait->length - wait->length * wait->fraction / FRACTION_ONE;
    wait->moment = scheduler_clock(task) - wait->age;
    wait->since = totals->since;
    wait->migrated_at = totals->migrated_at;
    wait->earlier_cpu = totals->earlier_cpu;
    wait->bucket = totals->bucket;
    wait->quota = totals->quota;
    find_rival(&record->runnable, wait);
    find_quota(&record->runnable, wait);
}

/* For a record of a wait that has not ended. */
static __always_inline void add_runnable_cause_so_far(struct offcpu_record *record,
                                                      struct offcpu_totals *totals, struct task_struct *task)
{
    if (settings.causes)
        add_runnable_cause(record, totals, task,
                           stretch_of(totals, record->time, queued_time(totals, task, record->time)), 0);
}

/* A new thread's wait for its first CPU has no stack, so it gets a record only for its cause. */
static __always_inline bool wants_first_rival(__u32 bucket)
{
    return settings.causes && settings.states & 1 << OFFCPU_QUEUED && bucket == BUCKET_STARTING;
}

/* For a task that is being moved to another CPU. If it was waiting for this one, its rivals so far ran here.
 */
static __always_inline void note_migration(struct task_struct *task)
{
    struct offcpu_totals *totals =
        settings.causes && BPF_CORE_READ_BITFIELD_PROBED(task, on_rq) ? totals_of(task) : NULL;
    if (!totals)
        return;
    totals->earlier_cpu = task->thread_info.cpu;
    totals->migrated_at = scheduler_clock(task);
}

#endif
