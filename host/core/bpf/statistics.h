/* The kernel's own count of runs and time for every BPF program. */
#ifndef BS_STATISTICS_H
#define BS_STATISTICS_H

#include <stdint.h>

#include "core/base/error.h"

struct bs_statistics {
    uint64_t runs, nanoseconds;
    uint64_t misses; /* the times that it was not run because it was running already */
};

/* Returns a descriptor. Statistics are on, for the whole machine, until the last such one is closed. */
int bs_statistics_enable(struct bs_error *error);

/* Opens a program to measure it. The descriptor has O_APPEND, which tells it from an owner's in /proc. */
int bs_statistics_hold(uint32_t program, struct bs_error *error);

int bs_statistics_read(int program_fd, struct bs_statistics *statistics, struct bs_error *error);

#endif
