/* The runs and time of the bpf_timer and bpf_wq callbacks of every program on the machine. */
#ifndef BS_CALLBACK_TIMING_H
#define BS_CALLBACK_TIMING_H

#include <stdint.h>

#include "core/base/array.h"

struct bs_callback_timing;

/* The totals are of all the time for which the tracepoints have been attached. */
struct bs_callback {
    uint32_t program;
    uint32_t function; /* its position in the program, from 0 */
    uint64_t runs, nanoseconds;
};

typedef BS_ARRAY(struct bs_callback) bs_callback_list;

struct bs_callback_timing *bs_callback_timing_open(struct bs_error *error);
void bs_callback_timing_free(struct bs_callback_timing *callbacks);

int bs_callback_timing_attach(struct bs_callback_timing *callbacks, struct bs_error *error);
void bs_callback_timing_detach(struct bs_callback_timing *callbacks);

/* Sets off some empty callbacks, over the next two milliseconds. Returns the id of their program, or -1. */
int64_t bs_callback_timing_run_empty(const struct bs_callback_timing *callbacks, struct bs_error *error);

/*
 * The list holds until the next read. With `prune`, it is the last to have the unloaded programs. `firings`
 * counts the timers and work items of every kind that the tracepoints have seen.
 */
const bs_callback_list *bs_callback_timing_read(struct bs_callback_timing *callbacks, bool prune,
                                                uint64_t *firings, struct bs_error *error);

#endif
