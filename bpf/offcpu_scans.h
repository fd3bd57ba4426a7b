/*
 * Scans read the stacks of open waits, which do not change while a thread is off the CPU. Copying a user
 * stack takes the process's mmap_lock and can fault, so it may never return. That is left to a second
 * iterator, which the host can abandon.
 */
#ifndef BS_BPF_OFFCPU_SCANS_H
#define BS_BPF_OFFCPU_SCANS_H

#include "offcpu_records.h"
#include "offcpu_rivals.h"
#include "offcpu_wakers.h"
#include "offcpu_walks.h"

enum {
    RWSEM_WRITER_OR_WAITERS = 0x3,
    RWSEM_OWNER_FLAGS = 0x7,
    /* An abandoned copy keeps its record until it returns. */
    COPY_SLOTS = 16
};

static struct offcpu_record scan_record;

/* For each slot in use, the process that is being read. */
static __u32 being_copied[COPY_SLOTS];

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, COPY_SLOTS);
    __type(key, __u32);
    __type(value, struct offcpu_record);
} offcpu_copies SEC(".maps");

/* 0 if a reader would get the process's mmap_lock at once. Otherwise a number that changes with its owner. */
static __always_inline __u64 mmap_lock_obstacle(struct task_struct *task)
{
    struct mm_struct *mm = BPF_CORE_READ(task, mm);
    struct rw_semaphore *lock = (void *)mm + bpf_core_field_offset(mm->mmap_lock);
    struct rw_semaphore___rt *rt = (void *)lock;
    if (!mm)
        return 0;
    if (bpf_core_field_exists(rt->rwbase)) {
        /* A writer takes away the bias that keeps this count negative. */
        bool has_writer = BPF_CORE_READ(rt, rwbase.readers.counter) >= 0;
        return has_writer ? (__u64)BPF_CORE_READ(rt, rwbase.rtmutex.owner) | RWSEM_OWNER_FLAGS : 0;
    }
    bool is_contended = BPF_CORE_READ(lock, count.counter) & RWSEM_WRITER_OR_WAITERS;
    return is_contended ? BPF_CORE_READ(lock, owner.counter) | RWSEM_OWNER_FLAGS : 0;
}

static __noinline bool has_abandoned_copy(__u32 pid)
{
    for (int slot = 0; slot < COPY_SLOTS; slot++)
        if (READ_ONCE(being_copied[slot]) == pid)
            return true;
    return false;
}

/* A lock that has changed hands since the last try is busy rather than stuck, and is worth waiting for. */
static __noinline bool may_be_stuck(struct offcpu_totals *totals, struct task_struct *task, __u64 wait)
{
    __u64 obstacle = mmap_lock_obstacle(task);
    if (totals->put_off != wait)
        totals->obstacle = obstacle;
    return (obstacle && obstacle == totals->obstacle) || has_abandoned_copy(totals->thread.pid);
}

/* Whether this scan should read the open wait. */
static __always_inline bool is_due(struct offcpu_totals *totals, __u64 wait)
{
    fence();
    /* If a scan comes to a wait twice, the first record may have gone to an iterator that was abandoned. */
    if (wait & 1 || (totals->scanned == wait && totals->scanned_in != controls.scan) ||
        !wants_stack(totals->bucket))
        return false;
    if (controls.scan_age && totals->sample_weight)
        return false;
    if (totals->must_report || bpf_ktime_get_ns() >= totals->since + controls.scan_age)
        return true;
    report.stackless = true;
    return false;
}

static __always_inline bool needs_user_stack(struct offcpu_totals *totals, struct task_struct *task)
{
    return !totals->sample_weight && has_user_side(task);
}

static __always_inline bool write_record(struct bpf_iter__task *context, struct offcpu_record *record,
                                         struct offcpu_totals *totals, __u64 wait)
{
    struct task_struct *task = context->task;
    if (task)
        add_runnable_cause_so_far(record, totals, task);
    fence();
    if (READ_ONCE(totals->sequence) != wait || is_abandoned(context) ||
        bpf_seq_write(context->meta->seq, record, size_of_record(record)))
        return false;
    totals->scanned_in = controls.scan;
    return true;
}

/* Sends the kernel stack alone, once, and leaves the user stack to a later scan. */
static __always_inline void put_off(struct bpf_iter__task *context, struct offcpu_totals *totals,
                                    struct task_struct *task, __u64 wait)
{
    report.stackless = report.has_put_off = true;
    if (totals->put_off == wait && totals->scanned_in != controls.scan)
        return;
    start_record(&scan_record, RECORD_SCAN, totals, task, bpf_ktime_get_ns());
    add_kernel_stack(&scan_record, task);
    add_blocked_cause(&scan_record, task, ACCESS_NONE);
    scan_record.is_unreadable = true;
    if (!write_record(context, &scan_record, totals, wait))
        return;
    totals->put_off = wait;
    totals->scanned = 0;
    report.has_newly_put_off = true;
}

/* Sends the waits that need only a kernel stack, and lists the processes of the others. It never sleeps. */
SEC("iter/task")
int bpfscript_offcpu_scan(struct bpf_iter__task *context)
{
    struct task_struct *task = context->task;
    struct offcpu_totals *totals = task ? visit(context, task) : NULL;
    if (!totals)
        return 0;
    __u64 wait = READ_ONCE(totals->sequence);
    if (!is_due(totals, wait))
        return 0;
    await_waker(totals, task);
    if (!needs_user_stack(totals, task)) {
        start_record(&scan_record, RECORD_SCAN, totals, task, bpf_ktime_get_ns());
        add_kernel_stack(&scan_record, task);
        add_blocked_cause(&scan_record, task, ACCESS_NONE);
        if (write_record(context, &scan_record, totals, wait))
            totals->scanned = wait;
    } else if (controls.copies_nothing || may_be_stuck(totals, task, wait)) {
        put_off(context, totals, task, wait);
    } else {
        add_to_list(&walks.to_copy, totals->thread.pid);
    }
    return 0;
}

/* Returns COPY_SLOTS if none is free. */
static __noinline __u32 take_slot(__u32 pid)
{
    __u32 slot = 0;
    while (slot < COPY_SLOTS &&
           __sync_val_compare_and_swap(&being_copied[at_most(slot, COPY_SLOTS - 1)], 0, pid))
        slot++;
    return slot;
}

/* Sends both stacks of the waits that need a user stack. */
SEC("iter.s/task")
int bpfscript_offcpu_copy_stacks(struct bpf_iter__task *context)
{
    struct task_struct *task = context->task;
    struct offcpu_totals *totals = task ? visit(context, task) : NULL;
    if (!totals)
        return 0;
    __u64 wait = READ_ONCE(totals->sequence);
    if (!is_due(totals, wait) || !needs_user_stack(totals, task))
        return 0;
    __u32 slot = may_be_stuck(totals, task, wait) ? COPY_SLOTS : take_slot(totals->thread.pid), key = slot;
    struct offcpu_record *record = bpf_map_lookup_elem(&offcpu_copies, &key);
    if (!record) {
        put_off(context, totals, task, wait);
        return 0;
    }
    start_record(record, RECORD_SCAN, totals, task, bpf_ktime_get_ns());
    add_kernel_stack(record, task);
    add_blocked_cause(record, task, ACCESS_REMOTE);
    add_user_stack(record, task, true);
    if (write_record(context, record, totals, wait))
        totals->scanned = wait;
    fence();
    being_copied[at_most(slot, COPY_SLOTS - 1)] = 0;
    return 0;
}

#endif
