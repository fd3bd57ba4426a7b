/* Why a thread waits, as the off-CPU programs tell the host. docs/causes.md lists the causes. */
#ifndef BS_BPF_OFFCPU_CAUSE_H
#define BS_BPF_OFFCPU_CAUSE_H

#include <linux/types.h>

enum offcpu_cause_kind {
    CAUSE_NONE, /* this record does not know; the other fields are undefined */

    /* Of the time that a thread is runnable. */
    CAUSE_RIVAL, /* the holder had the CPU, in the cgroup with the id `detail` */
    CAUSE_UNSEEN_RIVAL,
    CAUSE_IDLE_CPU,
    CAUSE_QUOTA, /* of the cgroup with the id `detail`, in the hierarchy that has the cpu controller */

    /* Of the time that a thread is blocked. */
    CAUSE_SYSTEM_CALL, /* `number`, on the record's subject if it has one */
    CAUSE_FUTEX,       /* at the address in `detail`; `number` is an offcpu_futex */
    CAUSE_FILE_LOCK,
    CAUSE_KERNEL_LOCK, /* in the system call `number` */
    CAUSE_PAGE_FAULT,
    CAUSE_CHILD, /* `number` is an offcpu_child */
    CAUSE_TIMER,
    CAUSE_STOPPED,
    CAUSE_FROZEN,
    CAUSE_IDLE,
    CAUSE_DISK,
    CAUSE_KERNEL,
    CAUSE_KINDS
};

/* Whom a cause names. A whole process has no `tid`, and nobody has no `pid` either. */
struct offcpu_holder {
    __u32 pid, tid;
    char comm[16];
};

struct offcpu_cause {
    __u32 kind;
    __u32 number; /* its meaning depends on the kind, as does that of `detail` */
    __u64 detail;
    struct offcpu_holder holder;
};

#endif
