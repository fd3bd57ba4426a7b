#include "core/bpf/object_maps.h"

#include <bpf/libbpf.h>
#include <errno.h>

static bool is_per_cpu(enum bpf_map_type type)
{
    return type == BPF_MAP_TYPE_PERCPU_ARRAY || type == BPF_MAP_TYPE_PERCPU_HASH ||
           type == BPF_MAP_TYPE_LRU_PERCPU_HASH || type == BPF_MAP_TYPE_PERCPU_CGROUP_STORAGE;
}

void bs_object_map_describe(struct bpf_map *map, struct bs_object_map *about)
{
    size_t size;
    int cpus = is_per_cpu(bpf_map__type(map)) ? libbpf_num_possible_cpus() : 0;
    *about = (struct bs_object_map){
        .name = bpf_map__name(map),
        .type = libbpf_bpf_map_type_str(bpf_map__type(map)),
        .key_size = bpf_map__key_size(map),
        .value_size = bpf_map__value_size(map),
        .max_entries = bpf_map__max_entries(map),
        .key_type = bpf_map__btf_key_type_id(map),
        .value_type = bpf_map__btf_value_type_id(map),
        .cpus = cpus > 0 ? cpus : 0,
        .initial = bpf_map__is_internal(map) ? bpf_map__initial_value(map, &size) : NULL,
        .fd = bpf_map__fd(map),
    };
}

static int outcome(const struct bpf_map *map, int result, const char *verb, struct bs_error *error)
{
    if (result == -E2BIG || result == -ENOSPC)
        return bs_fail(error, BS_LIMIT, "map %s has room for only %u entries", bpf_map__name(map),
                       bpf_map__max_entries(map));
    return result < 0 ? bs_fail_errno(error, result, "cannot %s map %s", verb, bpf_map__name(map)) : 1;
}

int bs_object_map_set_initial(struct bpf_map *map, struct bs_packet value, struct bs_error *error)
{
    return outcome(map, bpf_map__set_initial_value(map, value.bytes, value.size), "write to", error);
}

int bs_object_map_get(const struct bpf_map *map, struct bs_packet key, void *value, size_t size,
                      struct bs_error *error)
{
    int result = bpf_map__lookup_elem(map, key.size ? key.bytes : NULL, key.size, value, size, 0);
    return result == -ENOENT ? 0 : outcome(map, result, "read", error);
}

int bs_object_map_next_key(const struct bpf_map *map, struct bs_packet key, void *next,
                           struct bs_error *error)
{
    int result = bpf_map__get_next_key(map, key.bytes, next, key.bytes ? key.size : bpf_map__key_size(map));
    return result == -ENOENT ? 0 : outcome(map, result, "list", error);
}

int bs_object_map_delete(const struct bpf_map *map, struct bs_packet key, struct bs_error *error)
{
    int result = bpf_map__delete_elem(map, key.bytes, key.size, 0);
    return result == -ENOENT ? 0 : outcome(map, result, "delete from", error);
}

int bs_object_map_set(const struct bpf_map *map, struct bs_packet key, struct bs_packet value,
                      struct bs_error *error)
{
    const void *bytes = key.size ? key.bytes : NULL; /* queues and stacks have no key */
    int result = bpf_map__update_elem(map, bytes, key.size, value.bytes, value.size, BPF_ANY);
    return outcome(map, result, "write to", error);
}

const struct btf *bs_object_btf(const struct bs_object *object)
{
    return bpf_object__btf(object->file);
}
