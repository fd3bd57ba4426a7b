/* Makes the samples of a critical path, by giving each step the stacks that its thread had then. */
#ifndef BS_TIMELINE_PATH_PROFILE_H
#define BS_TIMELINE_PATH_PROFILE_H

#include "core/system/files.h"
#include "core/timeline/path_walk.h"

/* A wait that is a large part of the path. */
struct bs_path_wait {
    uint32_t sample;
    uint64_t begin, end;
    bool unfinished; /* only a part of it is on the path */
};

/* A zeroed value is empty. */
struct bs_path_profile {
    struct bs_sample_table *table; /* not finished; its total is exactly the length of the bounds */
    BS_ARRAY(struct bs_path_wait) waits;
    BS_ARRAY(bs_bytes) timeline; /* of the steps alone, in pieces */

    /* The nanoseconds in which the walk could not tell, or go on. */
    uint64_t unrecorded, unseen, waker_unknown, waker_outside;
};

/* `span`, unless it is 0, is the number of the span that `bounds` are of. Free the profile even on failure.
 */
int bs_path_profile_build(struct bs_path_profile *profile, const struct bs_sample_index *index,
                          struct bs_path_bounds bounds, uint32_t span, struct bs_error *error);
void bs_path_profile_free(struct bs_path_profile *profile);

#endif
