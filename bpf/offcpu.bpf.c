/* Off-CPU recording: exact totals at every switch, and stacks for a sample of the waits. */
#include "offcpu_walks.h"

char LICENSE[] SEC("license") = "GPL";

enum {
    CLONE_THREAD = 0x10000,
};

/*
 * The books of the task that runs. Some kernels leave out an event now and then; if that was its switch in,
 * the scheduler still knows when it came, and only the wait's kernel stack is gone.
 */
static __always_inline struct offcpu_books *books_of_current(struct task_struct *task, __u32 slot)
{
    struct offcpu_books *books = books_of(task);
    if (books && books->account != ACCOUNT_RUNNING && books->account != ACCOUNT_NONE)
        arrive_late(books, task, slot);
    if (books)
        follow_labels(books, task, slot);
    return books;
}

static __noinline void file_exit(struct offcpu_books *books, struct task_struct *task, __u32 slot,
                                 enum offcpu_standing standing)
{
    force_lock(books);
    /*
     * Switches are ignored once the window has closed, so the thread may still be in the wait that was open
     * then. Only a record can tie that wait to its stacks, because the totals of an ended thread have no open
     * wait.
     */
    if (controls.frozen && books->account != ACCOUNT_RUNNING)
        split_span(books, task, &(struct wait_end){.time = controls.cut_at, .slot = slot, .goes_on = true});
    charge(books, bpf_ktime_get_ns());
    if (!file_books(books, standing)) {
        write_off(books);
        standing = BOOKS_CLOSED;
    }
    books->standing = standing;
    unlock(books);
}

/* Gives the time of the switch, or 0 if it did not need to know. */
static __always_inline __u64 leave(struct offcpu_books *books, struct task_struct *task, __u32 state)
{
    if (!books->in_cgroup) {
        books->left_in = state;
        reset_queued_time(books, task);
    }
    if (!begin_change(books, true))
        return 0;
    __u64 now = bpf_ktime_get_ns();
    switch_out(books, task, state, now);
    return now;
}

SEC("tp_btf/sched_switch")
int BPF_PROG(bpfscript_offcpu_switch, bool preempt, struct task_struct *prev, struct task_struct *next,
             __u32 state)
{
    struct offcpu_books *leaving = books_of_current(prev, SCRATCH_SWITCH), *arriving = books_of(next);
    __u64 now = 0;
    if (leaving && state & TASK_DEAD && !preempt) {
        file_exit(leaving, prev, SCRATCH_SWITCH, BOOKS_CLOSED);
    } else if (leaving) {
        /* A preempted task can carry a sleep state, and so can one that a signal kept from sleeping. */
        now = leave(leaving, prev, preempt || !prev->__state ? 0 : state);
    }
    if (!arriving)
        return 0;
    follow_labels(arriving, next, SCRATCH_SWITCH);
    if (begin_change(arriving, false))
        switch_in(arriving, next, now > arriving->since ? now : bpf_ktime_get_ns(), SCRATCH_SWITCH);
    return 0;
}

SEC("tp_btf/task_newtask")
int BPF_PROG(bpfscript_offcpu_birth, struct task_struct *task, __u64 clone_flags)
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
int BPF_PROG(bpfscript_offcpu_exec, struct task_struct *task)
{
    struct offcpu_books *books = books_of_current(task, SCRATCH_EXEC);
    if (!books || controls.frozen)
        return 0;
    force_lock(books);
    charge(books, bpf_ktime_get_ns());
    books->held = false;
    if (!turn_over(books, BOOKS_CLOSED))
        __sync_fetch_and_add(&report.lost_labels, 1);
    begin_program(books, task);
    bool counts = counts_on(books, task->thread_info.cpu);
    books->account = counts ? ACCOUNT_RUNNING : ACCOUNT_NONE;
    books->used |= counts;
    unlock(books);
    return 0;
}

/* It comes before the task has its new name. The name that an exec gives is left to bpfscript_offcpu_exec. */
SEC("tp_btf/task_rename")
int BPF_PROG(bpfscript_offcpu_rename, struct task_struct *task, const char *comm)
{
    struct offcpu_books *books = books_of(task);
    if (!books || BPF_CORE_READ_BITFIELD_PROBED(task, in_execve))
        return 0;
    note_rename(books, comm);
    if (task == bpf_get_current_task_btf() && books->account == ACCOUNT_RUNNING)
        follow_labels(books, task, SCRATCH_RENAME);
    if (books->renamed_at)
        report.relabelled = true;
    return 0;
}

/* It comes after the move, once for a whole process, and in every hierarchy. */
SEC("tp_btf/cgroup_attach_task")
int BPF_PROG(bpfscript_offcpu_move, struct cgroup *cgroup, const char *path, struct task_struct *task,
             bool whole_process)
{
    if (cgroup == cgroup_of(task, settings.unified))
        *move_slot(task->pid) =
            (struct move){bpf_ktime_get_ns(), cgroup_id(cgroup), task->pid, whole_process};
    report.relabelled = true;
    return 0;
}

/* A thread leaves the list of tasks before its last switch, so its books are filed now as well. */
SEC("tp_btf/sched_process_exit")
int BPF_PROG(bpfscript_offcpu_exit, struct task_struct *task)
{
    struct offcpu_books *books = books_of_current(task, SCRATCH_EXIT);
    if (books)
        file_exit(books, task, SCRATCH_EXIT, BOOKS_CLOSING);
    return 0;
}

/*
 * From Linux 6.12 a thread can stay on its run queue for a while after it fell asleep. If it is moved to
 * another CPU meanwhile, sched_info can count its whole sleep as queued, so we time that wake-up
 * ourselves.
 */
SEC("tp_btf/sched_migrate_task")
int BPF_PROG(bpfscript_offcpu_migrate, struct task_struct *task)
{
    if (!bpf_core_field_exists(task->se.sched_delayed) || !task->se.sched_delayed)
        return 0;
    struct offcpu_books *books = books_of(task);
    if (books)
        books->times_wakeup = true;
    return 0;
}

SEC("tp_btf/sched_wakeup")
int BPF_PROG(bpfscript_offcpu_queue, struct task_struct *task)
{
    struct offcpu_books *books = books_of(task);
    if (books && books->times_wakeup && !books->woken_at)
        books->woken_at = bpf_ktime_get_ns();
    return 0;
}

SEC("tp_btf/sched_waking")
int BPF_PROG(bpfscript_offcpu_wake, struct task_struct *task)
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
int bpfscript_offcpu_tick(void *context)
{
    struct offcpu_books *books = bpf_task_storage_get(&offcpu_threads, bpf_get_current_task_btf(), NULL, 0);
    return books && books->run == controls.run && books->account == ACCOUNT_RUNNING;
}
