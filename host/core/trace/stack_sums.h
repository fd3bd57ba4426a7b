/* Adds the records of a trace up by stack and thread. */
#ifndef BS_STACK_SUMS_H
#define BS_STACK_SUMS_H

#include "core/recorder/stack_table.h"
#include "point_records.h"

/* What finds no room goes to the stack "[lost]". Returns false if the record's value is no amount. */
bool bs_stack_sums_add(struct bs_stack_table *table, const struct point_event *event, bool by_value);

/* Moves the sums to a finished table, and renews `table`. A failure gives NULL and changes nothing. */
struct bs_sample_table *bs_stack_sums_take(struct bs_stack_table *table, struct bs_error *error);

#endif
