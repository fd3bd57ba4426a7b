#include "bind/support/data_type.h"

static void set_members(lua_State *L, const struct btf *btf, const struct bs_data_type *type)
{
    lua_newtable(L);
    for (uint32_t i = 0; i < type->members; i++) {
        struct bs_error error;
        struct bs_data_member member;
        bind_check(L, bs_btf_member(btf, type, i, &member, &error), &error);
        lua_newtable(L);
        bind_set_string(L, "name", member.name);
        bind_set_number(L, "type", member.type);
        bind_set_number(L, "bit_offset", (double)member.bit_offset);
        bind_set_number(L, "bits", member.bits);
        bind_append(L);
    }
    lua_setfield(L, -2, "members");
}

static void set_enumerators(lua_State *L, const struct btf *btf, const struct bs_data_type *type)
{
    lua_newtable(L);
    for (uint32_t i = 0; i < type->enumerators; i++) {
        uint64_t value;
        const char *name = bs_btf_enumerator(btf, type, i, &value);
        if (name) {
            lua_pushlstring(L, (const char *)&value, type->size);
            lua_setfield(L, -2, name);
        }
    }
    lua_setfield(L, -2, "enumerators");
}

void bind_push_data_type(lua_State *L, const struct btf *btf, uint32_t id)
{
    struct bs_error error;
    struct bs_data_type type;
    bind_check(L, bs_btf_type(btf, id, &type, &error), &error);
    lua_newtable(L);
    bind_set_string(L, "kind", type.kind);
    bind_set_string(L, "name", type.name);
    bind_set_number(L, "size", type.size);
    bind_set_boolean(L, "is_signed", type.is_signed);
    bind_set_boolean(L, "is_big_endian", type.is_big_endian);
    bind_set_boolean(L, "is_section", type.is_section);
    bind_set_number(L, "element", type.element);
    bind_set_number(L, "count", type.count);
    set_members(L, btf, &type);
    if (type.enumerators)
        set_enumerators(L, btf, &type);
}
