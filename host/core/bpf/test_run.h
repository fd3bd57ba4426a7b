/* BPF_PROG_TEST_RUN, for any program by its descriptor. */
#ifndef BS_TEST_RUN_H
#define BS_TEST_RUN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "core/base/error.h"

enum {
    BS_MAX_PACKET = 1 << 18, /* libpcap's limit, which is above the kernel's */
    BS_MAX_CONTEXT = 4096,
    BS_MAX_VERDICTS = 16,
};

struct bs_test_run {
    const void *packet, *context; /* either may be NULL */
    uint32_t packet_size, context_size;
    uint32_t repeat;
    void *packet_out;         /* BS_MAX_PACKET bytes, or NULL */
    uint32_t packet_out_size; /* out */
    uint32_t retval;          /* out: of the last run */
    double nanoseconds;       /* out: of a run; with its system call where the kernel does not time it */
};

/* The kernel does the repeating, and each run gets the packet as the one before left it. */
int bs_test_run(int fd, struct bs_test_run *run, struct bs_error *error);

struct bs_packet {
    const void *bytes;
    uint32_t size;
};

struct bs_fresh_runs {
    const struct bs_packet *packets; /* taken in turn */
    size_t packet_count;             /* 0 for types that take none */
    const void *context;
    uint32_t context_size;
    uint32_t runs;
    double nanoseconds; /* out: of all runs; with their system calls where the kernel does not time them */
    struct {
        uint32_t retval, runs;
    } verdicts[BS_MAX_VERDICTS]; /* out: the first that were seen; start with them zeroed */
};

/* One system call a run, so that each has a fresh packet and tells its verdict. */
int bs_test_run_fresh(int fd, struct bs_fresh_runs *batch, struct bs_error *error);

#endif
