/*
 * Usage: region_index_model REGIONS
 * Adds random regions that overlap in space and time, and prints where the core's index and a scan differ.
 */
// build: -Ihost
#include <stdio.h>

#include "core/symbols/region_index.c" /* NOLINT(bugprone-suspicious-include) */

enum {
    TIMES = 8,
    SEARCHES_PER_REGION = 20
};

static uint64_t below(uint64_t limit)
{
    return (uint64_t)random() % limit;
}

static const struct bs_region *scan(const struct bs_region *regions, size_t count, uint64_t address,
                                    uint64_t time)
{
    while (count-- > 0)
        if (holds(&regions[count], address, time))
            return &regions[count];
    return NULL;
}

int main(int count, char **words)
{
    static struct bs_region regions[4096];
    size_t wanted = count == 2 ? MIN(strtoul(words[1], NULL, 10), BS_LENGTH(regions)) : 0;
    struct bs_region_index index = {0};
    for (size_t used = 1; used <= wanted; used++) {
        uint64_t start = below(10 * wanted), size = 1 + below(below(50) ? 10 : wanted), since = below(TIMES);
        regions[used - 1] = (struct bs_region){
            .start = start, .limit = start + size, .since = since, .until = since + below(TIMES)};
        for (int i = 0; i < SEARCHES_PER_REGION; i++) {
            uint64_t address = below(10 * wanted), time = below(TIMES);
            if (bs_region_index_find(&index, regions, used, address, time) !=
                scan(regions, used, address, time))
                return printf("they differ with %zu regions\n", used) < 0;
        }
    }
    puts(index.count ? "same, indexed" : "same");
    bs_region_index_free(&index);
    return 0;
}
