#include "bind/support/target_options.h"

#include "core/base/array.h"

enum {
    MAX_IDS = 1 << 20
};

const int64_t *bind_integers_field(lua_State *L, int index, const char *key, int64_t minimum, int64_t maximum,
                                   size_t *count)
{
    luaL_checkstack(L, LUA_MINSTACK, NULL);
    luaL_checktype(L, index, LUA_TTABLE);
    lua_pushstring(L, key);
    lua_rawget(L, index);
    int list = lua_gettop(L);
    *count = bind_length(L, list, MAX_IDS);
    int64_t *ids = bind_scratch(L, *count, sizeof(*ids));
    for (size_t i = 0; i < *count; i++) {
        lua_rawgeti(L, list, (int)i + 1);
        ids[i] = bind_integer(L, -1, minimum, maximum);
        lua_pop(L, 1);
    }
    return ids;
}

struct bs_target_set bind_target_set(lua_State *L, int index)
{
    static const char *const keys[] = {
        [WANTED_PROCESS] = "pids", [WANTED_THREAD] = "tids", [WANTED_CGROUP] = "cgroups"};
    const int64_t *ids[BS_LENGTH(keys)];
    size_t counts[BS_LENGTH(keys)], total = 0;
    for (size_t kind = 0; kind < BS_LENGTH(keys); kind++) {
        ids[kind] = bind_integers_field(L, index, keys[kind], 1, BIND_MAX_INTEGER, &counts[kind]);
        total += counts[kind];
    }
    struct wanted_id *wanted = bind_scratch(L, total, sizeof(*wanted));
    struct bs_target_set set = {.ids = wanted,
                                .inherit = bind_boolean_field(L, index, "inherit"),
                                .unified = bind_boolean_field(L, index, "unified")};
    for (size_t kind = 0; kind < BS_LENGTH(keys); kind++)
        for (size_t i = 0; i < counts[kind]; i++)
            wanted[set.count++] = (struct wanted_id){kind, ids[kind][i]};
    return set;
}
