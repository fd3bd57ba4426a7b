#include "core/bpf/btf_types.h"

#include <bpf/btf.h>
#include <string.h>

static const char *name_of(const struct btf *btf, const struct btf_type *type)
{
    return btf__name_by_offset(btf, type->name_off) ?: "";
}

static bool is_big_endian_name(const char *name)
{
    return !strcmp(name, "__be16") || !strcmp(name, "__be32") || !strcmp(name, "__be64");
}

/* Plain char is for text; signed and unsigned char, and so __u8, are for bytes. */
static bool is_char(const struct btf *btf, uint32_t id)
{
    int resolved = btf__resolve_type(btf, id);
    return resolved > 0 && !strcmp(name_of(btf, btf__type_by_id(btf, resolved)), "char");
}

/* btf__resolve_size follows ids without checking them. */
static bool leads_to_a_type(const struct btf *btf, uint32_t id)
{
    for (int depth = 0; depth < 32 && id && id < btf__type_cnt(btf); depth++) {
        const struct btf_type *type = btf__type_by_id(btf, id);
        if (btf_is_array(type))
            id = btf_array(type)->type;
        else if (btf_is_typedef(type) || btf_is_mod(type))
            id = type->type;
        else
            return !btf_is_var(type) && !btf_is_decl_tag(type);
    }
    return false;
}

int bs_btf_type(const struct btf *btf, uint32_t id, struct bs_data_type *type, struct bs_error *error)
{
    int64_t size = btf && leads_to_a_type(btf, id) ? btf__resolve_size(btf, id) : -1;
    if (size < 0)
        return bs_fail(error, BS_BAD_DATA, "the BTF does not describe type %u", id);

    *type = (struct bs_data_type){.kind = "bytes", .id = id, .size = size};
    const struct btf_type *found = btf__type_by_id(btf, id);
    while (btf_is_typedef(found) || btf_is_mod(found)) {
        type->is_big_endian |= is_big_endian_name(name_of(btf, found));
        type->id = found->type;
        found = btf__type_by_id(btf, type->id);
    }
    type->name = name_of(btf, found);
    if (btf_is_array(found)) {
        type->element = btf_array(found)->type;
        type->count = btf_array(found)->nelems;
        type->kind = is_char(btf, type->element) ? "text" : "array";
    } else if (btf_is_composite(found) || btf_is_datasec(found)) {
        type->kind = btf_is_union(found) ? "union" : "struct";
        type->is_section = btf_is_datasec(found);
        type->members = btf_vlen(found);
    } else if (btf_is_float(found) && (size == 4 || size == 8)) {
        type->kind = "float";
    } else if (size <= 8 && (btf_is_int(found) || btf_is_any_enum(found) || btf_is_ptr(found))) {
        type->kind = "integer";
        type->is_signed = btf_is_int(found) ? btf_int_encoding(found) & BTF_INT_SIGNED : btf_kflag(found);
        type->enumerators = btf_is_any_enum(found) ? btf_vlen(found) : 0;
    }
    return 0;
}

int bs_btf_member(const struct btf *btf, const struct bs_data_type *type, uint32_t index,
                  struct bs_data_member *member, struct bs_error *error)
{
    const struct btf_type *whole = btf__type_by_id(btf, type->id);
    *member = (struct bs_data_member){0};
    if (btf_is_datasec(whole)) {
        const struct btf_var_secinfo *place = btf_var_secinfos(whole) + index;
        const struct btf_type *variable = btf__type_by_id(btf, place->type);
        member->name = variable ? btf__name_by_offset(btf, variable->name_off) : NULL;
        member->type = variable ? variable->type : 0;
        member->bit_offset = (uint64_t)place->offset * 8;
    } else {
        member->name = btf__name_by_offset(btf, btf_members(whole)[index].name_off);
        member->type = btf_members(whole)[index].type;
        member->bit_offset = btf_member_bit_offset(whole, index);
        member->bits = btf_member_bitfield_size(whole, index);
    }
    return member->name ? 0 : bs_fail(error, BS_BAD_DATA, "the BTF is damaged at type %u", type->id);
}

const char *bs_btf_enumerator(const struct btf *btf, const struct bs_data_type *type, uint32_t index,
                              uint64_t *value)
{
    const struct btf_type *whole = btf__type_by_id(btf, type->id);
    if (btf_is_enum64(whole)) {
        *value = btf_enum64_value(btf_enum64(whole) + index);
        return btf__name_by_offset(btf, btf_enum64(whole)[index].name_off);
    }
    *value = (uint64_t)(int64_t)btf_enum(whole)[index].val;
    return btf__name_by_offset(btf, btf_enum(whole)[index].name_off);
}
