#include "core/unwind/code_cache.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum {
    MIN_CAPACITY = 1 << 8,
    MAX_CAPACITY = 1 << 18,
    GROWTH = 4,
    MAX_RULES = 1 << 13,
    MAX_POSITIONS = (1 << 17) - 2 * BS_MAX_POSITIONS,
    HUGE_PAGE_BYTES = 2 << 20,
};

/* Linear probing: the slot that holds the key, or the empty one where it belongs. */
static struct bs_cached_code *find_slot(const struct bs_code_cache *cache, uint64_t version, uint64_t offset)
{
    uint64_t hash = (offset + (version << 32)) * 0x9e3779b97f4a7c15ULL;
    for (size_t at = (hash >> 32) * cache->capacity >> 32;; at++) {
        struct bs_cached_code *slot = &cache->slots[at & (cache->capacity - 1)];
        if ((slot->offset == offset && slot->version == version) || !slot->version)
            return slot;
    }
}

/* Look-ups fall all over a large table, so with small pages most of them would miss the TLB. */
static struct bs_cached_code *allocate_slots(size_t capacity)
{
    size_t bytes = capacity * sizeof(struct bs_cached_code);
    struct bs_cached_code *slots =
        aligned_alloc(bytes < HUGE_PAGE_BYTES ? _Alignof(struct bs_cached_code) : HUGE_PAGE_BYTES, bytes);
    if (slots && bytes >= HUGE_PAGE_BYTES)
        madvise(slots, bytes, MADV_HUGEPAGE);
    return slots ? memset(slots, 0, bytes) : NULL;
}

static size_t most_entries(size_t capacity)
{
    return capacity / 4 * 3;
}

static bool is_current(const struct bs_cached_code *slot, const struct bs_module *any)
{
    return slot->version && bs_module_version_is_current(any, slot->version);
}

/* Leaves behind the entries of modules that have gone, and makes room for at least as many as it keeps. */
static bool rebuild(struct bs_code_cache *cache, const struct bs_module *any)
{
    struct bs_code_cache rebuilt = {
        .capacity = MIN_CAPACITY, .rules = cache->rules, .positions = cache->positions};
    for (size_t i = 0; i < cache->capacity; i++)
        rebuilt.count += is_current(&cache->slots[i], any);
    while (2 * rebuilt.count > most_entries(rebuilt.capacity))
        rebuilt.capacity *= GROWTH;
    if (rebuilt.capacity > MAX_CAPACITY || !(rebuilt.slots = allocate_slots(rebuilt.capacity)))
        return false;
    for (size_t i = 0; i < cache->capacity; i++)
        if (is_current(&cache->slots[i], any))
            *find_slot(&rebuilt, cache->slots[i].version, cache->slots[i].offset) = cache->slots[i];
    free(cache->slots);
    *cache = rebuilt;
    return true;
}

static bool is_full(const struct bs_code_cache *cache)
{
    return cache->count >= most_entries(cache->capacity);
}

/* For one more slot with its rule and its positions. */
static void make_room(struct bs_code_cache *cache, const struct bs_module *any)
{
    if (cache->rules.count < MAX_RULES && cache->positions.count < MAX_POSITIONS &&
        (!is_full(cache) || rebuild(cache, any)))
        return;
    bs_code_cache_free(cache);
    rebuild(cache, any);
}

/* 0 for none, and if memory is out. */
static uint32_t keep_source(struct bs_code_cache *cache, const struct bs_source *source)
{
    uint32_t id = 0;
    for (size_t i = source ? source->count : 0; i-- > 0;) {
        struct bs_cached_position key = {source->positions[i], id};
        if (!(id = bs_id_set_intern(&cache->positions, (struct bs_id_shape){sizeof(key), sizeof(key)}, &key)))
            break;
    }
    return id;
}

static const struct bs_cached_code *look_up(struct bs_code_cache *cache, struct bs_module *module,
                                            uint64_t offset)
{
    make_room(cache, module);
    struct bs_code code = bs_module_code(module, offset);
    const struct bs_rule *rule =
        code.rule ? bs_hash_table_add(&cache->rules, code.rule, bs_rule_size(code.rule), 0, SIZE_MAX) : NULL;
    struct bs_cached_code found = {
        .version = bs_module_version(module), /* which the look-up may have changed */
        .offset = offset,
        .is_entry = code.is_entry,
        .is_stub = code.is_stub,
        .is_signal_return = code.name && strcmp(code.name, "__kernel_rt_sigreturn") == 0,
        .name = code.name,
        .rule = rule ? rule : code.rule,
        .source = keep_source(cache, code.source),
        .place_in_function = code.place_in_function,
    };
    if (found.place_in_function != code.place_in_function)
        found.place_in_function = 0;
    cache->omission = code.omission;
    bool can_keep = found.version && found.offset == offset && found.rule == rule && !is_full(cache);
    struct bs_cached_code *slot = can_keep ? find_slot(cache, found.version, offset) : &cache->unkept;
    cache->count += can_keep;
    *slot = found;
    return slot;
}

const struct bs_cached_code *bs_code_cache_find(struct bs_code_cache *cache, struct bs_module *module,
                                                uint64_t file_offset)
{
    const struct bs_cached_code *slot =
        cache->count ? find_slot(cache, bs_module_version(module), file_offset) : NULL;
    return slot && slot->version ? slot : look_up(cache, module, file_offset);
}

void bs_code_cache_free(struct bs_code_cache *cache)
{
    bs_hash_table_free(&cache->rules);
    bs_id_set_free(&cache->positions);
    free(cache->slots);
    *cache = (struct bs_code_cache){0};
}
