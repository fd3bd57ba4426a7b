#include "core/symbols/region_index.h"

#include <stdlib.h>
#include <sys/param.h>

#include "core/symbols/address_spaces.h"

enum {
    /* Up to this many regions, a scan is as quick as a bisection. */
    SHORT_SCAN = 16,
    /* Sorting takes as long as this many scans. Waiting for them spares a process that keeps mapping code. */
    SCANS_PER_SORT = 64,
};

struct bs_indexed_region {
    uint64_t start;
    uint64_t reach; /* regions can overlap, so this is the highest limit of this one and all before it */
    size_t position;
};

static int compare_starts(const void *left, const void *right)
{
    const struct bs_indexed_region *a = left, *b = right;
    return (a->start > b->start) - (a->start < b->start);
}

/* Without memory, the regions are still found by scanning. */
static void build(struct bs_region_index *index, const struct bs_region *regions, size_t count)
{
    bs_region_index_free(index);
    struct bs_indexed_region *items = calloc(count, sizeof(*items));
    if (!items)
        return;
    for (size_t i = 0; i < count; i++)
        items[i] = (struct bs_indexed_region){regions[i].start, regions[i].limit, i};
    qsort(items, count, sizeof(*items), compare_starts);
    for (size_t i = 1; i < count; i++)
        items[i].reach = MAX(items[i].reach, items[i - 1].reach);
    *index = (struct bs_region_index){.items = items, .count = count};
}

static bool holds(const struct bs_region *region, uint64_t address, uint64_t time)
{
    return address >= region->start && address < region->limit && time >= region->since &&
           time < region->until;
}

static const struct bs_region *bisect(const struct bs_region_index *index, const struct bs_region *regions,
                                      uint64_t address, uint64_t time)
{
    size_t low = 0, high = index->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (index->items[middle].start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    const struct bs_region *newest = NULL;
    while (low-- > 0 && index->items[low].reach > address) {
        const struct bs_region *region = &regions[index->items[low].position];
        if (holds(region, address, time) && (!newest || region > newest))
            newest = region;
    }
    return newest;
}

const struct bs_region *bs_region_index_find(struct bs_region_index *index, const struct bs_region *regions,
                                             size_t count, uint64_t address, uint64_t time)
{
    size_t unindexed = count - index->count;
    if (unindexed > SHORT_SCAN && (index->scanned += unindexed) > count * SCANS_PER_SORT)
        build(index, regions, count);
    for (size_t i = count; i-- > index->count;)
        if (holds(&regions[i], address, time))
            return &regions[i];
    return bisect(index, regions, address, time);
}

void bs_region_index_free(struct bs_region_index *index)
{
    free(index->items);
    *index = (struct bs_region_index){0};
}
