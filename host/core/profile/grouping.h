/* Adds up the samples of a table by a key, which is one part from their labels and one from their stacks. */
#ifndef BS_GROUPING_H
#define BS_GROUPING_H

#include "core/profile/stack_keys.h"

struct bs_group {
    uint32_t label_key, stack_key;
    uint32_t first_sample, last_sample;
    uint32_t frame; /* that gave the key, or 0 */
    bool estimated;
    struct bs_table_sums sums; /* of the samples without BS_BEFORE */
    union {
        double
            self; /* by frame, unless it is a difference: the total of the samples in which it is the leaf */
        struct {
            double before_total, before_count;
        };
    };
};

struct bs_grouping_options {
    enum bs_stack_key_kind kind;
    const uint32_t *label_keys; /* by the id of labels; 0 leaves those samples out. NULL makes them all 1 */
    /* Unless both are 0, it is a difference, and the totals of its sides are divided by these to compare
     * them. */
    double before_divisor, after_divisor;
};

/* A zeroed value is empty. */
struct bs_grouping {
    struct bs_sample_table *table;
    struct bs_grouping_options options; /* without its `label_keys` */
    struct bs_id_set groups;            /* by their first samples */
    uint32_t greatest_key;
    uint32_t *next_member; /* by sample; not by frame */
    bs_bytes texts[2];
    uint32_t text_owners[2];
};

#define BS_GROUPS(grouping) ((struct bs_group *)(grouping)->groups.items)

/* Free the grouping whatever the result. */
int bs_grouping_fill(struct bs_grouping *grouping, struct bs_sample_table *table,
                     struct bs_grouping_options options, struct bs_error *error);
void bs_grouping_free(struct bs_grouping *grouping);

/*
 * Lists the ids of the `count` largest totals or changes, of which there must be so many. Equal ones are
 * ordered by their label keys and then their texts, or else stay in order.
 */
int bs_grouping_largest(struct bs_grouping *grouping, bool keeps_order, uint32_t *ids, size_t count,
                        struct bs_error *error);

/* The text of a group's stack key. It lasts until the next call on the grouping. */
const bs_bytes *bs_grouping_text(struct bs_grouping *grouping, uint32_t id, struct bs_error *error);

/* A view of a group's samples; or of the stacks that called their leaves, without labels. */
struct bs_sample_table *bs_grouping_members(const struct bs_grouping *grouping, uint32_t id,
                                            bool gives_callers, struct bs_error *error);

#endif
