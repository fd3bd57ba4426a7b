/* Finds the region of an address quickly, even among thousands. */
#ifndef BS_REGION_INDEX_H
#define BS_REGION_INDEX_H

#include <stddef.h>
#include <stdint.h>

struct bs_region;
struct bs_indexed_region;

/* It covers the oldest `count` regions of an array, which may grow. A zeroed value is empty. */
struct bs_region_index {
    struct bs_indexed_region *items; /* by address */
    size_t count;
    size_t scanned; /* regions that were looked at one by one since it was built */
};

/* The newest region that holds the address at that time, or NULL. */
const struct bs_region *bs_region_index_find(struct bs_region_index *index, const struct bs_region *regions,
                                             size_t count, uint64_t address, uint64_t time);

/* Leaves it empty, as it must be made whenever regions are removed from the array. */
void bs_region_index_free(struct bs_region_index *index);

#endif
