/* The types in which the off-CPU programs hand a timeline to the host. docs/critical-path.md explains it. */
#ifndef BS_BPF_TIMELINE_TYPES_H
#define BS_BPF_TIMELINE_TYPES_H

#include <linux/types.h>

/* What ended a stretch, or for a wait what woke its thread. Recordings store these numbers. */
enum timeline_ending {
    ENDING_PLAIN,    /* a switch; for a blocked thread, a wake-up that the kernel did not report */
    ENDING_TARGET,   /* a recorded thread woke or created it */
    ENDING_OUTSIDER, /* another thread did, or a kernel thread */
    ENDING_TIMER,
    ENDING_INTERRUPT,
    ENDING_OPEN, /* nothing yet: the stretch was cut by a snapshot, or by new labels */
    ENDING_EXIT,
    ENDING_UNSEEN, /* the kernel hid a switch in it, so its state is not known */
    TIMELINE_ENDINGS
};

enum {
    TIMELINE_NO_CPU = 0xffff,
    TIMELINE_KERNEL_PID = 0x7fffffff, /* of a waker that is a kernel thread */
};

struct timeline_waker {
    __u32 pid, tid;
    char comm[16]; /* only of an outsider */
};

struct timeline_wakeup {
    __u64 time; /* 0 for none */
    struct timeline_waker waker;
    __u32 ending;
};

/* The time between two switches of a thread. It fills a cache line. */
struct timeline_stretch {
    __u64 begin, end;
    __u64 woken; /* a blocked thread is queued from then on */
    __u32 serial, tid;
    struct timeline_waker waker;
    __u16 place; /* the CPU of a running thread, or a hash of the call site of a wait */
    __u8 bucket, ending;
    __u32 stamp; /* its position in the ring plus 1, which is written last */
};

/* Each CPU has a ring of its own, so that no lock is shared. */
struct timeline_cursors {
    __u64 head, lost, rest_of_line[6];
    __u64 tail, rest_of_hosts_line[7]; /* the host writes to a cache line of its own */
};

#endif
