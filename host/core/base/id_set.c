#include "core/base/id_set.h"

#include <stdlib.h>
#include <string.h>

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

/* Its address differs from run to run, so no file can be made whose keys all collide. */
static const char SEED;

/* Every bit of the result depends on every bit of the word. */
static uint64_t scramble(uint64_t word)
{
    unsigned __int128 product = (unsigned __int128)word * 0x9e3779b97f4a7c15ULL;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

static uint32_t hash_of(const void *key, size_t size)
{
    uint64_t hash = (uintptr_t)&SEED * 0xd6e8feb86659fd93ULL;
    for (size_t offset = 0; offset < size; offset += sizeof(hash))
        hash = scramble(hash ^ word_at(key, offset));
    return (uint32_t)(hash * 0xd6e8feb86659fd93ULL >> 32);
}

uint32_t bs_id_hash_text(const char *text, size_t size)
{
    size_t whole = size - size % sizeof(uint64_t);
    uint64_t rest[2] = {(uint64_t)hash_of(text, whole) << 32 ^ size};
    memcpy(&rest[1], text + whole, size - whole);
    return hash_of(rest, sizeof(rest));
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

/* In a tree, an item that directly follows its parent is found without the index. */
static bool needs_slot(const struct bs_id_set *set, bool is_tree, uint32_t id)
{
    return !is_tree || ((const uint32_t *)set->items)[2 * (size_t)id] != id - 1;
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
    set->slots[at & mask] = (hash & ~set->id_mask) | id;
    set->used_slots++;
}

static bool has_room_in_index(const struct bs_id_set *set, uint32_t more)
{
    return set->used_slots + more < set->slot_count / 4 * 3 && set->count < set->id_mask;
}

static bool start_index(struct bs_id_set *set, uint32_t entries)
{
    uint32_t slot_count = FIRST_CAPACITY;
    while (entries >= slot_count / 4 * 3)
        slot_count *= 2;
    bs_id_set_drop_index(set);
    if (!(set->slots = calloc(slot_count, sizeof(*set->slots))))
        return false;
    set->slot_count = slot_count;
    /* The ids may double before the index has to be built again. */
    for (set->id_mask = slot_count - 1; set->id_mask / 2 < set->count;)
        set->id_mask = set->id_mask * 2 + 1;
    return true;
}

/* Indexes the items that were appended, and leaves room for one more. */
static bool update_index(struct bs_id_set *set, struct bs_id_shape shape, bool is_tree)
{
    uint32_t more = 0;
    for (uint32_t id = set->indexed + 1; id <= set->count; id++)
        more += needs_slot(set, is_tree, id);
    if (!has_room_in_index(set, more) && !start_index(set, set->used_slots + more))
        return false;
    while (set->indexed < set->count) {
        /* In a large set each slot is a cache miss, and a batch of them can be under way at once. */
        uint32_t hashes[INDEX_BATCH], ids[INDEX_BATCH], count = 0;
        while (set->indexed < set->count && count < INDEX_BATCH) {
            if (!needs_slot(set, is_tree, ++set->indexed))
                continue;
            ids[count] = set->indexed;
            hashes[count] = hash_of(item_of(set, shape, set->indexed), shape.key_size);
            __builtin_prefetch(&set->slots[hashes[count++] & (set->slot_count - 1)], 1);
        }
        for (uint32_t i = 0; i < count; i++)
            index_item(set, hashes[i], ids[i]);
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
        if (!((slot ^ hash) & ~set->id_mask) &&
            are_equal(item_of(set, shape, slot & set->id_mask), key, shape.key_size))
            break;
    return &set->slots[at & mask];
}

static inline bool has_index(const struct bs_id_set *set)
{
    return set->indexed == set->count && has_room_in_index(set, 0);
}

uint32_t bs_id_set_find(struct bs_id_set *set, struct bs_id_shape shape, const void *key)
{
    if (!has_index(set) && !update_index(set, shape, false))
        return 0;
    return *slot_of(set, shape, key, hash_of(key, shape.key_size)) & set->id_mask;
}

__attribute__((always_inline)) static inline uint32_t intern(struct bs_id_set *set, struct bs_id_shape shape,
                                                             bool is_tree, const void *key)
{
    if (!has_index(set) && !update_index(set, shape, is_tree))
        return 0;
    uint32_t hash = hash_of(key, shape.key_size), mask = set->id_mask;
    uint32_t *slot = slot_of(set, shape, key, hash);
    if (*slot)
        return *slot & mask;

    if (!make_room(set, shape))
        return 0;
    char *item = item_of(set, shape, ++set->count);
    memcpy(item, key, shape.key_size);
    memset(item + shape.key_size, 0, shape.item_size - shape.key_size);
    *slot = (hash & ~mask) | set->count;
    set->used_slots++;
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
        __builtin_prefetch(
            item_of(set, shape, set->slots[hash_of(key, shape.key_size) & mask] & set->id_mask));
}

uint32_t bs_id_set_intern(struct bs_id_set *set, struct bs_id_shape shape, const void *key)
{
    return intern(set, shape, false, key);
}

uint32_t bs_id_set_intern_child(struct bs_id_set *set, uint32_t parent, uint32_t label)
{
    /* With a constant shape the compiler leaves out every loop. */
    static const struct bs_id_shape NODE = {2 * sizeof(uint32_t), 2 * sizeof(uint32_t)};
    const uint32_t key[] = {parent, label};
    /* The newest item has no children yet. */
    if (parent == set->count)
        return bs_id_set_append(set, NODE, key);
    if (are_equal(item_of(set, NODE, parent + 1), key, sizeof(key)))
        return parent + 1;
    return intern(set, NODE, true, key);
}

size_t bs_id_set_bytes(const struct bs_id_set *set, struct bs_id_shape shape)
{
    return set->count * shape.item_size + set->slot_count * sizeof(*set->slots);
}

void bs_id_set_drop_index(struct bs_id_set *set)
{
    free(set->slots);
    set->slots = NULL;
    set->slot_count = set->used_slots = set->id_mask = set->indexed = 0;
}

void bs_id_set_free(struct bs_id_set *set)
{
    free(set->items);
    free(set->slots);
    *set = (struct bs_id_set){0};
}
