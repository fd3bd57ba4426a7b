/* Gives Lua the timing of bpf_timer and bpf_wq callbacks. */
#include "bind/support/bind.h"
#include "core/counters/callback_timing.h"

static const struct bind_type callbacks_type;

static struct bs_callback_timing *self(lua_State *L)
{
    return bind_handle(L, 1, &callbacks_type);
}

static int open_callbacks(lua_State *L)
{
    struct bs_error error;
    void **slot = bind_new_handle(L, &callbacks_type);
    *slot = bs_callback_timing_open(&error);
    if (!*slot)
        bind_raise(L, &error);
    return 1;
}

static int attach(lua_State *L)
{
    struct bs_error error;
    bind_check(L, bs_callback_timing_attach(self(L), &error), &error);
    return 0;
}

static int detach(lua_State *L)
{
    bs_callback_timing_detach(self(L));
    return 0;
}

static int run_empty(lua_State *L)
{
    struct bs_error error;
    int64_t id = bs_callback_timing_run_empty(self(L), &error);
    if (id < 0)
        bind_raise(L, &error);
    lua_pushnumber(L, (double)id);
    return 1;
}

static int read_callbacks(lua_State *L)
{
    struct bs_error error;
    uint64_t firings;
    const bs_callback_list *list = bs_callback_timing_read(self(L), lua_toboolean(L, 2), &firings, &error);
    if (!list)
        bind_raise(L, &error);
    lua_newtable(L);
    for (size_t i = 0; i < list->count; i++) {
        lua_newtable(L);
        bind_set_number(L, "program", list->items[i].program);
        bind_set_number(L, "position", list->items[i].function + 1);
        bind_set_number(L, "runs", (double)list->items[i].runs);
        bind_set_number(L, "nanoseconds", (double)list->items[i].nanoseconds);
        bind_append(L);
    }
    lua_pushnumber(L, (double)firings);
    return 2;
}

static void free_callbacks(void *callbacks)
{
    bs_callback_timing_free(callbacks);
}

static const luaL_Reg methods[] = {
    {"attach", attach}, {"detach", detach}, {"run_empty", run_empty}, {"read", read_callbacks}, {0},
};
static const struct bind_type callbacks_type = {"bpfscript.callbacks", free_callbacks, methods};

BIND_MODULE(callbacks)
{
    static const luaL_Reg functions[] = {{"open", open_callbacks}, {0}};
    return bind_functions(L, functions);
}
