/* What an object file says about its maps, and its BTF. */
#ifndef BS_OBJECT_MAPS_H
#define BS_OBJECT_MAPS_H

#include "core/bpf/object.h"

struct bs_object_map {
    const char *name, *type;
    uint32_t value_size, max_entries;
    uint32_t key_type, value_type; /* 0 without BTF */
    const void *initial;           /* the value of a map of global variables, or NULL */
    int fd;
};

void bs_object_map_describe(struct bpf_map *map, struct bs_object_map *about);

/* Before the load, for a map of global variables. */
int bs_object_map_set_initial(struct bpf_map *map, struct bs_packet value, struct bs_error *error);

/* NULL if it has none. */
const struct btf *bs_object_btf(const struct bs_object *object);

#endif
