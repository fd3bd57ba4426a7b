/* Searches a sorted array by address. A bisection of a large one would miss the CPU's cache at most steps. */
#ifndef BS_ADDRESS_INDEX_H
#define BS_ADDRESS_INDEX_H

#include <stddef.h>
#include <stdint.h>

/* It divides the addresses into equal buckets, of a few items each. A zeroed value is empty. */
struct bs_address_index {
    const char *items;
    size_t count, item_size;
    unsigned shift;
    size_t bucket_count;
    uint32_t *firsts; /* of each bucket, and then `count` */
};

/* Each item begins with its uint64_t address. The items must stay as they are. It cannot fail. */
void bs_address_index_build(struct bs_address_index *index, const void *items, size_t count,
                            size_t item_size);
void bs_address_index_free(struct bs_address_index *index);

/* The last item whose address is not above `address`, or NULL. */
void *bs_address_index_find(const struct bs_address_index *index, uint64_t address);

#endif
