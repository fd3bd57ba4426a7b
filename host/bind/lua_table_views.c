/* Lets Lua choose samples of a table, and change their frames. */
#include <string.h>

#include "bind/support/sample_tables.h"
#include "core/profile/brief_stack.h"
#include "core/profile/frame_map.h"
#include "core/profile/table_views.h"

static int select_samples(lua_State *L)
{
    static const char *const names[] = {"frames", "labels", "samples", NULL};
    static const enum bs_table_part parts[] = {BS_FRAMES, BS_LABELS, BS_SAMPLES};
    struct bs_sample_table *table = bind_sample_table(L, 1);
    enum bs_table_part part = parts[luaL_checkoption(L, 2, NULL, names)];
    bool is_inverted = lua_toboolean(L, 4);
    const bool *wanted = bind_table_ids(L, 3, table, part);
    struct bs_error error;
    struct bs_sample_table **view = bind_new_sample_table(L);
    *view = bs_table_select(table, part, wanted, is_inverted, &error);
    return bind_table_made(L, *view, &error);
}

static int positive(lua_State *L)
{
    struct bs_sample_table *table = bind_sample_table(L, 1);
    struct bs_error error;
    struct bs_sample_table **view = bind_new_sample_table(L);
    *view = bs_table_positive(table, &error);
    return *view == table ? 1 : bind_table_made(L, *view, &error);
}

static int callers(lua_State *L)
{
    struct bs_sample_table *table = bind_sample_table(L, 1);
    const bool *wanted = bind_table_ids(L, 2, table, BS_FRAMES);
    struct bs_error error;
    struct bs_sample_table **view = bind_new_sample_table(L);
    *view = bs_table_callers(table, wanted, &error);
    return bind_table_made(L, *view, &error);
}

static bool name_has(const struct bs_sample_table *table, uint32_t frame, const char *part)
{
    const char *name = bs_sample_table_string(table, BS_TABLE_FRAMES(table)[frame].name, NULL);
    return name && strstr(name, part);
}

static int used_frames(lua_State *L)
{
    const struct bs_sample_table *table = bind_sample_table(L, 1);
    const char *part = luaL_optstring(L, 2, NULL);
    uint32_t count = table->parts[BS_FRAMES].count;
    bool *used = bind_scratch(L, count + 1, sizeof(*used));
    struct bs_error error;
    bind_check(L, bs_table_used_frames(table, used, &error), &error);
    lua_newtable(L);
    for (uint32_t id = 1, length = 0; id <= count; id++) {
        if (used[id] && (!part || name_has(table, id, part))) {
            lua_pushinteger(L, id);
            lua_rawseti(L, -2, (int)++length);
        }
    }
    return 1;
}

static int map_frames(lua_State *L)
{
    const struct bs_sample_table *from = bind_sample_table(L, 1);
    struct bs_sample_table *to = bind_unfinished_table(L, 2);
    luaL_argcheck(L, from != to, 2, "the same table");
    luaL_checktype(L, 3, LUA_TTABLE);
    const bool *is_last = bind_table_ids(L, 4, from, BS_FRAMES);
    struct bs_frame_change *changes = bind_scratch(L, from->parts[BS_FRAMES].count + 1, sizeof(*changes));
    for (uint32_t id = 1; id <= from->parts[BS_FRAMES].count; id++) {
        lua_rawgeti(L, 3, (int)id);
        changes[id].frame = lua_toboolean(L, -1) ? bind_table_id(L, -1, to, BS_FRAMES) : 0;
        changes[id].is_last = is_last[id];
        lua_pop(L, 1);
    }
    struct bs_error error;
    bind_check(L, bs_table_map_frames(from, to, changes, &error), &error);
    bind_count_memory(L, bs_sample_table_bytes(to));
    return 0;
}

static const char *text_field(lua_State *L, int index, const char *key)
{
    lua_getfield(L, index, key);
    return lua_tostring(L, -1);
}

/* Of the Lua stack at index 1. */
static unsigned traits_at(void *context, size_t position)
{
    lua_State *L = context;
    int top = lua_gettop(L), frame = top + 1;
    size_t depth = lua_objlen(L, 1);
    if (position >= depth)
        return 0;
    lua_rawgeti(L, 1, (int)(depth - position));
    lua_getfield(L, frame, "mapping");
    const char *path = lua_istable(L, -1) ? text_field(L, -1, "path") : NULL;
    const char *name = text_field(L, frame, "name"), *kind = text_field(L, frame, "kind");
    unsigned traits = bs_frame_traits((struct bs_frame_facts){
        .name = name ? name : "",
        .path = path,
        .file = text_field(L, frame, "file"),
        .is_kernel = kind && strcmp(kind, "kernel") == 0,
        .has_address = text_field(L, frame, "address") != NULL,
    });
    lua_settop(L, top);
    return traits;
}

static int brief(lua_State *L)
{
    size_t depth = bind_length(L, 1, INT32_MAX);
    struct bs_brief_stack shown = bs_brief_stack(traits_at, L, lua_toboolean(L, 2));
    lua_newtable(L);
    for (size_t i = 0; i < shown.count; i++) {
        lua_pushinteger(L, (lua_Integer)(depth - shown.positions[i]));
        lua_rawseti(L, -2, (int)i + 1);
    }
    lua_pushboolean(L, shown.has_leaf);
    lua_pushboolean(L, shown.has_entry);
    lua_pushboolean(L, shown.has_more);
    return 4;
}

BIND_MODULE(table_views)
{
    static const luaL_Reg functions[] = {
        {"select", select_samples},
        {"positive", positive},
        {"callers", callers},
        {"used_frames", used_frames},
        {"map_frames", map_frames},
        {"brief", brief},
        {0},
    };
    return bind_functions(L, functions);
}
