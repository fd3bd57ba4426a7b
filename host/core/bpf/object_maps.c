#include "core/bpf/object_maps.h"

#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <string.h>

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

static bool is_big_endian_name(const char *name)
{
    return name && (!strcmp(name, "__be16") || !strcmp(name, "__be32") || !strcmp(name, "__be64"));
}

int bs_object_type(const struct bs_object *object, uint32_t id, struct bs_data_type *type,
                   struct bs_error *error)
{
    const struct btf *btf = bpf_object__btf(object->file);
    /* This bounds the chain of typedefs too. */
    int64_t size = btf && id && id < btf__type_cnt(btf) ? btf__resolve_size(btf, id) : -1;
    if (size < 0)
        return bs_fail(error, BS_BAD_DATA, "the object's BTF does not describe type %u", id);

    *type = (struct bs_data_type){.kind = "bytes", .id = id, .size = size};
    const struct btf_type *found = btf__type_by_id(btf, id);
    while (btf_is_typedef(found) || btf_is_mod(found)) {
        type->is_big_endian |= is_big_endian_name(btf__name_by_offset(btf, found->name_off));
        type->id = found->type;
        found = btf__type_by_id(btf, type->id);
    }
    if (btf_is_array(found)) {
        type->kind = "array";
        type->is_array = true;
        type->element = btf_array(found)->type;
        type->count = btf_array(found)->nelems;
    } else if (btf_is_composite(found) || btf_is_datasec(found)) {
        type->kind = btf_is_union(found) ? "union" : "struct";
        type->count = btf_vlen(found);
    } else if (size <= 8 && (btf_is_int(found) || btf_is_any_enum(found) || btf_is_ptr(found))) {
        type->kind = "integer";
        type->is_signed = btf_is_int(found) ? btf_int_encoding(found) & BTF_INT_SIGNED : btf_kflag(found);
    }
    return 0;
}

int bs_object_member(const struct bs_object *object, const struct bs_data_type *type, uint32_t index,
                     struct bs_data_member *member, struct bs_error *error)
{
    const struct btf *btf = bpf_object__btf(object->file);
    const struct btf_type *whole = btf__type_by_id(btf, type->id);
    *member = (struct bs_data_member){0};
    if (btf_is_datasec(whole)) {
        const struct btf_var_secinfo *place = btf_var_secinfos(whole) + index;
        const struct btf_type *variable = btf__type_by_id(btf, place->type);
        member->name = variable ? btf__name_by_offset(btf, variable->name_off) : NULL;
        member->type = variable ? variable->type : 0;
        member->bit_offset = place->offset * 8;
    } else {
        member->name = btf__name_by_offset(btf, btf_members(whole)[index].name_off);
        member->type = btf_members(whole)[index].type;
        member->bit_offset = btf_member_bit_offset(whole, index);
        member->bits = btf_member_bitfield_size(whole, index);
    }
    return member->name ? 0 : bs_fail(error, BS_BAD_DATA, "the object's BTF is damaged at type %u", type->id);
}
