/* The kernel's types for CPU quotas. Most extend those of kernel.h, as flavours that CO-RE takes for the
 * same. */
#ifndef BS_BPF_KERNEL_QUOTAS_H
#define BS_BPF_KERNEL_QUOTAS_H

#include "kernel.h"

struct hrtimer___quota {
    __s64 _softexpires; /* NOLINT: the kernel's name */
} KERNEL_TYPE;

struct cfs_bandwidth {
    __s64 period;
    struct hrtimer___quota period_timer;
} KERNEL_TYPE;

struct task_group {
    struct cgroup_subsys_state css;
    struct cfs_bandwidth cfs_bandwidth;
} KERNEL_TYPE;

struct rq___quota {
    __u64 clock_pelt;
    unsigned long lost_idle_time;
} KERNEL_TYPE;

struct cfs_rq___quota {
    struct rq___quota *rq;
    struct task_group *tg;
    int runtime_enabled;
    int throttle_count;
    __u64 throttled_clock_pelt;
    __u64 throttled_clock_pelt_time;
    bool pelt_clock_throttled : 1; /* only where threads are throttled on their way to user space */
} KERNEL_TYPE;

struct sched_entity___quota {
    struct sched_entity___quota *parent;
    struct cfs_rq___quota *cfs_rq, *my_q;
} KERNEL_TYPE;

struct task_struct___quota {
    int prio;
    struct sched_entity___quota se;
} KERNEL_TYPE;

#endif
