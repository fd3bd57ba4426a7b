/* Reduces what a thread did to a bounded number of slices, for drawing it over time. */
#ifndef BS_TIMELINE_SLICES_H
#define BS_TIMELINE_SLICES_H

#include "core/timeline/sample_index.h"

enum {
    BS_FEWEST_SLICES = 4,
    BS_SLICE_CAUSE_BYTES = 256,
};

struct bs_time_range {
    uint64_t from, until;
};

/* One or more consecutive parts of a thread's time. A part is a run, a wait, or a wait for a CPU. */
struct bs_slice {
    uint64_t begin, end;
    uint64_t running, runnable, blocked; /* these leave out gaps and unseen switches */
    uint64_t parts;
    struct timeline_waker thread; /* as of the last part */

    /* Of a single blocked part, where they are known. A long cause is cut. */
    uint8_t ending;
    struct timeline_waker waker;
    char cause[BS_SLICE_CAUSE_BYTES];
};

/* All that the thread with this id did in the range. It has no parts if that is nothing. */
struct bs_slice bs_slice_of_thread(const struct bs_sample_index *index, uint32_t id,
                                   struct bs_time_range range);

/*
 * Gives each part a slice, if `most` are enough for that; otherwise neighbours that are short share one.
 * Returns the number of slices. `most` is at least BS_FEWEST_SLICES.
 */
size_t bs_slices_of_thread(const struct bs_sample_index *index, uint32_t id, struct bs_time_range range,
                           struct bs_slice *slices, size_t most);

#endif
