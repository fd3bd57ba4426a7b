/* Some kernels occasionally hide the switch to a thread. The scheduler still knows when it took place. */
#ifndef BS_BPF_OFFCPU_UNSEEN_H
#define BS_BPF_OFFCPU_UNSEEN_H

#include "kernel.h"
#include "offcpu.h"

static __always_inline bool keeps_queue_times(struct task_struct *task)
{
    return bpf_core_field_exists(task->sched_info.run_delay) && bpf_core_field_exists(task->se.cfs_rq);
}

/* When the open wait ended, for a thread that is on its CPU. It needs keeps_queue_times. */
static __always_inline __u64 unseen_arrival(const struct offcpu_totals *totals, struct task_struct *task,
                                            __u64 now)
{
    __u64 arrival = task->sched_info.last_arrival, elapsed = now - totals->since;
    __u64 length =
        totals->left_at ? arrival - totals->left_at : elapsed - (task->se.cfs_rq->rq->clock - arrival);
    if (length > elapsed)
        length = (__s64)length < 0 ? 0 : elapsed;
    return totals->since + length;
}

#endif
