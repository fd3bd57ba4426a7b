/* What the programs behind shared counters have in common with the host. */
#ifndef BS_BPF_SHARED_COUNTERS_H
#define BS_BPF_SHARED_COUNTERS_H

#include <linux/types.h>

/* Each has a map of its own in the follower. A session with more events loads several followers. */
#define SHARED_MAX_EVENTS 16

/* Targets are numbered from 1. */
#define SHARED_NO_TARGET 0

enum shared_scope {
    SHARED_CPUS,
    SHARED_TASKS,
    SHARED_CGROUPS
};

/* The key of a target is a cgroup's id, a thread's id, or a process's id with this bit. */
#define SHARED_WHOLE_PROCESS (1ULL << 32)

/* What a task or cgroup is counted for. */
struct shared_mark {
    __u32 target;
    __u32 before_exec;
};

/* A new cgroup that has taken a spare target. */
struct shared_new_cgroup {
    __u64 id;
    __u32 target;
    __u32 above; /* the target that it would have been counted for */
};

/* It holds `missed` and not the enabled time, so that a read during an update cannot look multiplexed. */
struct shared_cell {
    __u64 count;
    __u64 running; /* nanoseconds for which the target ran and the counter counted */
    __u64 missed;  /* and those for which the target ran and the counter did not */
};

struct shared_losses {
    __u64 tasks;  /* that could not be followed */
    __u64 slices; /* stretches on a CPU that may have gone to the wrong target */
};

#endif
