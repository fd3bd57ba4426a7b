/* Copies samples to another table with other frames, as profile:map does. */
#ifndef BS_FRAME_MAP_H
#define BS_FRAME_MAP_H

#include "core/profile/sample_table.h"

struct bs_frame_change {
    uint32_t frame; /* in the other table, or 0 to drop it */
    bool is_last;   /* all that it calls is dropped */
};

/* Appends one sample to `to` for each of `from`, so some may be equal. `changes` is by the frames of `from`.
 */
int bs_table_map_frames(const struct bs_sample_table *from, struct bs_sample_table *to,
                        const struct bs_frame_change *changes, struct bs_error *error);

#endif
