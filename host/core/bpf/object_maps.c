#include "core/bpf/object_maps.h"

#include <bpf/libbpf.h>

void bs_object_map_describe(struct bpf_map *map, struct bs_object_map *about)
{
    size_t size;
    *about = (struct bs_object_map){
        .name = bpf_map__name(map),
        .type = libbpf_bpf_map_type_str(bpf_map__type(map)),
        .value_size = bpf_map__value_size(map),
        .max_entries = bpf_map__max_entries(map),
        .key_type = bpf_map__btf_key_type_id(map),
        .value_type = bpf_map__btf_value_type_id(map),
        .initial = bpf_map__is_internal(map) ? bpf_map__initial_value(map, &size) : NULL,
        .fd = bpf_map__fd(map),
    };
}

int bs_object_map_set_initial(struct bpf_map *map, struct bs_packet value, struct bs_error *error)
{
    int result = bpf_map__set_initial_value(map, value.bytes, value.size);
    return result < 0 ? bs_fail_errno(error, result, "cannot write to map %s", bpf_map__name(map)) : 0;
}

const struct btf *bs_object_btf(const struct bs_object *object)
{
    return bpf_object__btf(object->file);
}
