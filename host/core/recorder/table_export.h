/* Copies the sums of a stack table into a sample table of their own, as results hold them. */
#ifndef BS_TABLE_EXPORT_H
#define BS_TABLE_EXPORT_H

#include "core/recorder/stack_table.h"

struct bs_export {
    struct bs_sample_table *table; /* NULL for none */
    double total;
    double lost, truncated; /* the totals of the samples whose stacks begin with those marks */
};

/*
 * In an off-CPU recording, each thread's exact running time is divided among the stacks of its on-CPU
 * samples.
 */
int bs_export_table(const struct bs_stack_table *table, bool is_interval, struct bs_export *export,
                    struct bs_error *error);

#endif
