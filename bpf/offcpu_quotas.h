/*
 * Tells whether a cgroup's CPU quota held a thread back. No tracepoint marks that, but each run queue of a
 * cgroup notes when it was last throttled, and for how long in all. It does so by the load tracker's clock,
 * which can run slow on a busy CPU. An age is a time before the present.
 */
#ifndef BS_BPF_OFFCPU_QUOTAS_H
#define BS_BPF_OFFCPU_QUOTAS_H

#include "kernel_quotas.h"
#include "offcpu_totals.h"

enum {
    /* Fractions are in units of one over this. */
    FRACTION_ONE = 1 << 16,
    MAX_QUOTA_DEPTH = 8,
    FIRST_FAIR_PRIORITY = 100,
    /* The run queues that one quota stops are stopped within this many nanoseconds. */
    SAME_THROTTLING = 1000 * 1000,
};

static __always_inline bool has_quotas(void)
{
    struct cfs_rq___quota *queue = NULL;
    return bpf_core_field_exists(queue->throttled_clock_pelt_time);
}

/* Such a kernel lets a thread that is woken in a throttled cgroup run until it leaves the kernel. */
static __always_inline bool throttles_at_return(void)
{
    struct cfs_rq___quota *queue = NULL;
    return bpf_core_field_exists(queue->pelt_clock_throttled);
}

/* For a thread that is being preempted. */
static __always_inline void note_quota(struct offcpu_totals *totals, struct task_struct *task)
{
    struct sched_entity___quota *entity = &((struct task_struct___quota *)task)->se;
    if (!has_quotas() || !entity->parent)
        return;
    struct cfs_rq___quota *queue = entity->cfs_rq;
    totals->quota.since = totals->since;
    totals->quota.group = (__u64)entity->parent;
    totals->quota.clock = queue->rq->clock_pelt - queue->rq->lost_idle_time;
    totals->quota.throttled = queue->throttled_clock_pelt_time;
}

/* `group` is the address of a cgroup's scheduling entity on one CPU. */
static __always_inline struct cfs_rq___quota *queue_of(__u64 group)
{
    struct sched_entity___quota *entity = (void *)group; /* NOLINT(performance-no-int-to-ptr) */
    return BPF_CORE_READ(entity, my_q);
}

static __always_inline __u64 load_clock(struct cfs_rq___quota *queue)
{
    struct rq___quota *cpu = BPF_CORE_READ(queue, rq);
    return BPF_CORE_READ(cpu, clock_pelt) - BPF_CORE_READ(cpu, lost_idle_time);
}

static __always_inline bool is_throttled(struct cfs_rq___quota *queue)
{
    if (throttles_at_return())
        return BPF_CORE_READ_BITFIELD_PROBED(queue, pelt_clock_throttled);
    return BPF_CORE_READ(queue, throttle_count) > 0;
}

/*
 * The task group whose quota last stopped `group`, or 0 if it has no quota. A quota stops the cgroups below
 * it too, so this is the outermost that has one and was stopped then.
 */
__noinline __u64 limiting_group(__u64 group)
{
    struct cfs_rq___quota *queue = queue_of(group);
    __u64 stopped_at = BPF_CORE_READ(queue, throttled_clock_pelt), found = 0;
    for (int depth = 0; group && depth < MAX_QUOTA_DEPTH; depth++) {
        struct sched_entity___quota *entity = (void *)group; /* NOLINT(performance-no-int-to-ptr) */
        queue = queue_of(group);
        if (BPF_CORE_READ(queue, runtime_enabled) &&
            (!found || BPF_CORE_READ(queue, throttled_clock_pelt) + SAME_THROTTLING >= stopped_at))
            found = (__u64)BPF_CORE_READ(queue, tg);
        group = (__u64)BPF_CORE_READ(entity, parent);
    }
    return found;
}

/* The fraction of a wait of this length for which a preempted thread was throttled. */
static __always_inline __u64 throttled_fraction(const struct offcpu_quota_note *note, __u64 length)
{
    struct cfs_rq___quota *queue = queue_of(note->group);
    __u64 throttled = BPF_CORE_READ(queue, throttled_clock_pelt_time) - note->throttled;
    if (!is_throttled(queue))
        return throttled * FRACTION_ONE / (load_clock(queue) - note->clock + 1);
    /* The clock of an idle CPU is not kept up to date. */
    __s64 allowed = (__s64)(BPF_CORE_READ(queue, throttled_clock_pelt) - note->clock - throttled);
    allowed = allowed > 0 ? allowed : 0;
    return (__u64)allowed < length ? (length - allowed) * FRACTION_ONE / length : 0;
}

/* The age at which the group's last throttling began. */
static __always_inline __u64 age_of_throttling(__u64 group)
{
    struct cfs_rq___quota *queue = queue_of(group);
    __u64 stopped_at = BPF_CORE_READ(queue, throttled_clock_pelt);
    return stopped_at ? load_clock(queue) - stopped_at : ~0ULL;
}

/* For a wait that has no note. The last throttling is taken to have ended with its period. */
static __always_inline bool was_throttled_at(__u64 group, __u64 limiting, __u64 age)
{
    if (is_throttled(queue_of(group)))
        return true;
    struct task_group *limit = (void *)limiting; /* NOLINT(performance-no-int-to-ptr) */
    __u64 began = age_of_throttling(group), period = BPF_CORE_READ(limit, cfs_bandwidth.period);
    __u64 refilled =
        bpf_ktime_get_ns() + period - BPF_CORE_READ(limit, cfs_bandwidth.period_timer._softexpires);
    __u64 lasted = began < refilled ? began : (began - refilled) % period;
    return age <= began && age >= began - lasted;
}

#endif
