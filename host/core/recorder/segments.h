/*
 * The earlier parts of a recording, which no longer change. Small ones stay in memory, and the others are in
 * files that have no name, so nobody else can open them and they go with the process.
 */
#ifndef BS_SEGMENTS_H
#define BS_SEGMENTS_H

#include "core/recorder/checkpoint.h"
#include "core/recorder/table_export.h"

struct bs_segment {
    struct bs_export whole;
    struct bs_export interval; /* the part that no interval has had yet */
    struct bs_checkpoint end;
};

/* A zeroed value is empty, and has no room. */
struct bs_segments {
    BS_ARRAY(struct bs_segment) list; /* oldest first */
    char *folder;
    uint64_t max_memory, max_disk;
    struct bs_error obstacle; /* why there was last no room */
};

/* Whether a table of this size could be added. */
bool bs_segments_have_room(struct bs_segments *segments, size_t bytes);

/* Adds the sums of `table`. One that the disk refuses stays in memory, and there is no more room after it. */
int bs_segments_add(struct bs_segments *segments, const struct bs_stack_table *table,
                    const struct bs_checkpoint *end, struct bs_error *error);

void bs_segments_drop_oldest(struct bs_segments *segments);
void bs_segments_drop_newest(struct bs_segments *segments);
void bs_segments_begin_interval(struct bs_segments *segments);
void bs_segments_free(struct bs_segments *segments);

#endif
