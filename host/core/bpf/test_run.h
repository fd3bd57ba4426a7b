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

/* How a type of program gives its context back. */
enum bs_context_return {
    BS_CONTEXT_UNWANTED,
    BS_CONTEXT_COPIED,   /* to a second buffer */
    BS_CONTEXT_IN_PLACE, /* by a type for which the kernel refuses a second buffer */
};

struct bs_test_run {
    const void *packet, *context; /* either may be NULL */
    uint32_t packet_size, context_size;
    uint32_t repeat;
    void *packet_out;         /* BS_MAX_PACKET bytes, or NULL */
    uint32_t packet_out_size; /* out */
    enum bs_context_return context_return;
    void *context_out;         /* BS_MAX_CONTEXT bytes, unless the context is unwanted */
    uint32_t context_out_size; /* out */
    uint32_t retval;           /* out: of the last run */
    double nanoseconds;        /* out: of a run; with its system call where the kernel does not time it */
};

/*
 * The kernel does the repeating, and each run gets the packet as the one before left it. Any signal, even one
 * that only stops the process, ends the repeating after an unknown number of runs. That is BS_INTERRUPTED.
 */
int bs_test_run(int fd, struct bs_test_run *run, struct bs_error *error);

struct bs_packet {
    const void *bytes;
    uint32_t size;
};

struct bs_fresh_runs {
    const struct bs_packet *packets;  /* taken in turn */
    size_t packet_count;              /* 0 for types that take none */
    const struct bs_packet *contexts; /* likewise */
    size_t context_count;
    uint32_t runs;
    double nanoseconds; /* out: of all runs; with their system calls where the kernel does not time them */
    struct {
        uint32_t retval, runs;
    } verdicts[BS_MAX_VERDICTS]; /* out: the first that were seen; start with them zeroed */
};

/* One system call a run, so that each has a fresh packet and tells its verdict. */
int bs_test_run_fresh(int fd, struct bs_fresh_runs *batch, struct bs_error *error);

/* Returns the descriptor of a new program that does nothing, and can be run in the place of that one. */
int bs_test_run_load_empty(int model_fd, struct bs_error *error);

#endif
