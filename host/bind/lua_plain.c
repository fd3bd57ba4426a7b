/* Gives Lua sets of ordinary perf counters. */
#include <limits.h>
#include <stdlib.h>

#include "bind/support/event_attr.h"
#include "core/counters/plain.h"

static const struct bind_type set_type;

static int new_set(lua_State *L)
{
    bind_new_block(L, &set_type, sizeof(bs_plain_set));
    return 1;
}

static int add(lua_State *L)
{
    struct bs_error error;
    struct perf_event_attr attr;
    const char *name = bind_event(L, 2, &attr);
    struct bs_plain_place place = {
        .tid = (int)bind_integer_field(L, 3, "tid", -1, INT_MAX),
        .cpu = (int)bind_integer_field(L, 3, "cpu", -1, INT_MAX),
        .cgroup = bind_string_field(L, 3, "cgroup"),
        .filter = bind_string_field(L, 2, "filter"),
        .inherit = bind_boolean_field(L, 3, "inherit"),
        .on_exec = bind_boolean_field(L, 3, "on_exec"),
    };
    bs_plain_set *set = bind_handle(L, 1, &set_type);
    place.leader = bind_integer(L, 4, 0, (int64_t)set->count);
    if (bs_plain_add(set, &attr, name, &place, &error) < 0) {
        lua_pushnil(L);
        bind_push_error(L, &error);
        return 2;
    }
    lua_pushnumber(L, (double)set->count);
    return 1;
}

static int enable(lua_State *L)
{
    struct bs_error error;
    bind_check(L, bs_plain_enable(bind_handle(L, 1, &set_type), lua_toboolean(L, 2), &error), &error);
    return 0;
}

static int reset(lua_State *L)
{
    struct bs_error error;
    bind_check(L, bs_plain_reset(bind_handle(L, 1, &set_type), lua_toboolean(L, 2), &error), &error);
    return 0;
}

static int truncate_set(lua_State *L)
{
    bs_plain_truncate(bind_handle(L, 1, &set_type), bind_integer(L, 2, 0, INT_MAX));
    return 0;
}

static int retire(lua_State *L)
{
    bs_plain_set *set = bind_handle(L, 1, &set_type);
    bs_plain_retire(set, bind_integer(L, 2, 1, (int64_t)set->count) - 1);
    return 0;
}

static int read_into(lua_State *L)
{
    struct bs_error error;
    bs_plain_set *set = bind_handle(L, 1, &set_type);
    luaL_checktype(L, 2, LUA_TTABLE);
    bind_check(L, bs_plain_read(set, &error), &error);
    /* Setting a field can run a finalizer that closes the set, so it is looked up each time. */
    for (size_t i = 0; i < (set = bind_handle(L, 1, &set_type))->count; i++) {
        struct bs_event_reading reading = set->items[i].reading;
        lua_rawgeti(L, 2, (int)i + 1);
        luaL_checktype(L, -1, LUA_TTABLE);
        bind_set_number(L, "value", (double)reading.value);
        bind_set_number(L, "enabled", (double)reading.enabled);
        bind_set_number(L, "running", (double)reading.running);
        lua_pop(L, 1);
    }
    return 0;
}

static void free_set(void *resource)
{
    bs_plain_set *set = resource;
    bs_plain_truncate(set, 0);
    free(set->items);
    free(set);
}

static const luaL_Reg methods[] = {
    {"add", add},
    {"enable", enable},
    {"reset", reset},
    {"truncate", truncate_set},
    {"retire", retire},
    {"read", read_into},
    {0},
};
static const struct bind_type set_type = {"bpfscript.plain", free_set, methods};

BIND_MODULE(plain)
{
    static const luaL_Reg functions[] = {{"new", new_set}, {0}};
    return bind_functions(L, functions);
}
