/* Who pays for a run of a BPF program: the thread that causes it, or else the interrupt that it runs in. */
#ifndef BS_BPF_PAYER_H
#define BS_BPF_PAYER_H

#include <linux/types.h>

enum payer_kind {
    PAYER_THREAD,
    PAYER_IDLE,
    PAYER_SOFTIRQ,
    PAYER_HARDIRQ,
    PAYER_NMI,
};

/* What threads are told apart by. */
enum payer_split {
    SPLIT_NONE,
    SPLIT_BY_COMM,
    SPLIT_BY_PID,
    SPLIT_BY_CGROUP,
};

/* What the split does not use is zero. */
struct payer_key {
    __u32 cpu;
    __u32 kind;
    __u64 id;      /* of the process or the cgroup */
    char comm[16]; /* of the thread, or of the process */
};

/* Where the kernel counts the interrupts that a CPU is in. */
struct preempt_layout {
    __s64 from_run_queue; /* in bytes, on x86 */
    __u32 hardirq_mask, nmi_mask;
};

/* What stands in the place of a thread's name. NULL for a thread. */
static inline const char *payer_name(enum payer_kind kind)
{
    static const char *const names[] = {
        [PAYER_IDLE] = "[idle]",
        [PAYER_SOFTIRQ] = "[softirq]",
        [PAYER_HARDIRQ] = "[hardirq]",
        [PAYER_NMI] = "[nmi]",
    };
    return names[kind];
}

#endif
