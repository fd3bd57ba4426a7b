/* Tells the host who ends a wait that will have a record. */
#ifndef BS_BPF_OFFCPU_WAKERS_H
#define BS_BPF_OFFCPU_WAKERS_H

#include "offcpu_records.h"

enum {
    WAKER_SLOTS = 8192,
    /* Without the option `wakers`, a shorter wait is not worth the walk of a kernel stack. */
    SHORTEST_WOKEN_WAIT = 100 * 1000,
};

/* How many threads with each remainder of their id await a waker. It spares most wake-ups any look-up. */
__u32 awaited_wakers[WAKER_SLOTS];

static __always_inline __u32 *waker_slot(struct task_struct *task)
{
    return &awaited_wakers[(__u32)task->pid % WAKER_SLOTS];
}

/* For a wait that is sampled, or that a scan has reached. */
static __always_inline void await_waker(struct offcpu_totals *totals, struct task_struct *task)
{
    if (settings.causes && !settings.wakers && totals->bucket >= BUCKET_SLEEPING &&
        !__sync_lock_test_and_set(&totals->awaits_waker, 1))
        atomic_add(waker_slot(task), 1);
}

/* The totals of a task that is being woken, if the waker may be wanted. */
static __always_inline struct offcpu_totals *totals_of_woken(struct task_struct *task)
{
    if (settings.wakers)
        return totals_of(task);
    struct offcpu_totals *totals = *waker_slot(task) ? totals_of(task) : NULL;
    if (!totals || !__sync_lock_test_and_set(&totals->awaits_waker, 0))
        return NULL;
    atomic_add(waker_slot(task), -1);
    return totals;
}

/* The host needs the kernel stack in any case, to tell an interrupt from the thread that it hit. */
static __always_inline void send_waker(void *context, struct task_struct *task)
{
    struct offcpu_totals *totals = totals_of_woken(task);
    if (!totals || totals->bucket < BUCKET_UNINTERRUPTIBLE || !wants_stack(totals->bucket) || controls.frozen)
        return;
    __u64 now = bpf_ktime_get_ns(), length = now - totals->since;
    if ((!totals->sample_weight && !totals->must_report && length < controls.long_wait) ||
        (!settings.wakers && length < SHORTEST_WOKEN_WAIT))
        return;
    struct offcpu_record *record = scratch(SCRATCH_WAKE);
    if (!record)
        return;
    if (!has_room_for_stack()) {
        if (settings.wakers)
            __sync_fetch_and_add(&report.lost_records, 1);
        return;
    }
    struct task_struct *waker = bpf_get_current_task_btf();
    start_record(record, RECORD_WAKER, totals, task, now);
    identify(&record->waker, waker);
    set_kernel_depth(record, bpf_get_stack(context, record->kernel, sizeof(record->kernel), 0));
    if (settings.wakers && record->waker.pid)
        add_current_stack(record, waker);
    send_record(record);
}

#endif
