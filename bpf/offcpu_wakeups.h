/*
 * Finds out for a timeline who ends each wait. A wake-up from an interrupt is not the doing of the thread
 * that was interrupted, so these programs follow each CPU in and out of its handlers. The host loads them
 * only for a timeline, and knows them by the start of their names.
 */
#ifndef BS_BPF_OFFCPU_WAKEUPS_H
#define BS_BPF_OFFCPU_WAKEUPS_H

#include "offcpu_totals.h"

enum {
    SOFTIRQ_TIMER = 1,
    SOFTIRQ_NET_RX = 3
};

/* Each kind of handler has the task that it is running on, or 0. PREEMPT_RT can switch tasks in one. */
struct cpu_handlers {
    __u64 device, timer, softirq;
    __u32 vector;

    /* Who last sent a packet to this machine itself, until the softirq has delivered it. */
    __u64 sender;
    struct timeline_wakeup sent;
};

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct cpu_handlers);
} timeline_irqs SEC(".maps");

static __always_inline struct cpu_handlers *handlers_of_cpu(void)
{
    __u32 first = 0;
    return bpf_map_lookup_elem(&timeline_irqs, &first);
}

static __always_inline void woken_by_current_task(struct timeline_wakeup *wakeup)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct offcpu_totals *totals = totals_of(task);
    /* A kernel thread works for the whole machine, so the waiter's own stack and cause say more. */
    bool is_kernel = task->flags & PF_KTHREAD;
    if (totals && totals->bucket != BUCKET_NONE && !is_kernel) {
        wakeup->ending = ENDING_TARGET;
        wakeup->waker.tid = totals->thread.tid;
    } else {
        wakeup->ending = ENDING_OUTSIDER;
        wakeup->waker.tid = thread_id_in(task, view);
        wakeup->waker.pid = is_kernel ? TIMELINE_KERNEL_PID : process_id(task);
        BPF_CORE_READ_INTO(&wakeup->waker.comm, task, comm);
    }
    wakeup->time = bpf_ktime_get_ns();
}

SEC("tp_btf/sched_waking")
int BPF_PROG(bpfscript_timeline_wake, struct task_struct *task)
{
    struct offcpu_totals *totals = totals_of(task);
    struct cpu_handlers *in = totals ? handlers_of_cpu() : NULL;
    if (!in)
        return 0;
    __u64 current = bpf_get_current_task();
    bool in_softirq = in->softirq == current && in->device != current && in->timer != current;
    if (in_softirq && in->vector == SOFTIRQ_NET_RX && in->sender) {
        totals->wakeup = in->sent;
        /* If the packet was left to ksoftirqd, the path must reach the sender while that was sending. */
        if (in->sender == current)
            totals->wakeup.time = bpf_ktime_get_ns();
    } else if (in_softirq || in->device == current || in->timer == current) {
        bool is_timer = in->timer == current || (in_softirq && in->vector == SOFTIRQ_TIMER);
        totals->wakeup.ending = is_timer ? ENDING_TIMER : ENDING_INTERRUPT;
        totals->wakeup.time = bpf_ktime_get_ns();
    } else {
        woken_by_current_task(&totals->wakeup);
    }
    return 0;
}

/* The loopback device and veth hand their packets over here. */
SEC("tp_btf/netif_rx")
int BPF_PROG(bpfscript_timeline_send)
{
    struct cpu_handlers *in = handlers_of_cpu();
    __u64 current = bpf_get_current_task();
    if (!in || in->device == current || in->timer == current || in->softirq == current)
        return 0;
    woken_by_current_task(&in->sent);
    in->sender = current;
    return 0;
}

SEC("tp_btf/softirq_exit")
int BPF_PROG(bpfscript_timeline_softirq_exit, __u32 vector)
{
    struct cpu_handlers *in = handlers_of_cpu();
    if (!in)
        return 0;
    in->softirq = 0;
    if (vector == SOFTIRQ_NET_RX)
        in->sender = 0;
    return 0;
}

SEC("tp_btf/softirq_entry")
int BPF_PROG(bpfscript_timeline_softirq, __u32 vector)
{
    struct cpu_handlers *in = handlers_of_cpu();
    if (!in)
        return 0;
    in->softirq = bpf_get_current_task();
    in->vector = vector;
    return 0;
}

static __always_inline int set_handler(bool is_timer, __u64 task)
{
    struct cpu_handlers *in = handlers_of_cpu();
    if (in)
        *(is_timer ? &in->timer : &in->device) = task;
    return 0;
}

SEC("tp_btf/irq_handler_exit")
int BPF_PROG(bpfscript_timeline_irq_exit)
{
    return set_handler(false, 0);
}

SEC("tp_btf/irq_handler_entry")
int BPF_PROG(bpfscript_timeline_irq)
{
    return set_handler(false, bpf_get_current_task());
}

SEC("tp_btf/hrtimer_expire_exit")
int BPF_PROG(bpfscript_timeline_timer_exit)
{
    return set_handler(true, 0);
}

SEC("tp_btf/hrtimer_expire_entry")
int BPF_PROG(bpfscript_timeline_timer)
{
    return set_handler(true, bpf_get_current_task());
}

#endif
