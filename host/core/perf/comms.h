/* The names of threads as of the last perf record that was read. It is a cache, with /proc behind it. */
#ifndef BS_COMMS_H
#define BS_COMMS_H

#include "core/perf/rings.h"

enum {
    BS_COMM_SIZE = 16,
    BS_COMM_SLOTS = 1 << 16
};

/* The body of a PERF_RECORD_FORK. */
struct bs_fork_record {
    uint32_t pid, parent_pid, tid, parent_tid;
};

/* A zeroed value is empty. */
struct bs_comms {
    struct bs_comm {
        uint32_t tid;
        char name[BS_COMM_SIZE];
    } slots[BS_COMM_SLOTS];
};

/* Takes note of PERF_RECORD_COMM and PERF_RECORD_FORK, and ignores the rest. */
void bs_comms_take(struct bs_comms *comms, const struct bs_record *record);

/* NULL if the thread went before it was seen. It holds until the next call. */
const char *bs_comms_find(struct bs_comms *comms, uint32_t tid);

#endif
