/* Chooses samples of a table. Each function that returns a table returns a new view, or NULL. */
#ifndef BS_TABLE_VIEWS_H
#define BS_TABLE_VIEWS_H

#include "core/profile/sample_table.h"

/*
 * `wanted` is by the ids of `part`. For BS_SAMPLES it says which samples are kept, for BS_LABELS whose, and
 * for BS_FRAMES of which frames a sample's stack must have one. `is_inverted` keeps the others instead.
 */
struct bs_sample_table *bs_table_select(struct bs_sample_table *table, enum bs_table_part part,
                                        const bool *wanted, bool is_inverted, struct bs_error *error);

/* Those whose total is above 0. It may be the table itself, with one more user. */
struct bs_sample_table *bs_table_positive(struct bs_sample_table *table, struct bs_error *error);

/* For each stack with a frame that is wanted, the stack that called the outermost of those. It has no labels.
 */
struct bs_sample_table *bs_table_callers(struct bs_sample_table *table, const bool *wanted,
                                         struct bs_error *error);

/* Sets `used`, by id, for the frames of the samples and their wakers. */
int bs_table_used_frames(const struct bs_sample_table *table, bool *used, struct bs_error *error);

#endif
