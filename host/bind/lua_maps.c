/* Lets Lua find the kernel's maps, and read and write any map by its descriptor. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bind/support/bind.h"
#include "bind/support/data_type.h"
#include "bind/support/descriptor.h"
#include "core/bpf/map_counter.h"
#include "core/bpf/map_entries.h"

enum {
    MAX_BATCH = 1 << 24
};

static uint32_t id_at(lua_State *L, int index)
{
    return bind_integer(L, index, 0, UINT32_MAX);
}

static void free_ids(void *ids)
{
    free(((bs_ids *)ids)->items);
    free(ids);
}

static int ids(lua_State *L)
{
    static const struct bind_type type = {"bpfscript.map_ids", free_ids, NULL};
    struct bs_error error;
    bs_ids *found = bind_new_block(L, &type, sizeof(*found));
    bind_check(L, bs_map_ids(found, &error), &error);
    bind_push_ids(L, found->items, found->count);
    return 1;
}

static int push_description(lua_State *L, const struct bs_map *map)
{
    lua_newtable(L);
    bind_set_number(L, "id", map->info.id);
    bind_set_string(L, "name", map->info.name);
    bind_set_string(L, "type", bs_map_type_name(map->info.type) ?: "unknown");
    bind_set_number(L, "type_number", map->info.type);
    bind_set_number(L, "key_size", map->info.key_size);
    bind_set_number(L, "value_size", map->info.value_size);
    bind_set_number(L, "max_entries", map->info.max_entries);
    bind_set_number(L, "flags", map->info.map_flags);
    bind_set_number(L, "key_type", map->info.btf_key_type_id);
    bind_set_number(L, "value_type", map->info.btf_value_type_id);
    bind_set_number(L, "btf_id", map->info.btf_id);
    bind_set_number(L, "cpus", map->cpus);
    return 1;
}

static struct bs_map map_by_id(lua_State *L, int index)
{
    struct bs_error error;
    struct bs_map map;
    bind_check(L, bs_map_describe_id(id_at(L, index), &map, &error), &error);
    return map;
}

/* The sizes come from the kernel each time, so a script cannot make it write past a buffer. */
static struct bs_map map_by_descriptor(lua_State *L)
{
    struct bs_error error;
    struct bs_map map;
    bind_check(L, bs_map_describe((int)bind_integer(L, 1, INT_MIN, INT_MAX), &map, &error), &error);
    return map;
}

static int describe(lua_State *L)
{
    struct bs_map map = map_by_id(L, 1);
    return push_description(L, &map);
}

static int describe_open(lua_State *L)
{
    struct bs_map map = map_by_descriptor(L);
    return push_description(L, &map);
}

static int pinned(lua_State *L)
{
    struct bs_error error;
    uint32_t id;
    bind_check(L, bs_map_pinned(bind_string(L, 1), &id, &error), &error);
    lua_pushnumber(L, id);
    return 1;
}

static int type_names(lua_State *L)
{
    lua_newtable(L);
    for (uint32_t type = 1; bs_map_type_name(type); type++) {
        lua_pushstring(L, bs_map_type_name(type));
        bind_append(L);
    }
    return 1;
}

static int push_descriptor(lua_State *L, int fd, const struct bs_error *error)
{
    bind_check(L, fd, error);
    lua_pushinteger(L, fd);
    lua_insert(L, -2);
    return 2;
}

static int open_map(lua_State *L)
{
    struct bs_error error;
    uint32_t id = id_at(L, 1);
    bool is_writable = lua_toboolean(L, 2);
    int *fd = bind_new_descriptor(L);
    *fd = bs_map_open(id, is_writable, &error);
    return push_descriptor(L, *fd, &error);
}

static int open_program(lua_State *L)
{
    struct bs_error error;
    uint32_t id = id_at(L, 1);
    int *fd = bind_new_descriptor(L);
    *fd = bs_program_open(id, &error);
    return push_descriptor(L, *fd, &error);
}

static int create_smallest(lua_State *L)
{
    struct bs_error error;
    int *fd = bind_new_descriptor(L);
    *fd = bs_map_create_smallest(&error);
    return push_descriptor(L, *fd, &error);
}

static const struct bind_type counter_type;

static int read_counts(lua_State *L)
{
    struct bs_error error;
    const bs_map_counts *counts = bs_map_counter_read(bind_handle(L, 1, &counter_type), &error);
    if (!counts)
        bind_raise(L, &error);
    lua_newtable(L);
    for (size_t i = 0; i < counts->count; i++) {
        lua_pushnumber(L, counts->items[i].id);
        lua_pushnumber(L, counts->items[i].entries);
        lua_rawset(L, -3);
    }
    return 1;
}

static void free_counter(void *counter)
{
    bs_map_counter_free(counter);
}

static const luaL_Reg counter_methods[] = {{"read", read_counts}, {0}};
static const struct bind_type counter_type = {"bpfscript.map_counter", free_counter, counter_methods};

static int open_counter(lua_State *L)
{
    struct bs_error error;
    void **slot = bind_new_handle(L, &counter_type);
    *slot = bs_map_counter_open(&error);
    if (!*slot)
        bind_raise(L, &error);
    return 1;
}

static const struct bind_type btf_type;

static int btf_data_type(lua_State *L)
{
    bind_push_data_type(L, bind_handle(L, 1, &btf_type), id_at(L, 2));
    return 1;
}

/* It takes the map's description, because opening a program array again would need a pause. */
static int btf_full_name(lua_State *L)
{
    const struct btf *btf = bind_handle(L, 1, &btf_type);
    luaL_checktype(L, 2, LUA_TTABLE);
    struct bpf_map_info info = {
        .type = bind_integer_field(L, 2, "type_number", 0, UINT32_MAX),
        .btf_key_type_id = bind_integer_field(L, 2, "key_type", 0, UINT32_MAX),
        .btf_value_type_id = bind_integer_field(L, 2, "value_type", 0, UINT32_MAX),
    };
    snprintf(info.name, sizeof(info.name), "%s", bind_string_field(L, 2, "name") ?: "");
    lua_pushstring(L, bs_map_full_name(btf, &info));
    return 1;
}

static void free_btf(void *btf)
{
    bs_btf_free(btf);
}

static const luaL_Reg btf_methods[] = {{"type", btf_data_type}, {"full_name", btf_full_name}, {0}};
static const struct bind_type btf_type = {"bpfscript.btf", free_btf, btf_methods};

static int copy_btf(lua_State *L)
{
    struct bs_error error;
    uint32_t id = id_at(L, 1);
    void **slot = bind_new_handle(L, &btf_type);
    *slot = bs_btf_copy(id, &error);
    if (!*slot)
        bind_raise(L, &error);
    return 1;
}

static int btf_id_of_program(lua_State *L)
{
    struct bs_error error;
    struct bs_program program;
    bind_check(L, bs_program_describe(id_at(L, 1), &program, &error), &error);
    lua_pushnumber(L, program.info.btf_id);
    return 1;
}

static const char *exact_bytes(lua_State *L, int index, size_t wanted)
{
    size_t size;
    const char *bytes = luaL_checklstring(L, index, &size);
    luaL_argcheck(L, size == wanted, index, "it has the wrong size");
    return bytes;
}

static int get(lua_State *L)
{
    struct bs_error error;
    struct bs_map map = map_by_descriptor(L);
    const char *key = exact_bytes(L, 2, map.info.key_size);
    void *value = bind_scratch(L, 1, map.entry_size);
    int result = bs_map_get(&map, key, value, &error);
    bind_check(L, result, &error);
    lua_pushlstring(L, value, map.entry_size);
    return result;
}

static int set(lua_State *L)
{
    struct bs_error error;
    struct bs_map map = map_by_descriptor(L);
    const char *key = exact_bytes(L, 2, map.info.key_size), *value = exact_bytes(L, 3, map.entry_size);
    bind_check(L, bs_map_set(&map, key, value, &error), &error);
    return 0;
}

static int push_outcome(lua_State *L, int result, const struct bs_error *error)
{
    bind_check(L, result, error);
    lua_pushboolean(L, result);
    return 1;
}

static int set_part(lua_State *L)
{
    struct bs_error error;
    struct bs_map map = map_by_descriptor(L);
    size_t size, offset = id_at(L, 2);
    const char *bytes = luaL_checklstring(L, 3, &size);
    return push_outcome(L, bs_map_set_part(&map, offset, bytes, size, &error), &error);
}

static int delete_key(lua_State *L)
{
    struct bs_error error;
    struct bs_map map = map_by_descriptor(L);
    return push_outcome(L, bs_map_delete(&map, exact_bytes(L, 2, map.info.key_size), &error), &error);
}

static int push_batch(lua_State *L, bool with_values,
                      int (*read)(const struct bs_map *, struct bs_map_batch *, struct bs_error *))
{
    struct bs_error error;
    struct bs_map map = map_by_descriptor(L);
    struct bs_map_batch batch = {.room = bind_integer(L, 2, 1, MAX_BATCH), .is_first = lua_isnoneornil(L, 3)};
    size_t cursor_size = bs_map_cursor_size(&map);
    const char *cursor = batch.is_first ? NULL : exact_bytes(L, 3, cursor_size);
    batch.keys = bind_scratch(L, batch.room, map.info.key_size);
    batch.values = with_values ? bind_scratch(L, batch.room, map.entry_size) : NULL;
    batch.cursor = bind_scratch(L, 1, cursor_size);
    if (cursor)
        memcpy(batch.cursor, cursor, cursor_size);
    bind_check(L, read(&map, &batch, &error), &error);

    lua_newtable(L);
    bind_set_number(L, "count", batch.count);
    lua_pushlstring(L, batch.keys, (size_t)batch.count * map.info.key_size);
    lua_setfield(L, -2, "keys");
    lua_pushlstring(L, with_values ? batch.values : "", with_values ? batch.count * map.entry_size : 0);
    lua_setfield(L, -2, "values");
    if (!batch.is_last) {
        lua_pushlstring(L, batch.cursor, cursor_size);
        lua_setfield(L, -2, "cursor");
    }
    return 1;
}

static int read_batch(lua_State *L)
{
    return push_batch(L, true, bs_map_read_batch);
}

static int read_each(lua_State *L)
{
    return push_batch(L, true, bs_map_read_each);
}

static int read_keys(lua_State *L)
{
    return push_batch(L, false, bs_map_read_each);
}

BIND_MODULE(maps)
{
    static const luaL_Reg functions[] = {
        {"ids", ids},
        {"describe", describe},
        {"describe_open", describe_open},
        {"pinned", pinned},
        {"type_names", type_names},
        {"open", open_map},
        {"open_program", open_program},
        {"copy_btf", copy_btf},
        {"btf_id_of_program", btf_id_of_program},
        {"get", get},
        {"set", set},
        {"set_part", set_part},
        {"delete", delete_key},
        {"read_batch", read_batch},
        {"read_each", read_each},
        {"read_keys", read_keys},
        {"create_smallest", create_smallest},
        {"open_counter", open_counter},
        {0},
    };
    return bind_functions(L, functions);
}
