/* Each thread's exact totals. */
#ifndef BS_BPF_OFFCPU_BOOKS_H
#define BS_BPF_OFFCPU_BOOKS_H

#include "offcpu.h"
#include "tasks.h"

enum {
    TASK_UNINTERRUPTIBLE = 0x2,
    TASK_DEAD = 0x80,
    TASK_NOLOAD = 0x400,
    TASK_RTLOCK_WAIT = 0x1000,
    PF_IO_WORKER = 0x10,
    PF_KTHREAD = 0x200000,
    MAX_CGROUP_DEPTH = 64,
};

const volatile struct offcpu_settings settings;
volatile struct offcpu_controls controls;
struct offcpu_report report;
/* Without `used`, clang splits it into fields that its own BTF does not describe. */
static struct pid_view view __attribute__((used));

struct {
    __uint(type, BPF_MAP_TYPE_TASK_STORAGE);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, int);
    __type(value, struct offcpu_books);
} offcpu_threads SEC(".maps");

/* The books of threads that have ended, by serial, until the host takes them. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, __u64);
    __type(value, struct offcpu_books);
} offcpu_filed SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __type(key, struct offcpu_wanted);
    __type(value, __u8);
} offcpu_wanted SEC(".maps");

#define READ_ONCE(place) (*(volatile typeof(place) *)&(place))

/* In assembly, because clang would test one copy of the value and use another, which the verifier refuses. */
#define at_most(value, limit)                                                                                \
    ({                                                                                                       \
        __u64 bounded = (value);                                                                             \
        asm volatile("if %0 <= %1 goto +1; %0 = %1" : "+r"(bounded) : "i"(limit));                           \
        bounded;                                                                                             \
    })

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
 * The sequence is odd during a change, so that a reader can tell a torn copy. Nobody waits for this lock. It
 * is taken already only if the thread was preempted in one of our hooks, or a walk is relabelling it.
 */
static __always_inline bool try_lock(struct offcpu_books *books)
{
    __u64 sequence = READ_ONCE(books->sequence);
    return !(sequence & 1) && __sync_bool_compare_and_swap(&books->sequence, sequence, sequence + 1);
}

/* For an exec or an exit, which must not be missed. */
static __always_inline void force_lock(struct offcpu_books *books)
{
    if (!try_lock(books))
        books->sequence |= 1;
}

static __always_inline void unlock(struct offcpu_books *books)
{
    fence();
    books->sequence = (books->sequence | 1) + 1;
    fence();
}

static __always_inline struct offcpu_books *books_of(struct task_struct *task)
{
    if (!task->bpf_storage)
        return NULL;
    struct offcpu_books *books = bpf_task_storage_get(&offcpu_threads, task, NULL, 0);
    return books && books->run == controls.run && books->standing != BOOKS_CLOSED ? books : NULL;
}

static __always_inline struct offcpu_account *account_of(struct offcpu_books *books)
{
    __u64 index = books->account;
    return index < OFFCPU_ACCOUNTS ? &books->accounts[at_most(index, OFFCPU_ACCOUNTS - 1)] : NULL;
}

static __always_inline bool is_wanted(__u64 kind, __u64 id)
{
    struct offcpu_wanted key = {kind, id};
    return bpf_map_lookup_elem(&offcpu_wanted, &key);
}

static __always_inline bool counts_on(const struct offcpu_books *books, __u32 cpu)
{
    if (!books->in_cgroup || books->held)
        return false;
    return !settings.by_cpu || settings.cpus[cpu / 8 % sizeof(settings.cpus)] >> cpu % 8 & 1;
}

static __always_inline bool has_user_side(struct task_struct *task)
{
    return task->mm && !(task->flags & (PF_KTHREAD | PF_IO_WORKER));
}

static __always_inline bool is_on_cpu(struct task_struct *task)
{
    return BPF_CORE_READ_BITFIELD_PROBED(task, on_cpu);
}

static __always_inline __u64 place_of(struct task_struct *task)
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
static __always_inline __u32 account_for(struct task_struct *task, __u32 state)
{
    if (!state)
        return ACCOUNT_PREEMPTED;
    if ((state & (TASK_UNINTERRUPTIBLE | TASK_NOLOAD)) == TASK_UNINTERRUPTIBLE || state & TASK_RTLOCK_WAIT)
        return ACCOUNT_UNINTERRUPTIBLE + (place_of(task) >> 63);
    return ACCOUNT_SLEEPING + (place_of(task) >> 61);
}

static __always_inline bool keeps_queue_times(struct task_struct *task)
{
    return bpf_core_field_exists(task->sched_info.run_delay) && bpf_core_field_exists(task->se.cfs_rq);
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

/* For how long the open wait has been queued by `now`. */
static __always_inline __s64 queued_time(const struct offcpu_books *books, struct task_struct *task,
                                         __u64 now)
{
    if (books->times_wakeup)
        return books->woken_at ? (__s64)(now - books->woken_at) : 0;
    return (__s64)(run_delay_of(task) - books->run_delay);
}

/* The part of the present span that lies between the window's start and `until`. */
static __always_inline struct offcpu_tally span_of(const struct offcpu_books *books, __u64 until,
                                                   __s64 queued)
{
    __u64 from = controls.started_at;
    if (from < books->since)
        from = books->since;
    if (until <= from)
        return (struct offcpu_tally){0};
    if (queued < 0 || books->account < ACCOUNT_UNINTERRUPTIBLE)
        queued = 0;
    if ((__u64)queued > until - from)
        queued = (__s64)(until - from);
    return (struct offcpu_tally){until - from - queued, queued, 1};
}

static __always_inline void add_to(struct offcpu_tally *sum, const struct offcpu_tally *span)
{
    sum->time += span->time;
    sum->queued += span->queued;
    sum->count += span->count;
}

/* Books the present span, which is not a wait whose queueing matters, up to `now` or the window's end. */
static __always_inline void charge(struct offcpu_books *books, __u64 now)
{
    struct offcpu_account *account = account_of(books);
    if (controls.frozen)
        now = controls.cut_at;
    struct offcpu_tally span = span_of(books, now, 0);
    if (account)
        add_to(&account->all, &span);
    if (books->since < now)
        books->since = now;
}

static __always_inline void identify(struct offcpu_thread *thread, struct task_struct *task)
{
    thread->tid = thread_id_in(task, view);
    thread->pid = thread_id_in(BPF_CORE_READ(task, group_leader), view);
    BPF_CORE_READ_INTO(&thread->comm, task, comm);
}

static __noinline void note_cgroup(struct offcpu_books *books, struct task_struct *task)
{
    books->css_set = (__u64)BPF_CORE_READ(task, cgroups);
    struct cgroup *cgroup = cgroup_of(task, settings.unified);
    books->thread.cgroup = cgroup_id(cgroup);
    bool inside = !settings.by_cgroup;
    for (int depth = 0; settings.by_cgroup && cgroup && !inside && depth < MAX_CGROUP_DEPTH; depth++) {
        inside = is_wanted(WANTED_CGROUP, cgroup_id(cgroup));
        cgroup = cgroup_parent(cgroup);
    }
    books->in_cgroup = inside;
}

/* Starts blank books under a new serial. The pace of sampling goes on. */
static __noinline void reopen(struct offcpu_books *books)
{
    for (int i = 0; i < OFFCPU_ACCOUNTS; i++) {
        struct offcpu_account *account = &books->accounts[i];
        account->all = account->brief = (struct offcpu_tally){0};
        account->lost = 0;
    }
    books->used = false;
    books->thread.serial = __sync_add_and_fetch(&report.serials, 1);
}

/* For a new thread or program, whose first waits are all sampled. */
static __noinline void begin_program(struct offcpu_books *books, struct task_struct *task)
{
    for (int i = 0; i < OFFCPU_ACCOUNTS; i++)
        books->accounts[i].last_at = 0;
    books->thread.first_serial = books->thread.serial;
    identify(&books->thread, task);
}

/* Hands the host a copy. A second one is written in place, and marked last, so that it cannot fail. */
static __noinline bool file_books(struct offcpu_books *books, enum offcpu_standing standing)
{
    if (!books->used)
        return true;
    __u64 serial = books->thread.serial;
    struct offcpu_books *copy = bpf_map_lookup_elem(&offcpu_filed, &serial);
    books->until = books->since;
    if (copy)
        bpf_probe_read_kernel(copy, sizeof(*copy), books);
    else if (bpf_map_update_elem(&offcpu_filed, &serial, books, BPF_NOEXIST) == 0)
        copy = bpf_map_lookup_elem(&offcpu_filed, &serial);
    if (!copy)
        return false;
    fence();
    copy->standing = standing;
    __sync_fetch_and_add(&report.filed, 1);
    return true;
}

/* Lets the host take books that were filed as BOOKS_CLOSING. */
static __always_inline void close_filed(__u64 serial)
{
    struct offcpu_books *copy = bpf_map_lookup_elem(&offcpu_filed, &serial);
    if (!copy)
        return;
    copy->standing = BOOKS_CLOSED;
    __sync_fetch_and_add(&report.filed, 1);
}

/* The time of a thread that found no room stays in the totals, without its names. */
static __noinline void write_off(struct offcpu_books *books)
{
    for (__u32 i = 0; i < OFFCPU_ACCOUNTS; i++) {
        __sync_fetch_and_add(&report.unfiled[offcpu_state_of(i)], books->accounts[i].all.time);
        __sync_fetch_and_add(&report.unfiled[OFFCPU_QUEUED], books->accounts[i].all.queued);
    }
    __sync_fetch_and_add(&report.lost_threads, 1);
}

/* Ends one set of books and starts the next. Without room to file it, the same set goes on. */
static __noinline bool turn_over(struct offcpu_books *books, enum offcpu_standing standing)
{
    if (!file_books(books, standing))
        return false;
    reopen(books);
    return true;
}

/* Never called from sched_switch, where an allocation could wake a task under the scheduler's own lock. */
static __always_inline struct offcpu_books *new_books(struct task_struct *task)
{
    struct offcpu_books *books =
        bpf_task_storage_get(&offcpu_threads, task, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);
    if (!books) {
        __sync_fetch_and_add(&report.untracked, 1);
        return NULL;
    }
    reopen(books);
    books->renamed_at = books->left_in = books->relabel_failed = 0;
    begin_program(books, task);
    note_cgroup(books, task);
    books->sequence = 2;
    books->scanned = books->odds = books->dropped = 0;
    books->standing = BOOKS_OPEN;
    books->random = (__u64)bpf_get_prandom_u32() << 32;
    books->run_delay = run_delay_of(task);
    books->times_wakeup = !keeps_queue_times(task) || (task->__state && task->sched_info.last_queued);
    books->woken_at = 0;
    books->since = bpf_ktime_get_ns();
    return books;
}

/* From here on the other programs see the books. */
static __always_inline void publish(struct offcpu_books *books, __u32 account, __u32 cpu)
{
    books->used = counts_on(books, cpu);
    books->account = books->used ? account : ACCOUNT_NONE;
    fence();
    books->run = controls.run;
}

#endif
