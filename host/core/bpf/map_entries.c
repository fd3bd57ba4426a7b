#include "core/bpf/map_entries.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <string.h>
#include <sys/mman.h>

enum {
    KERNEL_ENOTSUPP = 524,
    LONGEST_TRIE_KEY = 4 + 256,
};

static int fail(const struct bs_map *map, int result, const char *verb, struct bs_error *error)
{
    if (result == -KERNEL_ENOTSUPP || result == -EOPNOTSUPP)
        return bs_fail(error, BS_UNSUPPORTED, "cannot %s map %s: the kernel does not allow that for this %s",
                       verb, map->info.name, bs_map_type_name(map->info.type) ?: "type");
    return bs_fail_errno(error, result, "cannot %s map %s", verb, map->info.name);
}

static int fail_to_change(const struct bs_map *map, int result, const char *verb, struct bs_error *error)
{
    if (result == -E2BIG || result == -ENOSPC)
        return bs_fail(error, BS_LIMIT, "map %s has room for only %u entries", map->info.name,
                       map->info.max_entries);
    if (result == -EPERM)
        return bs_fail(error, BS_PERMISSION, "cannot %s map %s: it is frozen", verb, map->info.name);
    return fail(map, result, verb, error);
}

/* Only a value with BTF can have a lock. The kernel answers EINVAL if it has none. */
static uint64_t first_flags(const struct bs_map *map)
{
    return map->info.btf_value_type_id ? BPF_F_LOCK : 0;
}

/* Queues and stacks have no key, and the kernel wants no pointer for it. */
static const void *key_or_null(const struct bs_map *map, const void *key)
{
    return map->info.key_size ? key : NULL;
}

static int look_up(const struct bs_map *map, const void *key, void *value, uint64_t *flags,
                   struct bs_error *error)
{
    int result = bpf_map_lookup_elem_flags(map->fd, key_or_null(map, key), value, *flags);
    if (result == -EINVAL && *flags) {
        *flags = 0;
        result = bpf_map_lookup_elem(map->fd, key_or_null(map, key), value);
    }
    /* A map of sockets shows only their cookies, and only if its values have room for one. */
    if (result == -ENOSPC)
        result = -EOPNOTSUPP;
    if (result == -ENOENT)
        return 0;
    return result < 0 ? fail(map, result, "read", error) : 1;
}

int bs_map_get(const struct bs_map *map, const void *key, void *value, struct bs_error *error)
{
    uint64_t flags = first_flags(map);
    return look_up(map, key, value, &flags, error);
}

int bs_map_delete(const struct bs_map *map, const void *key, struct bs_error *error)
{
    int result = bpf_map_delete_elem(map->fd, key_or_null(map, key));
    if (result == -ENOENT)
        return 0;
    return result < 0 ? fail_to_change(map, result, "delete from", error) : 1;
}

int bs_map_set(const struct bs_map *map, const void *key, const void *value, struct bs_error *error)
{
    int result = bpf_map_update_elem(map->fd, key_or_null(map, key), value, first_flags(map));
    if (result == -EINVAL && first_flags(map))
        result = bpf_map_update_elem(map->fd, key_or_null(map, key), value, BPF_ANY);
    return result < 0 ? fail_to_change(map, result, "write to", error) : 0;
}

int bs_map_set_part(const struct bs_map *map, size_t offset, const void *bytes, size_t size,
                    struct bs_error *error)
{
    if (offset > map->info.value_size || size > map->info.value_size - offset)
        return bs_fail(error, BS_BAD_DATA, "a variable lies outside map %s", map->info.name);
    if (map->info.type != BPF_MAP_TYPE_ARRAY || !(map->info.map_flags & BPF_F_MMAPABLE))
        return 0;
    char *value = mmap(NULL, map->info.value_size, PROT_READ | PROT_WRITE, MAP_SHARED, map->fd, 0);
    if (value == MAP_FAILED)
        return fail_to_change(map, -errno, "write to", error);
    memcpy(value + offset, bytes, size);
    munmap(value, map->info.value_size);
    return 1;
}

size_t bs_map_cursor_size(const struct bs_map *map)
{
    /* A key, or the number of a hash table's bucket. */
    return map->info.key_size > sizeof(uint32_t) ? map->info.key_size : sizeof(uint32_t);
}

/* The batches of other types go from key to key, so they can repeat keys, and they fail at empty slots. */
static bool has_sound_batches(uint32_t type)
{
    return type == BPF_MAP_TYPE_ARRAY || type == BPF_MAP_TYPE_PERCPU_ARRAY || type == BPF_MAP_TYPE_HASH ||
           type == BPF_MAP_TYPE_PERCPU_HASH || type == BPF_MAP_TYPE_LRU_HASH ||
           type == BPF_MAP_TYPE_LRU_PERCPU_HASH || type == BPF_MAP_TYPE_HASH_OF_MAPS;
}

static int look_up_batch(const struct bs_map *map, struct bs_map_batch *batch, uint64_t flags)
{
    LIBBPF_OPTS(bpf_map_batch_opts, options, .elem_flags = flags);
    batch->count = batch->room;
    return bpf_map_lookup_batch(map->fd, batch->is_first ? NULL : batch->cursor, batch->cursor, batch->keys,
                                batch->values, &batch->count, &options);
}

int bs_map_read_batch(const struct bs_map *map, struct bs_map_batch *batch, struct bs_error *error)
{
    int result =
        has_sound_batches(map->info.type) ? look_up_batch(map, batch, first_flags(map)) : -EOPNOTSUPP;
    if (result == -EINVAL && first_flags(map))
        result = look_up_batch(map, batch, 0);
    batch->is_last = result == -ENOENT;
    if (result == -ENOSPC)
        batch->count = 0;
    else if (result < 0 && !batch->is_last)
        return fail(map, result, "list", error);
    return 0;
}

/*
 * If a trie changes during the very call that asks for the next key, the kernel can pass over a whole branch.
 * So it is asked twice, and the result is -EAGAIN if its answers differ.
 */
static int find_next_key(const struct bs_map *map, const void *key, void *next)
{
    char again[LONGEST_TRIE_KEY];
    int result = bpf_map_get_next_key(map->fd, key, next);
    if (!key || map->info.type != BPF_MAP_TYPE_LPM_TRIE || map->info.key_size > sizeof(again))
        return result;
    if (bpf_map_get_next_key(map->fd, key, again) != result)
        return -EAGAIN;
    return result == 0 && memcmp(next, again, map->info.key_size) != 0 ? -EAGAIN : result;
}

int bs_map_read_each(const struct bs_map *map, struct bs_map_batch *batch, struct bs_error *error)
{
    uint64_t flags = first_flags(map);
    batch->count = 0;
    for (uint32_t step = 0; step < batch->room; step++) {
        char *key = (char *)batch->keys + (size_t)batch->count * map->info.key_size;
        int result = find_next_key(map, batch->is_first && step == 0 ? NULL : batch->cursor, key);
        batch->is_last = result == -ENOENT;
        if (result == -EAGAIN)
            continue;
        if (result < 0)
            return batch->is_last ? 0 : fail(map, result, "list", error);
        memcpy(batch->cursor, key, map->info.key_size);
        char *values = batch->values;
        result = values ? look_up(map, key, values + batch->count * map->entry_size, &flags, error) : 1;
        if (result < 0)
            return -1;
        batch->count += result;
    }
    return 0;
}
