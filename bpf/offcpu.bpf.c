/* Off-CPU recording: exact totals at every switch, and stacks for a sample of the waits. */
#include "offcpu_walks.h"

char LICENSE[] SEC("license") = "GPL";

enum {
    CLONE_THREAD = 0x10000,
    /* The usual gap follows about this many waits, and a quiet account starts at this many paces. */
    GAP_MEMORY = 16,
    MAX_ODDS = 1 << 30,
};

/*
 * Draws whether a wait that begins now is sampled, and gives how many it then stands for. The chance depends
 * only on earlier waits, never on this one, which is what keeps the weighted samples unbiased.
 */
static __always_inline __u32 draw_odds(struct offcpu_books *books, struct offcpu_account *account, __u64 now)
{
    __u64 pace = controls.pace, quiet = GAP_MEMORY * pace;
    __u64 usual = account->last_at ? account->gap : quiet, gap = now - account->last_at;
    account->gap = usual - usual / GAP_MEMORY + (gap < quiet ? gap : quiet) / GAP_MEMORY + 1;
    account->last_at = now;
    if (account->gap >= pace)
        return ODDS_ONE;
    books->random = books->random * 6364136223846793005ULL + 1442695040888963407ULL;
    if ((books->random >> 36) * pace >> 28 >= account->gap)
        return 0;
    __u64 odds = pace * ODDS_ONE / account->gap;
    return odds < MAX_ODDS ? odds : MAX_ODDS;
}

/* The user stack can be copied only now, before the wait's length is known. */
static __noinline bool send_begin(struct offcpu_books *books, struct task_struct *task, __u64 now)
{
    if (!has_user_side(task))
        return true;
    struct offcpu_record *record = scratch(SCRATCH_SWITCH);
    if (!record || !has_room_for_stack())
        return false;
    start_record(record, RECORD_BEGIN, books, task, now);
    record->wait += 2;
    add_user_stack(record, task, false);
    return send_record(record);
}

static __noinline bool send_end(struct offcpu_books *books, struct task_struct *task, __u64 now,
                                const struct offcpu_tally *span, __u32 slot)
{
    struct offcpu_record *record = scratch(slot);
    if (!record)
        return false;
    start_record(record, RECORD_END, books, task, now);
    record->length = *span;
    record->long_wait = controls.long_wait;
    record->clipped = books->since < controls.started_at;
    if (task != bpf_get_current_task_btf())
        add_kernel_stack(record, task);
    record->size = RECORD_UP_TO(kernel) + record->kernel_depth * sizeof(__u64);
    return send_record(record);
}

static __always_inline void begin_wait(struct offcpu_books *books, struct task_struct *task, __u64 now)
{
    struct offcpu_account *account = account_of(books);
    if (!account)
        return;
    books->used = true;
    if (keeps_queue_times(task))
        books->run_delay = task->sched_info.run_delay;
    if (!wants_stack(books->account))
        return;
    books->guessed = !controls.pace;
    books->odds = books->guessed ? 0 : draw_odds(books, account, now);
    if (books->odds && !send_begin(books, task, now)) {
        books->odds = 0;
        books->dropped = true;
    }
    if (!books->odds && !report.stackless)
        report.stackless = true;
}

static __always_inline void end_wait(struct offcpu_books *books, struct task_struct *task, __u64 now,
                                     __u32 slot)
{
    struct offcpu_account *account = account_of(books);
    if (!account)
        return;
    struct offcpu_tally span = span_of(books, now, queued_time(books, task, now));
    __u64 length = span.time + span.queued;
    add_to(&account->all, &span);
    if (length < settings.min_wait && books->since >= controls.started_at)
        add_to(&account->brief, &span);
    else if (!length || !wants_stack(books->account))
        return;
    else if (books->odds || length >= controls.long_wait || books->guessed)
        account->lost += send_end(books, task, now, &span, slot) ? 0 : length;
    else if (books->dropped)
        account->lost += length;
}

/* Whether there is anything to do, and if so takes the books for a change. */
static __always_inline bool begin_change(struct offcpu_books *books, struct task_struct *task, bool runs)
{
    if (controls.frozen || (!books->in_cgroup && !css_set_changed(books, task)))
        return false;
    /* Odd means that a hook which runs in the thread itself was preempted: that time stays running time. */
    if (books->sequence & 1)
        return false;
    if (books->account != ACCOUNT_NONE && (books->account == ACCOUNT_RUNNING) != runs && !books->guessed)
        __sync_fetch_and_add(&report.lost_switches, 1);
    advance(books);
    return true;
}

static __always_inline void begin_span(struct offcpu_books *books, struct task_struct *task, __u64 now)
{
    books->since = now;
    books->odds = books->dropped = books->guessed = 0;
    books->times_wakeup = !keeps_queue_times(task);
    books->woken_at = 0;
    if (css_set_changed(books, task))
        follow_move(books, task);
}

static __always_inline void switch_out(struct offcpu_books *books, struct task_struct *task, __u32 state,
                                       __u64 now)
{
    charge(books, now);
    begin_span(books, task, now);
    books->account = counts_on(books, task->thread_info.cpu) ? account_for(task, state) : ACCOUNT_NONE;
    begin_wait(books, task, now);
    advance(books);
}

static __always_inline void switch_in(struct offcpu_books *books, struct task_struct *task, __u64 now,
                                      __u32 slot)
{
    end_wait(books, task, now, slot);
    begin_span(books, task, now);
    bool counts = counts_on(books, task->thread_info.cpu);
    books->account = counts ? ACCOUNT_RUNNING : ACCOUNT_NONE;
    books->used |= counts;
    advance(books);
}

static __noinline void arrive_late(struct offcpu_books *books, struct task_struct *task, __u32 slot)
{
    if (!keeps_queue_times(task) || !begin_change(books, task, false))
        return;
    __u64 now = bpf_ktime_get_ns(), ran = task->se.cfs_rq->rq->clock - task->sched_info.last_arrival;
    switch_in(books, task, ran < now - books->since ? now - ran : books->since, slot);
}

/*
 * The books of the task that runs. Some kernels leave out an event now and then; if that was its switch in,
 * the scheduler still knows when it came, and only the wait's kernel stack is gone.
 */
static __always_inline struct offcpu_books *books_of_current(struct task_struct *task, __u32 slot)
{
    struct offcpu_books *books = books_of(task);
    if (books && books->account != ACCOUNT_RUNNING && books->account != ACCOUNT_NONE)
        arrive_late(books, task, slot);
    return books;
}

static __noinline void file_exit(struct offcpu_books *books, struct task_struct *task,
                                 enum offcpu_standing standing)
{
    advance(books);
    charge(books, bpf_ktime_get_ns());
    BPF_CORE_READ_INTO(&books->thread.comm, task, comm);
    if (!file_books(books, standing)) {
        write_off(books);
        standing = BOOKS_CLOSED;
    }
    books->standing = standing;
    advance(books);
}

SEC("tp_btf/sched_switch")
int BPF_PROG(offcpu_switch, bool preempt, struct task_struct *prev, struct task_struct *next, __u32 state)
{
    struct offcpu_books *leaving = books_of_current(prev, SCRATCH_SWITCH), *arriving = books_of(next);
    __u64 now = 0;
    if (leaving && state & TASK_DEAD && !preempt) {
        file_exit(leaving, prev, BOOKS_CLOSED);
    } else if (leaving && begin_change(leaving, prev, true)) {
        now = bpf_ktime_get_ns();
        /* A preempted task can carry a sleep state, and so can one that a signal kept from sleeping. */
        switch_out(leaving, prev, preempt || !prev->__state ? 0 : state, now);
    }
    if (arriving && begin_change(arriving, next, false))
        switch_in(arriving, next, now ?: bpf_ktime_get_ns(), SCRATCH_SWITCH);
    return 0;
}

SEC("tp_btf/task_newtask")
int BPF_PROG(offcpu_birth, struct task_struct *task, __u64 clone_flags)
{
    if (settings.by_task) {
        struct offcpu_books *parent = books_of(bpf_get_current_task_btf());
        if (!parent || parent->alone || !(settings.inherit || clone_flags & CLONE_THREAD))
            return 0;
    }
    struct offcpu_books *books = thread_id_in(task, view) && !controls.frozen ? new_books(task) : NULL;
    if (books)
        publish(books, ACCOUNT_STARTING, bpf_get_smp_processor_id());
    return 0;
}

/* What came before an exec stays under the old name. */
SEC("tp_btf/sched_process_exec")
int BPF_PROG(offcpu_exec, struct task_struct *task)
{
    struct offcpu_books *books = books_of_current(task, SCRATCH_EXEC);
    if (!books || controls.frozen)
        return 0;
    advance(books);
    charge(books, bpf_ktime_get_ns());
    books->held = false;
    turn_over(books, task);
    bool counts = counts_on(books, task->thread_info.cpu);
    books->account = counts ? ACCOUNT_RUNNING : ACCOUNT_NONE;
    books->used |= counts;
    advance(books);
    return 0;
}

/* A thread leaves the list of tasks before its last switch, so its books are filed now as well. */
SEC("tp_btf/sched_process_exit")
int BPF_PROG(offcpu_exit, struct task_struct *task)
{
    struct offcpu_books *books = books_of_current(task, SCRATCH_EXIT);
    if (books)
        file_exit(books, task, BOOKS_EXITING);
    return 0;
}

/*
 * From Linux 6.12 a thread can stay on its run queue for a while after it fell asleep. If it is moved to
 * another CPU meanwhile, sched_info can count its whole sleep as queued, so we time that wake-up
 * ourselves.
 */
SEC("tp_btf/sched_migrate_task")
int BPF_PROG(offcpu_migrate, struct task_struct *task)
{
    if (!bpf_core_field_exists(task->se.sched_delayed) || !task->se.sched_delayed)
        return 0;
    struct offcpu_books *books = books_of(task);
    if (books)
        books->times_wakeup = true;
    return 0;
}

SEC("tp_btf/sched_wakeup")
int BPF_PROG(offcpu_queue, struct task_struct *task)
{
    struct offcpu_books *books = books_of(task);
    if (books && books->times_wakeup && !books->woken_at)
        books->woken_at = bpf_ktime_get_ns();
    return 0;
}

SEC("tp_btf/sched_waking")
int BPF_PROG(offcpu_wake, struct task_struct *task)
{
    struct offcpu_books *books = books_of(task);
    if (!books || books->account < ACCOUNT_UNINTERRUPTIBLE || !wants_stack(books->account) || controls.frozen)
        return 0;
    __u64 now = bpf_ktime_get_ns();
    if (!books->odds && !books->guessed && now - books->since < controls.long_wait)
        return 0;
    struct offcpu_record *record = scratch(SCRATCH_WAKE);
    if (!record || !has_room_for_stack())
        return 0;
    struct task_struct *waker = bpf_get_current_task_btf();
    start_record(record, RECORD_WAKER, books, task, now);
    identify(&record->waker, waker);
    set_kernel_depth(record, bpf_get_stack(ctx, record->kernel, sizeof(record->kernel), 0));
    if (record->waker.pid)
        add_user_stack(record, waker, false);
    send_record(record);
    return 0;
}

/* Whole CPUs are sampled and the targets picked here: a timer for each thread would be reset at every switch.
 */
SEC("perf_event")
int offcpu_tick(void *context)
{
    struct offcpu_books *books = bpf_task_storage_get(&offcpu_threads, bpf_get_current_task_btf(), NULL, 0);
    return books && books->run == controls.run && books->account == ACCOUNT_RUNNING;
}
