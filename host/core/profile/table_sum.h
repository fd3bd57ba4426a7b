/* Adds up the samples of tables. */
#ifndef BS_TABLE_SUM_H
#define BS_TABLE_SUM_H

#include "core/profile/sample_table.h"

struct bs_table_total {
    struct bs_table_sums sums;
    bool estimated, has_samples;
};

void bs_table_total_add(struct bs_table_total *total, const struct bs_table_sample *sample);

struct bs_table_total bs_table_total(const struct bs_sample_table *table);

/* Fills the zeroed `totals` by the id of labels. Lists the ids that occur in `order`, and returns how many
 * do. */
size_t bs_table_totals_by_labels(const struct bs_sample_table *table, struct bs_table_total *totals,
                                 uint32_t *order);

/* What becomes of samples on their way to another table. */
struct bs_table_changes {
    const char *host; /* is given to those that have none */
    size_t host_length;
    bool drops_roots;
    const uint32_t
        *labels;    /* NULL, or by their ids: the labels that replace them, as ids in the other table */
    uint32_t flags; /* are set in each */
};

/* Adds the samples of `from` to `to`. */
int bs_table_add_all(struct bs_sample_table *to, const struct bs_sample_table *from,
                     const struct bs_table_changes *changes, struct bs_error *error);

/* A finished view of the table, or the table itself if it is one, with one more user. */
struct bs_sample_table *bs_table_summed(struct bs_sample_table *table, struct bs_error *error);

#endif
