/*
 * A thread's name and cgroup. Another task can change either, so its hook only notes when. The books follow
 * at the thread's next switch or in a walk, whichever comes first, and are split at the noted moment.
 */
#ifndef BS_BPF_OFFCPU_LABELS_H
#define BS_BPF_OFFCPU_LABELS_H

#include "offcpu_spans.h"

enum {
    MOVE_SLOTS = 1024
};

/* The latest moves, by the kernel's id of a thread or a process. One that is overwritten counts from when it
 * is seen. */
static struct move {
    __u64 time, cgroup;
    __u32 id;
    bool whole_process;
} moves[MOVE_SLOTS];

static __always_inline struct move *move_slot(__u32 id)
{
    return &moves[at_most(id % MOVE_SLOTS, MOVE_SLOTS - 1)];
}

static __always_inline __u64 time_of_move(struct offcpu_books *books, struct task_struct *task, __u64 cgroup)
{
    struct move *own = move_slot(task->pid), *shared = move_slot(task->tgid);
    if (own->id == (__u32)task->pid && own->cgroup == cgroup && own->time >= books->since)
        return own->time;
    if (shared->id == (__u32)task->tgid && shared->whole_process && shared->cgroup == cgroup &&
        shared->time >= books->since)
        return shared->time;
    return bpf_ktime_get_ns();
}

static __always_inline bool same_comm(const char *left, const char *right)
{
    const __u64 *a = (const void *)left, *b = (const void *)right;
    return !((a[0] ^ b[0]) | (a[1] ^ b[1]));
}

static __always_inline void note_rename(struct offcpu_books *books, const char *comm)
{
    char padded[sizeof(books->next_comm)] __attribute__((aligned(8))) = {0};
    bpf_probe_read_kernel_str(padded, sizeof(padded), comm);
    __builtin_memcpy(books->next_comm, padded, sizeof(padded));
    fence();
    if (!books->renamed_at)
        books->renamed_at = bpf_ktime_get_ns();
}

/* Books the present span up to `end->time`, and begins it anew there. */
static __always_inline void split_span(struct offcpu_books *books, struct task_struct *task,
                                       struct wait_end *end)
{
    /* What a cut has counted stays under the old labels. */
    __u64 earliest = controls.cut_at > books->since ? controls.cut_at : books->since;
    __u64 now = bpf_ktime_get_ns();
    if (end->time < earliest)
        end->time = earliest;
    end->queued = queued_time(books, task, now) - (__s64)(now - end->time);
    end_wait(books, task, end);
    books->run_delay += end->queued > 0 ? end->queued : 0;
    books->since = end->time;
}

/* The host gives the rest of the wait the stacks that it has for the first part. */
static __always_inline void send_split(struct offcpu_books *books, struct task_struct *task,
                                       __u64 earlier_serial, const struct wait_end *end)
{
    struct offcpu_record *record = scratch(end->slot);
    if (!record)
        return;
    start_record(record, RECORD_SPLIT, books, task, end->time);
    record->wait += 2;
    record->earlier_serial = earlier_serial;
    record->length = end->span;
    record->size = RECORD_UP_TO(kernel);
    send_record(record);
}

/*
 * A thread that was outside the chosen cgroups has not switched since it came in. Its wait was not sampled,
 * so it has a stack only if a scan follows, as one does after a walk.
 */
static __always_inline void follow_move(struct offcpu_books *books, struct task_struct *task,
                                        bool scan_follows)
{
    bool was_inside = books->in_cgroup;
    note_cgroup(books, task);
    if (!books->in_cgroup) {
        books->account = ACCOUNT_NONE;
    } else if (!was_inside && counts_on(books, task->thread_info.cpu)) {
        begin_span(books, books->since);
        books->guessed = scan_follows;
        books->account = is_on_cpu(task) ? ACCOUNT_RUNNING : account_for(task, books->left_in);
    }
}

/*
 * Whether the books can take a new label now. A CPU may have memory at hand for one set only, and a switch
 * can file two, so the first failure leaves the change for later.
 */
static __always_inline bool make_way(struct offcpu_books *books)
{
    bool filed = turn_over(books, BOOKS_CLOSING);
    books->relabel_failed = !filed && !books->relabel_failed;
    if (!filed && !books->relabel_failed)
        __sync_fetch_and_add(&report.lost_labels, 1);
    return !books->relabel_failed;
}

/* Takes in one change: the move if there is one, and otherwise the new name. */
static __noinline void relabel(struct offcpu_books *books, struct task_struct *task, __u32 slot)
{
    __u64 css_set = (__u64)BPF_CORE_READ(task, cgroups);
    __u64 cgroup = cgroup_id(cgroup_of(task, settings.unified));
    bool moved = cgroup != books->thread.cgroup;
    if (!moved)
        books->css_set = css_set;
    /* Locking alone would give an open wait a new number, and so part it from its stacks. */
    if (!moved && books->renamed_at && same_comm(books->next_comm, books->thread.comm))
        books->renamed_at = 0;
    if (!(moved || books->renamed_at) || !try_lock(books))
        return;

    __u64 earlier_serial = books->thread.serial;
    struct wait_end end = {.slot = slot, .goes_on = true};
    end.time = moved ? time_of_move(books, task, cgroup) : books->renamed_at;
    split_span(books, task, &end);
    if (!make_way(books)) {
        report.relabelled = true;
    } else if (moved) {
        follow_move(books, task, slot == SCRATCH_RELABEL);
    } else {
        books->renamed_at = 0;
        fence();
        __builtin_memcpy(books->thread.comm, books->next_comm, sizeof(books->next_comm));
    }
    books->used |= books->account != ACCOUNT_NONE;
    if (wants_stack(books->account)) {
        books->guessed |= end.span.time + end.span.queued >= controls.long_wait;
        report.stackless = true;
        send_split(books, task, earlier_serial, &end);
    }
    /* Only now, because the host forgets the stacks of closed books. */
    close_filed(earlier_serial);
    if (books->renamed_at)
        report.relabelled = true;
    unlock(books);
}

static __always_inline void follow_labels(struct offcpu_books *books, struct task_struct *task, __u32 slot)
{
    if (((__u64)task->cgroups != books->css_set || books->renamed_at) && books->standing == BOOKS_OPEN &&
        !controls.frozen)
        relabel(books, task, slot);
}

#endif
