/* The types in which the host tells our programs which threads to measure. */
#ifndef BS_BPF_WANTED_H
#define BS_BPF_WANTED_H

#include <linux/types.h>
#include <stdbool.h>

enum wanted_kind {
    WANTED_PROCESS,
    WANTED_THREAD,
    WANTED_CGROUP
};

/* The ids of tasks are those of the host's PID namespace. */
struct wanted_id {
    __u64 kind, id;
};

enum target_role {
    ROLE_NONE,
    ROLE_THREAD, /* it was chosen by tid, so the threads that it starts are no targets */
    ROLE_PROCESS
};

struct target_settings {
    bool by_task, by_cgroup; /* with neither, every thread is a target */
    bool inherit;            /* child processes are targets too */
    bool unified;            /* the cgroups are those of the v2 hierarchy */
    bool may_skip;           /* the kernel may skip programs on tracepoints; see preemption.h */
};

#endif
