/* What the programs that time callbacks share with the host. */
#ifndef BS_BPF_CALLBACKS_H
#define BS_BPF_CALLBACKS_H

#include <linux/types.h>

/* How many callbacks are kept apart, and how many can be running at once. */
#define CALLBACKS_MAX 4096

struct callback_key {
    __u64 address;
    __u64 program;
};

struct callback_cpu {
    __u64 firings; /* of timers and work items of any kind */
    __u64 timer;   /* the bpf_timer that is running, or 0 */
};

struct callback_totals {
    __u64 runs;
    __u64 nanoseconds;
    __u64 function; /* its position in the program, from 0 */
};

#endif
