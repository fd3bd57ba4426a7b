/*
 * Follows a thread's labels, which are its name and its cgroup. Another task can change either, so the
 * tracepoint's program only records the time. The totals are split at that time later: at the thread's next
 * switch or by an iterator, whichever comes first.
 */
#ifndef BS_BPF_OFFCPU_LABELS_H
#define BS_BPF_OFFCPU_LABELS_H

#include "offcpu_moves.h"
#include "offcpu_stretches.h"
#include "offcpu_walks.h"

static __always_inline bool same_comm(const char *left, const char *right)
{
    const __u64 *a = (const void *)left, *b = (const void *)right;
    return !((a[0] ^ b[0]) | (a[1] ^ b[1]));
}

static __always_inline void note_rename(struct offcpu_totals *totals, const char *comm)
{
    char padded[sizeof(totals->next_comm)] __attribute__((aligned(8))) = {0};
    bpf_probe_read_kernel_str(padded, sizeof(padded), comm);
    __builtin_memcpy(totals->next_comm, padded, sizeof(padded));
    fence();
    if (!totals->renamed_at)
        totals->renamed_at = bpf_ktime_get_ns();
}

/*
 * The kernel may skip the program on task_rename, and then the task's own name tells. The old name that a
 * task still has just after that program is in `seen_comm`, so it is not mistaken for a new one.
 */
static __noinline void notice_missed_rename(struct offcpu_totals *totals, struct task_struct *task)
{
    if (same_comm(task->comm, totals->seen_comm) || totals->execs != (__u32)task->self_exec_id ||
        BPF_CORE_READ_BITFIELD_PROBED(task, in_execve))
        return;
    BPF_CORE_READ_INTO(&totals->seen_comm, task, comm);
    fence();
    if (same_comm(totals->seen_comm, totals->next_comm) || controls.frozen)
        return;
    note_rename(totals, totals->seen_comm);
    __sync_fetch_and_add(&report.late_renames, 1);
    report.relabelled = true;
}

/* Ends the current stretch at `end->time`, and begins another in the same bucket. */
static __always_inline void split_stretch(struct offcpu_totals *totals, struct task_struct *task,
                                          struct wait_end *end)
{
    /* Time that a snapshot has counted stays under the old labels. */
    __u64 earliest = controls.snapshot_at > totals->since ? controls.snapshot_at : totals->since;
    __u64 now = bpf_ktime_get_ns();
    if (end->time < earliest)
        end->time = earliest;
    end->queued = queued_time(totals, task, now) - (__s64)(now - end->time);
    end_wait(totals, task, end);
    totals->run_delay += end->queued > 0 ? end->queued : 0;
    totals->since = end->time;
    totals->left_at = 0;
}

/* Tells the host to use the stacks of the wait's first part for the rest of it. */
static __always_inline void send_split(struct offcpu_totals *totals, struct task_struct *task,
                                       __u64 earlier_serial, const struct wait_end *end)
{
    struct offcpu_record *record = scratch(end->slot);
    if (!record)
        return;
    start_record(record, RECORD_SPLIT, totals, task, end->time);
    record->wait += 2;
    record->earlier_serial = earlier_serial;
    record->length = end->stretch;
    record->size = RECORD_UP_TO(kernel);
    send_record(record);
}

/*
 * A thread that enters the chosen cgroups may be in a wait that was not sampled. That wait gets a stack only
 * if a scan follows, as one does after the relabelling iterator. So the iterator applies one move, and comes
 * back for the next. Anything else has one chance, and takes the thread to where it is now.
 */
static __always_inline void follow_move(struct offcpu_totals *totals, struct task_struct *task,
                                        const struct move *move, bool scan_follows)
{
    bool was_inside = totals->in_cgroup;
    if (move->time && scan_follows) {
        totals->thread.cgroup = move->cgroup;
        totals->in_cgroup = move->is_target;
        totals->moves_until = move->time;
        totals->css_set = 0;
        report.has_more_moves |= has_moved_on(task, move);
        report.relabelled = true;
    } else {
        note_cgroup(totals, task);
        if (move->time && has_moved_on(task, move) && (move->is_target || totals->in_cgroup))
            __sync_fetch_and_add(&report.lost_labels, 1);
    }
    if (scan_follows || (totals->in_cgroup && !was_inside))
        list_process(totals->thread.pid);
    if (!totals->in_cgroup) {
        totals->bucket = BUCKET_NONE;
    } else if (!was_inside && counts_on(totals, task->thread_info.cpu)) {
        begin_stretch(totals, totals->since);
        totals->must_report = scan_follows;
        totals->bucket = is_on_cpu(task) ? BUCKET_RUNNING : bucket_for(task, totals->left_in);
    }
}

/*
 * Returns whether the totals can take a new label now. The kernel may have memory at hand for only one saved
 * copy on a CPU, and one switch can save two. So after a first failure the change is tried again later.
 */
static __always_inline bool rotate_for_relabel(struct offcpu_totals *totals)
{
    bool saved = rotate_totals(totals, TOTALS_CLOSING);
    totals->relabel_failed = !saved && !totals->relabel_failed;
    if (!saved && !totals->relabel_failed)
        __sync_fetch_and_add(&report.lost_labels, 1);
    return !totals->relabel_failed;
}

/* Applies one change: the move if there is one, and otherwise the new name. */
static __always_inline void apply_change(struct offcpu_totals *totals, struct task_struct *task, __u32 slot)
{
    __u64 logged_until = last_move_at, css_set = (__u64)BPF_CORE_READ(task, cgroups);
    fence();
    struct move move = *next_move(totals, task);
    /* The kernel logs a move only after it has made it. */
    bool moved = move.time || cgroup_id(cgroup_of(task, targets.unified)) != totals->thread.cgroup;
    if (!moved) {
        totals->css_set = css_set;
        if (totals->moves_until < logged_until)
            totals->moves_until = logged_until;
    }
    /*
     * Taking the seqlock changes the number of the open wait, and the host would no longer match its stacks.
     */
    if (!moved && totals->renamed_at && same_comm(totals->next_comm, totals->thread.comm))
        totals->renamed_at = 0;
    if (!(moved || totals->renamed_at) || !seqlock_try_lock(totals))
        return;

    __u64 earlier_serial = totals->thread.serial;
    struct wait_end end = {.slot = slot, .goes_on = true};
    if (moved)
        end.time = move.time ? move.time : bpf_ktime_get_ns();
    else
        end.time = totals->renamed_at;
    split_stretch(totals, task, &end);
    if (!rotate_for_relabel(totals)) {
        report.relabelled = true;
    } else if (moved) {
        follow_move(totals, task, &move, slot == SCRATCH_RELABEL);
    } else {
        totals->renamed_at = 0;
        fence();
        __builtin_memcpy(totals->thread.comm, totals->next_comm, sizeof(totals->next_comm));
    }
    totals->used |= totals->bucket != BUCKET_NONE;
    if (wants_stack(totals->bucket)) {
        totals->must_report |= end.stretch.time + end.stretch.queued >= controls.long_wait;
        report.stackless = true;
        send_split(totals, task, earlier_serial, &end);
    }
    /* This comes after the record, because the host forgets the stacks of closed totals. */
    close_saved(earlier_serial);
    if (totals->renamed_at)
        report.relabelled = true;
    seqlock_unlock(totals);
}

static __noinline void relabel(struct offcpu_totals *totals, struct task_struct *task, __u32 slot)
{
    apply_change(totals, task, slot);
}

static __always_inline bool may_need_relabel(struct offcpu_totals *totals, struct task_struct *task)
{
    /* A thread that was moved away and back looks as it did before. */
    bool may_have_changed = lacks_new_labels(totals, task) || totals->moves_until < last_move_at;
    return may_have_changed && totals->status == TOTALS_OPEN && !controls.frozen;
}

static __always_inline void follow_labels(struct offcpu_totals *totals, struct task_struct *task, __u32 slot)
{
    if (may_need_relabel(totals, task))
        relabel(totals, task, slot);
}

/*
 * For the current task. With `is_in_wait`, it applies only a change from before the hidden switch to the
 * task. It is global so that the verifier checks it only once.
 */
__noinline int relabel_current(__u32 slot, bool is_in_wait)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct offcpu_totals *totals = totals_of(task);
    if (!totals)
        return 0;
    if (is_in_wait) {
        __u64 changed_at = next_move(totals, task)->time ?: totals->renamed_at;
        if (!changed_at || !keeps_queue_times(task) ||
            changed_at > unseen_arrival(totals, task, bpf_ktime_get_ns()))
            return 0;
    }
    /* A call of `relabel` would add a frame, and the BPF stack has no room to spare. */
    apply_change(totals, task, slot);
    return 0;
}

#endif
