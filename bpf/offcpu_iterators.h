/* The task iterators that the host runs to add the targets, apply new labels and copy totals. */
#ifndef BS_BPF_OFFCPU_ITERATORS_H
#define BS_BPF_OFFCPU_ITERATORS_H

#include "offcpu_labels.h"

enum {
    COPY_ATTEMPTS = 16
};

static struct offcpu_totals totals_copy;

/* Creates totals for the targets that already exist. */
SEC("iter/task")
int bpfscript_offcpu_add_targets(struct bpf_iter__task *context)
{
    struct task_struct *task = context->task;
    if (!task || task->exit_state)
        return 0;
    if (begin_choosing())
        report.needs_wakeups = !keeps_queue_times(task) || bpf_core_field_exists(task->se.sched_delayed);

    struct offcpu_totals *totals = bpf_task_storage_get(&offcpu_threads, task, NULL, 0);
    if (totals && totals->run == controls.run)
        return 0;
    enum target_role role = totals ? totals->role : role_of_existing(task);
    if (role == ROLE_NONE)
        return 0;
    totals = new_totals(task, role);
    if (!totals) {
        __sync_fetch_and_add(&report.untracked, 1);
        return 0;
    }
    totals->awaits_exec = is_held(task, controls.held_pid);
    totals->must_report = true;
    __u32 state = READ_ONCE(task->__state);
    totals->left_in = state;
    bool running = !state && is_on_cpu(task);
    publish(totals, running ? BUCKET_RUNNING : bucket_for(task, state), task->thread_info.cpu);
    list_if_needed(totals, task);
    return 0;
}

/* Relabels the threads that have not switched since they were renamed or moved. */
SEC("iter/task")
int bpfscript_offcpu_relabel(struct bpf_iter__task *context)
{
    struct task_struct *task = context->task;
    struct offcpu_totals *totals = task ? visit(context, task) : NULL;
    if (totals)
        follow_labels(totals, task, SCRATCH_RELABEL);
    return 0;
}

/* Reads under the seqlock, and sets `open_until`. `queued` is the queued time of the open wait until then. */
static __always_inline bool copy_totals(struct offcpu_totals *totals, struct task_struct *task, __s64 *queued)
{
    for (int attempt = 0; attempt < COPY_ATTEMPTS; attempt++) {
        __u64 sequence = READ_ONCE(totals->sequence);
        fence();
        bpf_probe_read_kernel(&totals_copy, sizeof(totals_copy), totals);
        __u64 now = bpf_ktime_get_ns();
        __u64 end = runs_unseen(&totals_copy, task) ? unseen_arrival(&totals_copy, task, now) : now;
        totals_copy.open_until = end < controls.snapshot_at ? end : controls.snapshot_at;
        *queued = queued_time(&totals_copy, task, end) - (__s64)(end - totals_copy.open_until);
        fence();
        if (!(sequence & 1) && READ_ONCE(totals->sequence) == sequence)
            return true;
    }
    return false;
}

/* Copies out each thread's totals, with the open stretch counted up to the snapshot. It changes no time. */
SEC("iter/task")
int bpfscript_offcpu_snapshot(struct bpf_iter__task *context)
{
    struct task_struct *task = context->task;
    struct offcpu_totals *totals = task ? visit(context, task) : NULL;
    if (!totals || !totals->used)
        return 0;
    /* A thread that does not switch has no other chance. */
    if (targets.may_skip)
        notice_missed_rename(totals, task);
    __s64 queued = 0;
    if (!copy_totals(totals, task, &queued))
        totals_copy.status = TOTALS_INCONSISTENT;
    __u64 snapshot_at = controls.snapshot_at;
    struct offcpu_bucket *bucket = bucket_of(&totals_copy);
    if (bucket) {
        totals_copy.open = stretch_of(&totals_copy, totals_copy.open_until, queued);
        add_to(&bucket->all, &totals_copy.open);
        /* The rest is a run whose beginning the kernel hid. */
        __u64 whole = stretch_of(&totals_copy, snapshot_at, 0).time;
        totals_copy.buckets[BUCKET_RUNNING].all.time +=
            whole - totals_copy.open.time - totals_copy.open.queued;
    }
    totals_copy.until = totals_copy.since > snapshot_at ? totals_copy.since : snapshot_at;
    bpf_seq_write(context->meta->seq, &totals_copy, sizeof(totals_copy));
    return 0;
}

#endif
