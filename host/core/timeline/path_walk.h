/* Walks a timeline backwards along its critical path. docs/critical-path.md gives the rules. */
#ifndef BS_TIMELINE_PATH_WALK_H
#define BS_TIMELINE_PATH_WALK_H

#include "core/timeline/sample_index.h"

/* The walk starts on one thread at `end`. */
struct bs_path_bounds {
    uint32_t tid;
    uint64_t begin, end;
    uint32_t pid; /* unless it is 0, the path is of this whole process */
};

/* The steps of a path do not overlap, and fill its bounds. */
struct bs_path_step {
    uint32_t tid, serial;
    uint64_t begin, end;
    const struct bs_stretch *stretch; /* that it is a part of; NULL where the timeline has nothing */
    enum offcpu_state state;
    const struct bs_stretch *woken_as; /* of a blocked step or a gap: the wait whose waker counts; or NULL */
};

typedef int bs_step_handler(void *context, const struct bs_path_step *step, struct bs_error *error);

/*
 * The bounds of a thread's life between two moments. With no `tid`, those of a process's life, from the
 * thread that ended or ran last; with no `pid` either, of all threads. The result has no tid if nothing fits.
 */
struct bs_path_bounds bs_path_bounds_of(struct bs_history *history, uint32_t pid, uint32_t tid, uint64_t from,
                                        uint64_t until);

/* Gives the steps from the last to the first. */
int bs_path_walk(const struct bs_sample_index *index, struct bs_path_bounds bounds, bs_step_handler *handle,
                 void *context, struct bs_error *error);

#endif
