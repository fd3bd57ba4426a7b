/* Each thread's exact totals: the maps that hold them, their seqlock, and adding time to them. */
#ifndef BS_BPF_OFFCPU_TOTALS_H
#define BS_BPF_OFFCPU_TOTALS_H

#include "offcpu_unseen.h"
#include "target_choice.h"
#include "user_stacks.h"

enum {
    TASK_UNINTERRUPTIBLE = 0x2,
    TASK_DEAD = 0x80,
    TASK_NOLOAD = 0x400,
    TASK_RTLOCK_WAIT = 0x1000,
};

const volatile struct offcpu_settings settings;
volatile struct offcpu_controls controls;
struct offcpu_report report;

struct {
    __uint(type, BPF_MAP_TYPE_TASK_STORAGE);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, int);
    __type(value, struct offcpu_totals);
} offcpu_threads SEC(".maps");

/* The totals of threads that have ended or got new labels, by serial, until the host takes them. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, __u64);
    __type(value, struct offcpu_totals);
} offcpu_saved SEC(".maps");

#define READ_ONCE(place) (*(volatile typeof(place) *)&(place))

/* x86 keeps loads in order, and stores too. Elsewhere an exchange is the only barrier that BPF has. */
static __always_inline void fence(void)
{
#ifndef __TARGET_ARCH_x86
    __u64 unused = 0;
    __sync_lock_test_and_set(&unused, 1);
#endif
    asm volatile("" ::: "memory");
}

/*
 * The sequence is odd during a change, so that a reader can detect an inconsistent copy. No writer waits for
 * the lock. It is already held only if an iterator is relabelling the thread.
 */
static __always_inline bool seqlock_try_lock(struct offcpu_totals *totals)
{
    __u64 sequence = READ_ONCE(totals->sequence);
    return !(sequence & 1) && __sync_bool_compare_and_swap(&totals->sequence, sequence, sequence + 1);
}

/* For an exec or an exit, which must not be missed. */
static __always_inline void seqlock_force_lock(struct offcpu_totals *totals)
{
    if (!seqlock_try_lock(totals))
        totals->sequence |= 1;
}

static __always_inline void seqlock_unlock(struct offcpu_totals *totals)
{
    fence();
    totals->sequence = (totals->sequence | 1) + 1;
    fence();
}

static __always_inline struct offcpu_totals *totals_of(struct task_struct *task)
{
    if (!task->bpf_storage)
        return NULL;
    struct offcpu_totals *totals = bpf_task_storage_get(&offcpu_threads, task, NULL, 0);
    return totals && totals->run == controls.run && totals->status != TOTALS_CLOSED ? totals : NULL;
}

static __always_inline struct offcpu_bucket *bucket_of(struct offcpu_totals *totals)
{
    __u64 index = totals->bucket;
    return index < OFFCPU_BUCKETS ? &totals->buckets[at_most(index, OFFCPU_BUCKETS - 1)] : NULL;
}

static __always_inline bool counts_on(const struct offcpu_totals *totals, __u32 cpu)
{
    if (!totals->in_cgroup || totals->awaits_exec)
        return false;
    return !settings.by_cpu || settings.cpus[cpu / 8 % sizeof(settings.cpus)] >> cpu % 8 & 1;
}

static __always_inline bool is_on_cpu(struct task_struct *task)
{
    return BPF_CORE_READ_BITFIELD_PROBED(task, on_cpu);
}

static __always_inline __u64 hash_of_call_site(struct task_struct *task)
{
    struct pt_regs *registers = (void *)bpf_task_pt_regs(task);
#ifdef __TARGET_ARCH_arm64
    __u64 counter = registers->pc;
#else
    __u64 counter = registers->ip;
#endif
    return (registers->sp + (counter << 16)) * 0x9e3779b97f4a7c15ULL;
}

/*
 * `state` is the kernel's, and 0 for a thread that can run. Idle workers wait uninterruptibly, but for work.
 * PREEMPT_RT has a state of its own for the locks on which other kernels spin, and /proc shows it as D.
 */
static __always_inline __u32 bucket_for(struct task_struct *task, __u32 state)
{
    if (!state)
        return BUCKET_PREEMPTED;
    if ((state & (TASK_UNINTERRUPTIBLE | TASK_NOLOAD)) == TASK_UNINTERRUPTIBLE || state & TASK_RTLOCK_WAIT)
        return BUCKET_UNINTERRUPTIBLE + (hash_of_call_site(task) >> 63);
    return BUCKET_SLEEPING + (hash_of_call_site(task) >> 61);
}

/* What schedstat will show once the task is on a CPU. */
static __always_inline __u64 run_delay_of(struct task_struct *task)
{
    if (!keeps_queue_times(task))
        return 0;
    __u64 queued_at = task->sched_info.last_queued;
    __s64 waiting = queued_at ? (__s64)(task->se.cfs_rq->rq->clock - queued_at) : 0;
    return task->sched_info.run_delay + (waiting > 0 ? waiting : 0);
}

/* How long the thread has been queued in its open wait, as of `now`. */
static __always_inline __s64 queued_time(const struct offcpu_totals *totals, struct task_struct *task,
                                         __u64 now)
{
    if (totals->times_wakeup)
        return totals->woken_at ? (__s64)(now - totals->woken_at) : 0;
    return (__s64)(run_delay_of(task) - totals->run_delay);
}

static __always_inline bool is_waiting(const struct offcpu_totals *totals)
{
    return totals->bucket != BUCKET_RUNNING && totals->bucket != BUCKET_NONE;
}

/* Whether the thread runs while its totals are still in a wait, because the kernel hid the switch to it. */
static __always_inline bool runs_unseen(const struct offcpu_totals *totals, struct task_struct *task)
{
    return keeps_queue_times(task) && is_waiting(totals) && task->sched_info.last_arrival > totals->left_at &&
           is_on_cpu(task);
}

/* The part of the current stretch that lies between the window's start and `until`. */
static __always_inline struct offcpu_sums stretch_of(const struct offcpu_totals *totals, __u64 until,
                                                     __s64 queued)
{
    __u64 from = controls.started_at;
    if (from < totals->since)
        from = totals->since;
    if (until <= from)
        return (struct offcpu_sums){0};
    if (queued < 0 || totals->bucket < BUCKET_UNINTERRUPTIBLE)
        queued = 0;
    if ((__u64)queued > until - from)
        queued = (__s64)(until - from);
    return (struct offcpu_sums){until - from - queued, queued, 1};
}

static __always_inline void add_to(struct offcpu_sums *sum, const struct offcpu_sums *stretch)
{
    sum->time += stretch->time;
    sum->queued += stretch->queued;
    sum->count += stretch->count;
}

/* Adds the current stretch to its bucket, up to `now` or the window's end. None of it counts as queued. */
static __always_inline void add_current_stretch(struct offcpu_totals *totals, __u64 now)
{
    struct offcpu_bucket *bucket = bucket_of(totals);
    if (controls.frozen)
        now = controls.snapshot_at;
    struct offcpu_sums stretch = stretch_of(totals, now, 0);
    if (bucket)
        add_to(&bucket->all, &stretch);
    if (totals->since < now)
        totals->since = now;
}

static __always_inline void identify(struct offcpu_thread *thread, struct task_struct *task)
{
    thread->tid = thread_id_in(task, view);
    thread->pid = process_id(task);
    BPF_CORE_READ_INTO(&thread->comm, task, comm);
}

static __noinline void note_cgroup(struct offcpu_totals *totals, struct task_struct *task)
{
    totals->moves_until = bpf_ktime_get_ns();
    totals->css_set = (__u64)BPF_CORE_READ(task, cgroups);
    struct cgroup *cgroup = cgroup_of(task, targets.unified);
    totals->thread.cgroup = cgroup_id(cgroup);
    totals->in_cgroup = in_target_cgroup(cgroup);
}

/* Zeroes the totals and gives them a new serial. The state of sampling is kept. */
static __noinline void reset_totals(struct offcpu_totals *totals)
{
    for (int i = 0; i < OFFCPU_BUCKETS; i++) {
        struct offcpu_bucket *bucket = &totals->buckets[i];
        bucket->all = bucket->brief = (struct offcpu_sums){0};
        bucket->lost = 0;
    }
    totals->used = false;
    totals->thread.serial = __sync_add_and_fetch(&report.serials, 1);
}

/* Called for a new thread and after an exec, so that the first waits are all sampled. */
static __noinline void begin_program(struct offcpu_totals *totals, struct task_struct *task)
{
    for (int i = 0; i < OFFCPU_BUCKETS; i++)
        totals->buckets[i].last_at = totals->buckets[i].owed = 0;
    totals->thread.first_serial = totals->thread.serial;
    totals->execs = task->self_exec_id;
    identify(&totals->thread, task);
    __builtin_memcpy(totals->next_comm, totals->thread.comm, sizeof(totals->next_comm));
    __builtin_memcpy(totals->seen_comm, totals->thread.comm, sizeof(totals->seen_comm));
}

/*
 * Saves a copy for the host. A second copy overwrites the first, so it cannot fail. The status is set last.
 */
static __noinline bool save_totals(struct offcpu_totals *totals, enum offcpu_totals_status status)
{
    if (!totals->used)
        return true;
    __u64 serial = totals->thread.serial;
    struct offcpu_totals *copy = bpf_map_lookup_elem(&offcpu_saved, &serial);
    totals->until = totals->since;
    if (copy)
        bpf_probe_read_kernel(copy, sizeof(*copy), totals);
    else if (bpf_map_update_elem(&offcpu_saved, &serial, totals, BPF_NOEXIST) == 0)
        copy = bpf_map_lookup_elem(&offcpu_saved, &serial);
    if (!copy)
        return false;
    fence();
    copy->status = status;
    __sync_fetch_and_add(&report.saved, 1);
    return true;
}

/* Lets the host take totals that were saved as TOTALS_CLOSING. */
static __always_inline void close_saved(__u64 serial)
{
    struct offcpu_totals *copy = bpf_map_lookup_elem(&offcpu_saved, &serial);
    if (!copy)
        return;
    copy->status = TOTALS_CLOSED;
    __sync_fetch_and_add(&report.saved, 1);
}

/* If a thread's totals cannot be saved, its time is still counted, by state alone. */
static __noinline void add_to_unsaved(struct offcpu_totals *totals)
{
    for (__u32 i = 0; i < OFFCPU_BUCKETS; i++) {
        __sync_fetch_and_add(&report.unsaved[offcpu_state_of(i)], totals->buckets[i].all.time);
        __sync_fetch_and_add(&report.unsaved[OFFCPU_QUEUED], totals->buckets[i].all.queued);
    }
    __sync_fetch_and_add(&report.lost_threads, 1);
}

/* Saves the totals and starts new ones. If there is no room to save them, the old ones continue. */
static __noinline bool rotate_totals(struct offcpu_totals *totals, enum offcpu_totals_status status)
{
    if (!save_totals(totals, status))
        return false;
    reset_totals(totals);
    return true;
}

/* Before Linux 7.0, never called under the scheduler's own lock, where an allocation could wake a task. */
static __always_inline struct offcpu_totals *new_totals(struct task_struct *task, enum target_role role)
{
    struct offcpu_totals *totals =
        bpf_task_storage_get(&offcpu_threads, task, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);
    if (!totals)
        return NULL;
    reset_totals(totals);
    totals->renamed_at = totals->left_in = totals->relabel_failed = 0;
    begin_program(totals, task);
    note_cgroup(totals, task);
    totals->span.innermost = totals->span.of_wait = totals->span.holds_call = 0;
    totals->sequence = 2;
    totals->scanned = totals->put_off = totals->sample_weight = 0;
    totals->status = TOTALS_OPEN;
    totals->role = role;
    totals->random = (__u64)bpf_get_prandom_u32() << 32;
    totals->run_delay = run_delay_of(task);
    totals->times_wakeup = !keeps_queue_times(task) || (task->__state && task->sched_info.last_queued);
    totals->woken_at = totals->left_at = 0;
    totals->wakeup.time = totals->call_site = 0;
    totals->since = bpf_ktime_get_ns();
    return totals;
}

/* Makes the totals visible to the other programs. */
static __always_inline void publish(struct offcpu_totals *totals, __u32 bucket, __u32 cpu)
{
    totals->used = counts_on(totals, cpu);
    totals->bucket = totals->used ? bucket : BUCKET_NONE;
    fence();
    totals->run = controls.run;
}

#endif
