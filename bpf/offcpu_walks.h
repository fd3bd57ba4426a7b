/* The host's walks over all tasks. */
#ifndef BS_BPF_OFFCPU_WALKS_H
#define BS_BPF_OFFCPU_WALKS_H

#include "offcpu_labels.h"

enum {
    MAX_ANCESTORS = 128,
    COPY_ATTEMPTS = 16
};

__u64 first_enrolled_at;
static struct offcpu_books books_copy;
static struct offcpu_record scan_record;

/* A task that is younger than the session only has the id of one that was asked for. */
static __noinline bool was_named(struct task_struct *task, __u64 kind)
{
    return BPF_CORE_READ(task, start_time) <= first_enrolled_at && is_wanted(kind, thread_id_in(task, view));
}

static __always_inline bool in_named_process(struct task_struct *task)
{
    for (int depth = 0; depth < (settings.inherit ? MAX_ANCESTORS : 1); depth++) {
        task = BPF_CORE_READ(task, group_leader);
        if (!BPF_CORE_READ(task, pid))
            return false;
        if (was_named(task, WANTED_PROCESS))
            return true;
        task = BPF_CORE_READ(task, real_parent);
    }
    return false;
}

/* Gives books to the targets that exist. */
SEC("iter/task")
int bpfscript_offcpu_enrol(struct bpf_iter__task *context)
{
    struct task_struct *task = context->task;
    if (!task || task->exit_state)
        return 0;
    if (!first_enrolled_at) {
        view = current_pid_view();
        report.needs_wakeups = !keeps_queue_times(task) || bpf_core_field_exists(task->se.sched_delayed);
        first_enrolled_at = bpf_ktime_get_ns();
    }

    struct offcpu_books *books = bpf_task_storage_get(&offcpu_threads, task, NULL, 0);
    if (books && books->run == controls.run)
        return 0;
    bool alone = books && books->alone;
    if (!books && settings.by_task && !in_named_process(task)) {
        alone = was_named(task, WANTED_THREAD);
        if (!alone)
            return 0;
    }
    books = new_books(task);
    if (!books)
        return 0;
    books->alone = alone;
    books->held = books->thread.pid == controls.held_pid;
    books->guessed = true;
    __u32 state = READ_ONCE(task->__state);
    books->left_in = state;
    bool running = !state && is_on_cpu(task);
    publish(books, running ? ACCOUNT_RUNNING : account_for(task, state), task->thread_info.cpu);
    return 0;
}

/* For the threads that have not switched since they were renamed or moved. */
SEC("iter/task")
int bpfscript_offcpu_relabel(struct bpf_iter__task *context)
{
    struct task_struct *task = context->task;
    struct offcpu_books *books = task ? books_of(task) : NULL;
    if (books)
        follow_labels(books, task, SCRATCH_RELABEL);
    return 0;
}

/* Reads the stacks of open waits: they do not change while a thread is off the CPU. */
SEC("iter.s/task")
int bpfscript_offcpu_scan(struct bpf_iter__task *context)
{
    struct task_struct *task = context->task;
    struct offcpu_books *books = task ? books_of(task) : NULL;
    if (!books)
        return 0;
    __u64 wait = READ_ONCE(books->sequence), now = bpf_ktime_get_ns();
    fence();
    if (wait & 1 || books->scanned == wait || !wants_stack(books->account))
        return 0;
    if (controls.scan_age && books->odds)
        return 0;
    if (now < books->since + controls.scan_age && !books->guessed) {
        report.stackless = true;
        return 0;
    }

    start_record(&scan_record, RECORD_SCAN, books, task, now);
    add_kernel_stack(&scan_record, task);
    if (!scan_record.odds)
        add_user_stack(&scan_record, task, true);
    fence();
    if (READ_ONCE(books->sequence) == wait &&
        bpf_seq_write(context->meta->seq, &scan_record, size_of_record(&scan_record)) == 0)
        books->scanned = wait;
    return 0;
}

/* `queued` is of the open wait, up to the cut. */
static __always_inline bool copy_books(struct offcpu_books *books, struct task_struct *task, __s64 *queued)
{
    for (int attempt = 0; attempt < COPY_ATTEMPTS; attempt++) {
        __u64 sequence = READ_ONCE(books->sequence);
        fence();
        bpf_probe_read_kernel(&books_copy, sizeof(books_copy), books);
        __u64 now = bpf_ktime_get_ns();
        *queued = queued_time(&books_copy, task, now) - (__s64)(now - controls.cut_at);
        fence();
        if (!(sequence & 1) && READ_ONCE(books->sequence) == sequence)
            return true;
    }
    return false;
}

/* Copies out everyone's books, with the open span counted up to the cut. It changes nothing. */
SEC("iter/task")
int bpfscript_offcpu_audit(struct bpf_iter__task *context)
{
    struct task_struct *task = context->task;
    struct offcpu_books *books = task ? books_of(task) : NULL;
    if (!books || !books->used)
        return 0;
    __s64 queued = 0;
    if (!copy_books(books, task, &queued))
        books_copy.standing = BOOKS_TORN;
    __u64 cut = controls.cut_at;
    struct offcpu_account *account = account_of(&books_copy);
    if (account) {
        books_copy.open = span_of(&books_copy, cut, queued);
        add_to(&account->all, &books_copy.open);
    }
    books_copy.until = books_copy.since > cut ? books_copy.since : cut;
    bpf_seq_write(context->meta->seq, &books_copy, sizeof(books_copy));
    return 0;
}

#endif
