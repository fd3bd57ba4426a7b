/* What a switch does to a thread's books: it ends one span, of running or waiting, and begins the next. */
#ifndef BS_BPF_OFFCPU_SPANS_H
#define BS_BPF_OFFCPU_SPANS_H

#include "offcpu_records.h"

enum {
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

/* A wait ends when its thread gets a CPU. Its first part ends when the thread gets new labels. */
struct wait_end {
    __u64 time;
    __s64 queued;
    __u32 slot; /* of the scratch record */
    bool goes_on;
    struct offcpu_tally span; /* filled by end_wait */
};

static __noinline bool send_end(struct offcpu_books *books, struct task_struct *task,
                                const struct wait_end *end)
{
    struct offcpu_record *record = scratch(end->slot);
    if (!record)
        return false;
    start_record(record, RECORD_END, books, task, end->time);
    record->length = end->span;
    record->long_wait = controls.long_wait;
    record->clipped = books->since < controls.started_at;
    record->goes_on = end->goes_on;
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

static __always_inline void end_wait(struct offcpu_books *books, struct task_struct *task,
                                     struct wait_end *end)
{
    struct offcpu_account *account = account_of(books);
    if (!account)
        return;
    end->span = span_of(books, end->time, end->queued);
    __u64 length = end->span.time + end->span.queued;
    add_to(&account->all, &end->span);
    if (length < settings.min_wait && books->since >= controls.started_at)
        add_to(&account->brief, &end->span);
    else if (!length || !wants_stack(books->account))
        return;
    else if (books->odds || length >= controls.long_wait || books->guessed)
        account->lost += send_end(books, task, end) ? 0 : length;
    else if (books->dropped)
        account->lost += length;
}

/* Whether there is anything to do, and if so locks the books. */
static __always_inline bool begin_change(struct offcpu_books *books, bool runs)
{
    if (controls.frozen || !books->in_cgroup || !try_lock(books))
        return false;
    if (books->account != ACCOUNT_NONE && (books->account == ACCOUNT_RUNNING) != runs && !books->guessed)
        __sync_fetch_and_add(&report.lost_switches, 1);
    return true;
}

static __always_inline void begin_span(struct offcpu_books *books, __u64 now)
{
    books->since = now;
    books->odds = books->dropped = books->guessed = 0;
}

/* Where queued_time counts from. */
static __always_inline void reset_queued_time(struct offcpu_books *books, struct task_struct *task)
{
    if (keeps_queue_times(task))
        books->run_delay = task->sched_info.run_delay;
    books->times_wakeup = !keeps_queue_times(task);
    books->woken_at = 0;
}

static __always_inline void switch_out(struct offcpu_books *books, struct task_struct *task, __u32 state,
                                       __u64 now)
{
    charge(books, now);
    begin_span(books, now);
    reset_queued_time(books, task);
    books->account = counts_on(books, task->thread_info.cpu) ? account_for(task, state) : ACCOUNT_NONE;
    begin_wait(books, task, now);
    unlock(books);
}

static __always_inline void switch_in(struct offcpu_books *books, struct task_struct *task, __u64 now,
                                      __u32 slot)
{
    end_wait(books, task, &(struct wait_end){now, queued_time(books, task, now), slot});
    begin_span(books, now);
    bool counts = counts_on(books, task->thread_info.cpu);
    books->account = counts ? ACCOUNT_RUNNING : ACCOUNT_NONE;
    books->used |= counts;
    unlock(books);
}

static __noinline void arrive_late(struct offcpu_books *books, struct task_struct *task, __u32 slot)
{
    if (!keeps_queue_times(task) || !begin_change(books, false))
        return;
    __u64 now = bpf_ktime_get_ns(), ran = task->se.cfs_rq->rq->clock - task->sched_info.last_arrival;
    switch_in(books, task, ran < now - books->since ? now - ran : books->since, slot);
}

#endif
