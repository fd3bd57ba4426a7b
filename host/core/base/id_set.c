#include "core/base/id_set.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum {
    FIRST_CAPACITY = 16,
    INDEX_BATCH = 32,
    MAX_CAPACITY = 1 << 30
};

static uint64_t word_at(const void *key, size_t offset)
{
    uint64_t word;
    memcpy(&word, (const char *)key + offset, sizeof(word));
    return word;
}

static uint32_t hash_of(const void *key, size_t size)
{
    uint64_t hash = 0;
    for (size_t offset = 0; offset < size; offset += sizeof(hash)) {
        hash = (hash ^ word_at(key, offset)) * 0x9e3779b97f4a7c15ULL;
        hash ^= hash >> 32;
    }
    return (uint32_t)(hash * 0xd6e8feb86659fd93ULL >> 32);
}

static bool are_equal(const void *a, const void *b, size_t size)
{
    for (size_t offset = 0; offset < size; offset += sizeof(uint64_t))
        if (word_at(a, offset) != word_at(b, offset))
            return false;
    return true;
}

static char *item_of(const struct bs_id_set *set, struct bs_id_shape shape, uint32_t id)
{
    return (char *)set->items + id * shape.item_size;
}

/*
 * A slot has an id in its low bits, and the high bits of the key's hash above them. So a search seldom reads
 * an item that is not the one it wants, which in a large set would be a cache miss.
 */
static void index_item(struct bs_id_set *set, uint32_t hash, uint32_t id)
{
    uint32_t mask = set->slot_count - 1, at = hash;
    while (set->slots[at & mask])
        at++;
    set->slots[at & mask] = (hash & ~mask) | id;
}

/* Indexes the items that were appended, and leaves room for one more. */
static bool update_index(struct bs_id_set *set, struct bs_id_shape shape)
{
    if (set->count >= set->slot_count / 4 * 3) {
        uint32_t slot_count = FIRST_CAPACITY;
        while (set->count >= slot_count / 4 * 3)
            slot_count *= 2;
        bs_id_set_drop_index(set);
        if (!(set->slots = calloc(slot_count, sizeof(*set->slots))))
            return false;
        set->slot_count = slot_count;
    }
    while (set->indexed < set->count) {
        /* In a large set each slot is a cache miss, and a batch of them can be under way at once. */
        uint32_t hashes[INDEX_BATCH], count = MIN(set->count - set->indexed, (uint32_t)INDEX_BATCH);
        for (uint32_t i = 0; i < count; i++) {
            hashes[i] = hash_of(item_of(set, shape, set->indexed + 1 + i), shape.key_size);
            __builtin_prefetch(&set->slots[hashes[i] & (set->slot_count - 1)], 1);
        }
        for (uint32_t i = 0; i < count; i++)
            index_item(set, hashes[i], ++set->indexed);
    }
    return true;
}

static bool make_room(struct bs_id_set *set, struct bs_id_shape shape)
{
    if (set->is_closed)
        return false;
    if (set->count + 1 < set->capacity)
        return true;
    uint32_t capacity = set->capacity ? set->capacity * 2 : FIRST_CAPACITY;
    void *items = capacity <= MAX_CAPACITY ? reallocarray(set->items, capacity, shape.item_size) : NULL;
    if (!items)
        return false;
    set->items = memset(items, 0, shape.item_size);
    set->capacity = capacity;
    return true;
}

uint32_t bs_id_set_append(struct bs_id_set *set, struct bs_id_shape shape, const void *item)
{
    if (!make_room(set, shape))
        return 0;
    memcpy(item_of(set, shape, ++set->count), item, shape.item_size);
    return set->count;
}

/* The slot that holds the key, or the empty one where it belongs. */
static inline uint32_t *slot_of(const struct bs_id_set *set, struct bs_id_shape shape, const void *key,
                                uint32_t hash)
{
    uint32_t mask = set->slot_count - 1, at = hash;
    for (uint32_t slot; (slot = set->slots[at & mask]); at++)
        if (!((slot ^ hash) & ~mask) && are_equal(item_of(set, shape, slot & mask), key, shape.key_size))
            break;
    return &set->slots[at & mask];
}

static inline bool has_index(const struct bs_id_set *set)
{
    return set->indexed == set->count && set->count < set->slot_count / 4 * 3;
}

uint32_t bs_id_set_find(struct bs_id_set *set, struct bs_id_shape shape, const void *key)
{
    if (!has_index(set) && !update_index(set, shape))
        return 0;
    return *slot_of(set, shape, key, hash_of(key, shape.key_size)) & (set->slot_count - 1);
}

__attribute__((always_inline)) static inline uint32_t intern(struct bs_id_set *set, struct bs_id_shape shape,
                                                             const void *key)
{
    if (!has_index(set) && !update_index(set, shape))
        return 0;
    uint32_t hash = hash_of(key, shape.key_size), mask = set->slot_count - 1;
    uint32_t *slot = slot_of(set, shape, key, hash);
    if (*slot)
        return *slot & mask;

    if (!make_room(set, shape))
        return 0;
    char *item = item_of(set, shape, ++set->count);
    memcpy(item, key, shape.key_size);
    memset(item + shape.key_size, 0, shape.item_size - shape.key_size);
    *slot = (hash & ~mask) | set->count;
    return set->indexed = set->count;
}

void bs_id_set_prefetch(const struct bs_id_set *set, struct bs_id_shape shape, const void *key)
{
    if (set->slots)
        __builtin_prefetch(&set->slots[hash_of(key, shape.key_size) & (set->slot_count - 1)]);
}

void bs_id_set_prefetch_item(const struct bs_id_set *set, struct bs_id_shape shape, const void *key)
{
    uint32_t mask = set->slot_count - 1;
    if (set->slots)
        __builtin_prefetch(item_of(set, shape, set->slots[hash_of(key, shape.key_size) & mask] & mask));
}

uint32_t bs_id_set_intern(struct bs_id_set *set, struct bs_id_shape shape, const void *key)
{
    /* Nearly all calls are for stacks, and with a constant shape the compiler leaves out every loop. */
    static const struct bs_id_shape ONE_WORD = {sizeof(uint64_t), sizeof(uint64_t)};
    return shape.item_size == ONE_WORD.item_size ? intern(set, ONE_WORD, key) : intern(set, shape, key);
}

size_t bs_id_set_bytes(const struct bs_id_set *set, struct bs_id_shape shape)
{
    return set->count * shape.item_size + set->slot_count * sizeof(*set->slots);
}

void bs_id_set_drop_index(struct bs_id_set *set)
{
    free(set->slots);
    set->slots = NULL;
    set->slot_count = set->indexed = 0;
}

void bs_id_set_free(struct bs_id_set *set)
{
    free(set->items);
    free(set->slots);
    *set = (struct bs_id_set){0};
}
