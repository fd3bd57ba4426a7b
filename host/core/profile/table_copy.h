/* Copies strings, stacks and labels from one sample table to another, each of them only once. */
#ifndef BS_TABLE_COPY_H
#define BS_TABLE_COPY_H

#include "core/profile/sample_table.h"

struct bs_table_copy {
    const struct bs_sample_table *from;
    struct bs_sample_table *to;
    bool is_distinct;          /* `to` began with strings at most, so only they need to be looked up */
    bool failed;               /* memory ran out, and some copies are 0 */
    uint32_t *ids[BS_SAMPLES]; /* by part and id in `from`: the id in `to`, or 0 */
};

/* Until the end, `from` must not change, and `to` only through this copy or by getting samples. */
int bs_table_copy_begin(struct bs_table_copy *copy, const struct bs_sample_table *from,
                        struct bs_sample_table *to, struct bs_error *error);

/* The id in `to` of an item of `from`, with all that it refers to. It is not for samples. */
uint32_t bs_table_copy_item(struct bs_table_copy *copy, enum bs_table_part part, uint32_t id);

/* The same sample, with the ids of `to`. It is not added there. */
struct bs_table_sample bs_table_copy_sample(struct bs_table_copy *copy, struct bs_table_sample sample);

/* Fails if any copy did. */
int bs_table_copy_end(struct bs_table_copy *copy, struct bs_error *error);

#endif
