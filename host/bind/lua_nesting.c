/* Gives Lua samples of which BPF programs run inside others. */
#include "core/counters/nesting.h"

#include "bind/support/bind.h"

enum {
    MAX_SAMPLES_A_SECOND = 10000,
    MAX_CPUS = 65536,
};

static const struct bind_type nesting_type;

static int open_nesting(lua_State *L)
{
    struct bs_error error;
    double samples = (double)bind_integer(L, 1, 1, MAX_SAMPLES_A_SECOND);
    double cpus = (double)bind_integer(L, 2, 1, MAX_CPUS);
    void **slot = bind_new_handle(L, &nesting_type);
    *slot = bs_nesting_open(samples / cpus, &error);
    if (!*slot)
        bind_raise(L, &error);
    return 1;
}

static int take(lua_State *L)
{
    struct bs_error error;
    const bs_nesting_samples *samples = bs_nesting_take(bind_handle(L, 1, &nesting_type), &error);
    if (!samples)
        bind_raise(L, &error);
    lua_newtable(L);
    for (size_t i = 0; i < samples->count; i++) {
        bind_push_ids(L, samples->items[i].programs, samples->items[i].count);
        bind_append(L);
    }
    return 1;
}

static void free_nesting(void *nesting)
{
    bs_nesting_free(nesting);
}

static const luaL_Reg methods[] = {{"take", take}, {0}};
static const struct bind_type nesting_type = {"bpfscript.nesting", free_nesting, methods};

BIND_MODULE(nesting)
{
    static const luaL_Reg functions[] = {{"open", open_nesting}, {0}};
    return bind_functions(L, functions);
}
