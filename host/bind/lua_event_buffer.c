/* Lets Lua read a BPF ring buffer or perf buffer. */
#include <limits.h>

#include "bind/support/event_batches.h"

static const struct bind_type buffer_type;

static struct bs_event_buffer *self(lua_State *L)
{
    return bind_handle(L, 1, &buffer_type);
}

static int open_buffer(lua_State *L)
{
    struct bs_error error;
    int map = (int)bind_integer(L, 1, 0, INT_MAX);
    size_t bytes_per_cpu = lua_isnoneornil(L, 2) ? 0 : bind_integer(L, 2, 0, INT_MAX);
    void **slot = bind_new_handle(L, &buffer_type);
    *slot = bs_event_buffer_open(map, bytes_per_cpu, &error);
    if (!*slot)
        bind_raise(L, &error);
    return 1;
}

static int descriptor(lua_State *L)
{
    lua_pushinteger(L, bs_event_buffer_descriptor(self(L)));
    return 1;
}

static int read_batch(lua_State *L)
{
    struct bs_error error;
    luaL_checktype(L, 2, LUA_TTABLE);
    luaL_checktype(L, 3, LUA_TTABLE);
    const struct bs_event_batch *batch = bs_event_buffer_read(self(L), &error);
    if (!batch)
        bind_raise(L, &error);
    return bind_push_event_batch(L, batch);
}

static int has_records(lua_State *L)
{
    lua_pushboolean(L, bs_event_buffer_has_records(self(L)));
    return 1;
}

static int mark(lua_State *L)
{
    bs_event_buffer_mark(self(L));
    return 0;
}

static int reached_mark(lua_State *L)
{
    lua_pushboolean(L, bs_event_buffer_reached_mark(self(L)));
    return 1;
}

static int status(lua_State *L)
{
    struct bs_error error;
    struct bs_event_buffer_status found;
    bind_check(L, bs_event_buffer_status(self(L), &found, &error), &error);
    lua_newtable(L);
    bind_set_number(L, "lost", (double)found.lost);
    bind_set_boolean(L, "counts_all_losses", found.counts_all_losses);
    bind_set_number(L, "times_near_full", (double)found.times_near_full);
    return 1;
}

static void close_buffer(void *buffer)
{
    bs_event_buffer_close(buffer);
}

static const luaL_Reg methods[] = {
    {"descriptor", descriptor},
    {"read", read_batch},
    {"has_records", has_records},
    {"mark", mark},
    {"reached_mark", reached_mark},
    {"status", status},
    {0},
};
static const struct bind_type buffer_type = {"bpfscript.bpf.event_buffer", close_buffer, methods};

BIND_MODULE(event_buffer)
{
    static const luaL_Reg functions[] = {{"open", open_buffer}, {0}};
    return bind_functions(L, functions);
}
