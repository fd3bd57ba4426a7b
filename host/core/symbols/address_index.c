#include "core/symbols/address_index.h"

#include <stdlib.h>

enum {
    ITEMS_PER_BUCKET = 2
};

static uint64_t address_at(const struct bs_address_index *index, size_t position)
{
    return *(const uint64_t *)(index->items + position * index->item_size);
}

static uint64_t bucket_of(const struct bs_address_index *index, uint64_t address)
{
    return (address - address_at(index, 0)) >> index->shift;
}

void bs_address_index_build(struct bs_address_index *index, const void *items, size_t count, size_t item_size)
{
    *index = (struct bs_address_index){.items = items, .count = count, .item_size = item_size};
    if (count < ITEMS_PER_BUCKET || count > UINT32_MAX)
        return;
    uint64_t last = address_at(index, count - 1);
    while (bucket_of(index, last) > count / ITEMS_PER_BUCKET)
        index->shift++;
    size_t bucket_count = bucket_of(index, last) + 1;
    /* Without buckets, a search bisects the whole array. */
    if (!(index->firsts = calloc(bucket_count + 1, sizeof(*index->firsts))))
        return;
    index->bucket_count = bucket_count;
    for (size_t i = 0; i < count; i++)
        index->firsts[bucket_of(index, address_at(index, i)) + 1]++;
    for (size_t i = 0; i < bucket_count; i++)
        index->firsts[i + 1] += index->firsts[i];
}

void bs_address_index_free(struct bs_address_index *index)
{
    free(index->firsts);
    *index = (struct bs_address_index){0};
}

void *bs_address_index_find(const struct bs_address_index *index, uint64_t address)
{
    if (index->count == 0 || address < address_at(index, 0))
        return NULL;
    size_t low = 0, high = index->count;
    uint64_t bucket = bucket_of(index, address);
    if (bucket < index->bucket_count) {
        low = index->firsts[bucket];
        high = index->firsts[bucket + 1];
    }
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (address_at(index, middle) <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return (void *)(index->items + (low - 1) * index->item_size);
}
