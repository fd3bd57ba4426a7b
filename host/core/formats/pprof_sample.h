/* Reads one Sample message of a pprof file. */
#ifndef BS_PPROF_SAMPLE_H
#define BS_PPROF_SAMPLE_H

#include "core/formats/pprof_dictionary.h"

/* Which of a sample's values are read, counting from 1. */
struct bs_pprof_columns {
    size_t total, count; /* `count` may be 0 */
    double scale;        /* of the total */
};

/* Free `frames.items` and `hints` afterwards. */
struct bs_pprof_sample_reader {
    struct bs_pprof_dictionary *dictionary;
    struct bs_pprof_columns columns;
    size_t value_count;
    uint64_t frames_read;
    bs_frame_ids frames;
    struct bs_stack_hint *hints; /* recent stacks, by the hash of all their frames */
};

/* Interns its stacks and labels. `wait->time` is NaN if it has none. Errors are to follow the file's name. */
int bs_pprof_read_sample(struct bs_pprof_sample_reader *reader, struct bs_wire message,
                         struct bs_table_wait *wait, struct bs_error *error);

#endif
