#include "core/base/intern.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum {
    FIRST_CAPACITY = 64,
    MALLOC_OVERHEAD = 16
};

struct bs_interned {
    uint32_t hash, size;
    uint64_t key[];
};

static uint32_t hash_bytes(const char *bytes, size_t size)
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

/* The slot that holds the key, or the empty one where it belongs. */
static struct bs_interned **find(const struct bs_interner *set, uint32_t hash, const void *key, size_t size)
{
    for (size_t at = hash;; at++) {
        struct bs_interned **slot = &set->slots[at & (set->capacity - 1)];
        if (!*slot || ((*slot)->hash == hash && (*slot)->size == size && !memcmp((*slot)->key, key, size)))
            return slot;
    }
}

static int grow(struct bs_interner *set, size_t capacity)
{
    struct bs_interner grown = *set;
    grown.slots = calloc(capacity, sizeof(*grown.slots));
    if (!grown.slots)
        return -1;
    grown.capacity = capacity;
    grown.bytes += (capacity - set->capacity) * sizeof(*grown.slots);
    for (size_t i = 0; i < set->capacity; i++) {
        struct bs_interned *entry = set->slots[i];
        if (entry)
            *find(&grown, entry->hash, entry->key, entry->size) = entry;
    }
    free(set->slots);
    *set = grown;
    return 0;
}

void *bs_intern(struct bs_interner *set, const void *key, size_t size, size_t extra, size_t room)
{
    uint32_t hash = hash_bytes(key, size);
    struct bs_interned *entry = set->capacity ? *find(set, hash, key, size) : NULL;
    if (entry)
        return entry->key;

    size_t capacity = set->capacity;
    if (set->count * 2 >= capacity)
        capacity = capacity ? capacity * 2 : FIRST_CAPACITY;
    size_t length = sizeof(*entry) + size + extra;
    if (length + MALLOC_OVERHEAD + (capacity - set->capacity) * sizeof(*set->slots) > room)
        return NULL;
    if (capacity != set->capacity && grow(set, capacity) < 0)
        return NULL;
    entry = calloc(1, length);
    if (!entry)
        return NULL;
    entry->hash = hash;
    entry->size = size;
    memcpy(entry->key, key, size);
    *find(set, hash, key, size) = entry;
    set->count++;
    set->bytes += length + MALLOC_OVERHEAD;
    return entry->key;
}

void bs_interner_free(struct bs_interner *set)
{
    for (size_t i = 0; i < set->capacity; i++)
        free(set->slots[i]);
    free(set->slots);
    *set = (struct bs_interner){0};
}
