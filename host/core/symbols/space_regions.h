/* The regions of one address space, each with the time for which it was mapped. */
#ifndef BS_SPACE_REGIONS_H
#define BS_SPACE_REGIONS_H

#include "core/symbols/address_spaces.h"

#define BS_FOREVER UINT64_MAX

/* Removes the regions that had been replaced by `time`. */
void bs_space_regions_drop(struct bs_address_space *space, uint64_t time);

/* Copies the path and shares the module. */
int bs_space_regions_copy(struct bs_address_spaces *spaces, struct bs_address_space *space,
                          struct bs_region region, struct bs_error *error);

/* For a mapping that /proc shows, just above `below`. */
int bs_space_regions_add(struct bs_address_spaces *spaces, struct bs_address_space *space,
                         const struct bs_mapped *mapped, const struct bs_mapped *below,
                         struct bs_error *error);

int bs_space_regions_map(struct bs_address_spaces *spaces, struct bs_address_space *space,
                         const struct bs_mapped *mapped, uint64_t time, struct bs_error *error);

#endif
