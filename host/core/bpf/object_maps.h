/* The maps of an object file, and the BTF types of their keys and values. */
#ifndef BS_OBJECT_MAPS_H
#define BS_OBJECT_MAPS_H

#include "core/bpf/object.h"

struct bs_object_map {
    const char *name, *type;
    uint32_t key_size, value_size, max_entries;
    uint32_t key_type, value_type; /* 0 without BTF */
    uint32_t cpus;                 /* of a per-CPU map, whose values each take a multiple of 8 bytes; or 0 */
    const void *initial;           /* the value of a map of global variables, or NULL */
    int fd;
};

void bs_object_map_describe(struct bpf_map *map, struct bs_object_map *about);

/* Before the load, for a map of global variables. */
int bs_object_map_set_initial(struct bpf_map *map, struct bs_packet value, struct bs_error *error);

/* These three return 1, or 0 where there is no such key. A key whose bytes are NULL is before the first. */
int bs_object_map_get(const struct bpf_map *map, struct bs_packet key, void *value, size_t size,
                      struct bs_error *error);
int bs_object_map_next_key(const struct bpf_map *map, struct bs_packet key, void *next,
                           struct bs_error *error);
int bs_object_map_delete(const struct bpf_map *map, struct bs_packet key, struct bs_error *error);

int bs_object_map_set(const struct bpf_map *map, struct bs_packet key, struct bs_packet value,
                      struct bs_error *error);

/* NULL if it has none. */
const struct btf *bs_object_btf(const struct bs_object *object);

#endif
