/* Lets Lua load a BPF object file and find its maps. */
#include <limits.h>

#include "bind/support/bind.h"
#include "bind/support/data_type.h"
#include "bind/support/descriptor.h"
#include "bind/support/objects.h"
#include "bind/support/program_sizes.h"
#include "core/bpf/object_maps.h"

static const struct bind_type object_type;

struct bs_object *bind_object(lua_State *L, int index)
{
    return bind_handle(L, index, &object_type);
}

static struct bs_object *self(lua_State *L)
{
    return bind_object(L, 1);
}

static size_t program_index(lua_State *L)
{
    return bind_integer(L, 2, 1, (int64_t)self(L)->programs.count) - 1;
}

static struct bpf_map *chosen_map(lua_State *L)
{
    return self(L)->maps.items[bind_integer(L, 2, 1, (int64_t)self(L)->maps.count) - 1];
}

static struct bs_packet bytes_at(lua_State *L, int index)
{
    size_t size;
    const char *bytes = luaL_checklstring(L, index, &size);
    return (struct bs_packet){bytes, size};
}

static int open_object(lua_State *L)
{
    struct bs_error error;
    const char *path = bind_string(L, 1);
    void **slot = bind_new_handle(L, &object_type);
    *slot = bs_object_open(path, &error);
    if (!*slot)
        bind_raise(L, &error);
    return 1;
}

static int choose(lua_State *L)
{
    bs_object_choose(self(L), program_index(L), lua_toboolean(L, 3));
    return 0;
}

static int resize(lua_State *L)
{
    struct bs_error error;
    bind_check(L, bs_object_resize_map(chosen_map(L), bind_integer(L, 3, 1, UINT32_MAX), &error), &error);
    return 0;
}

static int find_type(lua_State *L)
{
    uint32_t id = bs_object_find_type(self(L), bind_string(L, 2), bind_string(L, 3));
    lua_pushnumber(L, id);
    return id != 0;
}

static int load(lua_State *L)
{
    struct bs_error error;
    bind_check(L, bs_object_load(self(L), bind_string(L, 2), &error), &error);
    return 0;
}

static int programs(lua_State *L)
{
    struct bs_error error;
    lua_newtable(L);
    for (size_t i = 0; i < self(L)->programs.count; i++) {
        struct bs_object_program program;
        bind_check(L, bs_object_program(self(L), i, &program, &error), &error);
        lua_newtable(L);
        bind_set_number(L, "index", (double)i + 1);
        bind_set_string(L, "name", program.name);
        bind_set_string(L, "section", program.section);
        bind_set_string(L, "type", program.type);
        if (program.fd >= 0) {
            bind_set_number(L, "fd", program.fd);
            bind_set_number(L, "id", program.info.id);
            bind_set_number(L, "misses", (double)program.info.recursion_misses);
            bind_set_program_sizes(L, &program.info, program.info_size);
        }
        bind_append(L);
    }
    return 1;
}

static int maps(lua_State *L)
{
    lua_newtable(L);
    for (size_t i = 0; i < self(L)->maps.count; i++) {
        struct bs_object_map map;
        bs_object_map_describe(self(L)->maps.items[i], &map);
        lua_newtable(L);
        bind_set_number(L, "index", (double)i + 1);
        bind_set_string(L, "name", map.name);
        bind_set_string(L, "type", map.type ? map.type : "unknown");
        bind_set_number(L, "value_size", map.value_size);
        bind_set_number(L, "max_entries", map.max_entries);
        bind_set_number(L, "key_type", map.key_type);
        bind_set_number(L, "value_type", map.value_type);
        bind_set_number(L, "fd", map.fd);
        bind_set_boolean(L, "is_global", map.initial);
        bind_append(L);
    }
    return 1;
}

static int initial(lua_State *L)
{
    struct bs_object_map map;
    bs_object_map_describe(chosen_map(L), &map);
    lua_pushlstring(L, map.initial ? map.initial : "", map.initial ? map.value_size : 0);
    return 1;
}

static int set_initial(lua_State *L)
{
    struct bs_error error;
    bind_check(L, bs_object_map_set_initial(chosen_map(L), bytes_at(L, 3), &error), &error);
    return 0;
}

static int data_type(lua_State *L)
{
    bind_push_data_type(L, bs_object_btf(self(L)), bind_integer(L, 2, 0, UINT32_MAX));
    return 1;
}

static void free_object(void *object)
{
    bs_object_free(object);
}

static const luaL_Reg methods[] = {
    {"choose", choose},       {"resize", resize},
    {"find_type", find_type}, {"load", load},
    {"programs", programs},   {"maps", maps},
    {"initial", initial},     {"set_initial", set_initial},
    {"type", data_type},      {0},
};
static const struct bind_type object_type = {"bpfscript.bpf.object", free_object, methods};

BIND_MODULE(object)
{
    static const luaL_Reg functions[] = {{"open", open_object}, {0}};
    return bind_functions(L, functions);
}
