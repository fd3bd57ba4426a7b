#include "core/timeline/fingerprint.h"

#include <stdlib.h>

/* Texts are hashed by FNV-1a, and a stack is a polynomial of those hashes. */
static const uint64_t FNV_BASIS = 0xcbf29ce484222325, FNV_PRIME = 0x100000001b3;
static const uint64_t CALLER_FACTOR = 0x9e3779b97f4a7c15;

uint64_t bs_fingerprint_text(const char *text)
{
    uint64_t hash = FNV_BASIS;
    for (const unsigned char *at = (const unsigned char *)text; at && *at; at++)
        if (*at < 0x80)
            hash = (hash ^ *at) * FNV_PRIME;
    return hash;
}

static uint64_t of_innermost(const struct bs_sample_table *table, uint32_t stack)
{
    uint32_t name = BS_TABLE_FRAMES(table)[BS_TABLE_STACKS(table)[stack].frame].name;
    return bs_fingerprint_text(bs_sample_table_string(table, name, NULL));
}

uint64_t bs_fingerprint_stack(const struct bs_sample_table *table, uint32_t stack)
{
    uint64_t sum = 0;
    for (uint64_t factor = 1; stack; stack = BS_TABLE_STACKS(table)[stack].caller, factor *= CALLER_FACTOR)
        sum += factor * of_innermost(table, stack);
    return sum;
}

uint64_t *bs_fingerprint_stacks(const struct bs_sample_table *table)
{
    uint32_t count = table->parts[BS_STACKS].count;
    uint64_t *all = calloc(count + 1UL, sizeof(*all));
    for (uint32_t id = 1; all && id <= count; id++)
        all[id] = all[BS_TABLE_STACKS(table)[id].caller] * CALLER_FACTOR + of_innermost(table, id);
    return all;
}

uint64_t bs_fingerprint(const struct bs_sample_table *table, uint64_t stack, uint32_t cause)
{
    return (stack * CALLER_FACTOR + bs_fingerprint_text(bs_sample_table_string(table, cause, NULL))) | 1;
}
