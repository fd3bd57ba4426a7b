/* The kernel's own counts of the entries in its maps. */
#ifndef BS_MAP_COUNTER_H
#define BS_MAP_COUNTER_H

#include "core/base/array.h"
#include "map_counts.h"

struct bs_map_counter;

typedef BS_ARRAY(struct map_count) bs_map_counts;

struct bs_map_counter *bs_map_counter_open(struct bs_error *error);

/* Gives a count for each map that has one. They hold until the next call. */
const bs_map_counts *bs_map_counter_read(struct bs_map_counter *counter, struct bs_error *error);

void bs_map_counter_free(struct bs_map_counter *counter);

#endif
