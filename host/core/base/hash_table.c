#include "core/base/hash_table.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum {
    FIRST_CAPACITY = 64,
    MALLOC_OVERHEAD = 16
};

struct bs_hash_entry {
    uint32_t hash, size;
    uint64_t key[];
};

uint32_t bs_hash_bytes(const char *bytes, size_t size)
{
    uint64_t hash = size;
    for (size_t at = 0; at < size; at += sizeof(hash)) {
        uint64_t word = 0;
        if (size - at >= sizeof(word))
            memcpy(&word, bytes + at, sizeof(word));
        else
            memcpy(&word, bytes + at, size - at);
        hash = (hash ^ word) * 0x9e3779b97f4a7c15ULL;
        hash ^= hash >> 32;
    }
    return hash;
}

/* Linear probing: the slot that holds the key, or the empty one where it belongs. */
static struct bs_hash_entry **find(const struct bs_hash_table *table, uint32_t hash, const void *key,
                                   size_t size)
{
    for (size_t at = hash;; at++) {
        struct bs_hash_entry **slot = &table->slots[at & (table->capacity - 1)];
        if (!*slot || ((*slot)->hash == hash && (*slot)->size == size && !memcmp((*slot)->key, key, size)))
            return slot;
    }
}

static int grow(struct bs_hash_table *table, size_t capacity)
{
    struct bs_hash_table grown = *table;
    grown.slots = calloc(capacity, sizeof(*grown.slots));
    if (!grown.slots)
        return -1;
    grown.capacity = capacity;
    grown.bytes += (capacity - table->capacity) * sizeof(*grown.slots);
    for (size_t i = 0; i < table->capacity; i++) {
        struct bs_hash_entry *entry = table->slots[i];
        if (entry)
            *find(&grown, entry->hash, entry->key, entry->size) = entry;
    }
    free(table->slots);
    *table = grown;
    return 0;
}

void *bs_hash_table_find(const struct bs_hash_table *table, const void *key, size_t size)
{
    struct bs_hash_entry *entry = table->count ? *find(table, bs_hash_bytes(key, size), key, size) : NULL;
    return entry ? entry->key : NULL;
}

void *bs_hash_table_add(struct bs_hash_table *table, const void *key, size_t size, size_t extra, size_t room)
{
    uint32_t hash = bs_hash_bytes(key, size);
    struct bs_hash_entry *entry = table->capacity ? *find(table, hash, key, size) : NULL;
    if (entry)
        return entry->key;

    size_t capacity = table->capacity;
    if (table->count * 2 >= capacity)
        capacity = capacity ? capacity * 2 : FIRST_CAPACITY;
    size_t length = sizeof(*entry) + size + extra;
    if (length + MALLOC_OVERHEAD + (capacity - table->capacity) * sizeof(*table->slots) > room)
        return NULL;
    if (capacity != table->capacity && grow(table, capacity) < 0)
        return NULL;
    entry = calloc(1, length);
    if (!entry)
        return NULL;
    entry->hash = hash;
    entry->size = size;
    memcpy(entry->key, key, size);
    *find(table, hash, key, size) = entry;
    table->count++;
    table->bytes += length + MALLOC_OVERHEAD;
    return entry->key;
}

void bs_hash_table_remove(struct bs_hash_table *table, void *entry, size_t entry_size)
{
    struct bs_hash_entry *removed = (void *)((char *)entry - offsetof(struct bs_hash_entry, key));
    size_t mask = table->capacity - 1;
    size_t hole = find(table, removed->hash, removed->key, removed->size) - table->slots;
    /* A search stops at an empty slot, so each later entry whose search would pass the hole moves into it. */
    for (size_t at = (hole + 1) & mask; table->slots[at]; at = (at + 1) & mask) {
        size_t distance_from_home = (at - table->slots[at]->hash) & mask;
        if (distance_from_home >= ((at - hole) & mask)) {
            table->slots[hole] = table->slots[at];
            hole = at;
        }
    }
    table->slots[hole] = NULL;
    table->count--;
    table->bytes -= sizeof(*removed) + entry_size + MALLOC_OVERHEAD;
    free(removed);
}

/* It goes backwards from an empty slot, so a removal moves only entries that it has passed. */
struct bs_hash_cursor bs_hash_table_begin(const struct bs_hash_table *table)
{
    struct bs_hash_cursor cursor = {.left = table->count};
    while (cursor.left && table->slots[cursor.slot])
        cursor.slot++;
    return cursor;
}

void *bs_hash_table_next(const struct bs_hash_table *table, struct bs_hash_cursor *cursor)
{
    while (cursor->left) {
        cursor->slot = (cursor->slot - 1) & (table->capacity - 1);
        if (table->slots[cursor->slot]) {
            cursor->left--;
            return table->slots[cursor->slot]->key;
        }
    }
    return NULL;
}

void bs_hash_table_free(struct bs_hash_table *table)
{
    for (size_t i = 0; i < table->capacity; i++)
        free(table->slots[i]);
    free(table->slots);
    *table = (struct bs_hash_table){0};
}
