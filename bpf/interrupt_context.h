/* Tells whether a program runs for the current thread, or in an interrupt that has hit it. */
#ifndef BS_BPF_INTERRUPT_CONTEXT_H
#define BS_BPF_INTERRUPT_CONTEXT_H

#include "kernel.h"
#include "payer.h"

const volatile struct preempt_layout preempt_layout;

enum {
    /* The bits above it are also set in a thread that has only turned softirqs off. */
    SERVING_SOFTIRQ = 0x100
};

struct thread_info___counted {
    __u64 preempt_count;
} KERNEL_TYPE;

struct task_struct___counted {
    struct thread_info___counted thread_info; /* has the count on arm64 */
    int softirq_disable_cnt;                  /* with PREEMPT_RT */
} KERNEL_TYPE;

/*
 * On x86 it is a per-CPU variable. BPF can name one only if the kernel has CONFIG_KALLSYMS_ALL, so we reach
 * it from another, which tasks point to: the run queue.
 */
static __always_inline __u32 preempt_count(struct task_struct *task)
{
    __u32 count = 0;
#ifdef __TARGET_ARCH_arm64
    void *address = MEMBER((struct task_struct___counted *)task, thread_info.preempt_count);
#else
    void *address = (void *)BPF_CORE_READ(task, se.cfs_rq, rq) + preempt_layout.from_run_queue;
#endif
    bpf_probe_read_kernel(&count, sizeof(count), address);
    return count;
}

/* The innermost interrupt, or PAYER_THREAD. `task` is the current one. */
static __always_inline enum payer_kind interrupt_context(struct task_struct *task)
{
    const struct task_struct___counted *counted = (void *)task;
    __u32 count = preempt_count(task);
    if (count & preempt_layout.nmi_mask)
        return PAYER_NMI;
    if (count & preempt_layout.hardirq_mask)
        return PAYER_HARDIRQ;
    if (bpf_core_field_exists(counted->softirq_disable_cnt))
        count |= BPF_CORE_READ(counted, softirq_disable_cnt);
    return count & SERVING_SOFTIRQ ? PAYER_SOFTIRQ : PAYER_THREAD;
}

#endif
