/* Gives Lua the kernel's run statistics of BPF programs, and an empty program to calibrate them. */
#include <limits.h>
#include <stdlib.h>

#include "bind/support/bind.h"
#include "core/bpf/run_counts.h"
#include "core/bpf/statistics.h"
#include "core/counters/empty.h"
#include "core/system/descriptors.h"

static const struct bind_type switch_type, held_type, empty_type, run_counts_type;

static void free_descriptor(void *resource)
{
    bs_close(resource);
    free(resource);
}

static int enable(lua_State *L)
{
    struct bs_error error;
    int *fd = bind_new_block(L, &switch_type, sizeof(*fd));
    *fd = bs_statistics_enable(&error);
    bind_check(L, *fd, &error);
    bs_raise_descriptor_limit();
    return 1;
}

static int hold(lua_State *L)
{
    struct bs_error error;
    uint32_t id = bind_integer(L, 1, 0, UINT32_MAX);
    int *fd = bind_new_block(L, &held_type, sizeof(*fd));
    *fd = bs_statistics_hold(id, &error);
    bind_check(L, *fd, &error);
    return 1;
}

static int read_held(lua_State *L)
{
    struct bs_error error;
    struct bs_statistics statistics;
    const int *fd = bind_handle(L, 1, &held_type);
    bind_check(L, bs_statistics_read(*fd, &statistics, &error), &error);
    lua_pushnumber(L, (double)statistics.runs);
    lua_pushnumber(L, (double)statistics.nanoseconds);
    return 2;
}

static int load_empty(lua_State *L)
{
    struct bs_error error;
    static const char *const kinds[] = {
        [BS_EMPTY_PLAIN] = "plain", [BS_EMPTY_XDP] = "xdp", [BS_EMPTY_CALLER] = "caller", NULL};
    enum bs_empty_kind kind = luaL_checkoption(L, 1, "plain", kinds);
    void **slot = bind_new_handle(L, &empty_type);
    const struct bs_empty *empty = *slot = bs_empty_load(kind, &error);
    if (!empty)
        bind_raise(L, &error);
    lua_pushnumber(L, empty->id);
    return 2;
}

static int run_empty(lua_State *L)
{
    struct bs_error error;
    uint32_t runs = bind_integer(L, 2, 1, INT_MAX);
    int cpu = lua_isnoneornil(L, 3) ? -1 : (int)bind_integer(L, 3, 0, INT_MAX);
    bind_check(L, bs_empty_run(bind_handle(L, 1, &empty_type), runs, cpu, &error), &error);
    return 0;
}

static void free_empty(void *empty)
{
    bs_empty_free(empty);
}

static int open_run_counts(lua_State *L)
{
    struct bs_error error;
    void **slot = bind_new_handle(L, &run_counts_type);
    if (!(*slot = bs_run_counts_open(&error)))
        bind_raise(L, &error);
    return 1;
}

static int read_run_counts(lua_State *L)
{
    struct bs_error error;
    struct bs_run_counts *counts = bind_handle(L, 1, &run_counts_type);
    bind_check(L, bs_run_counts_read(counts, &error), &error);
    lua_createtable(L, 0, (int)counts->latest.count);
    for (size_t i = 0; i < counts->latest.count; i++) {
        lua_pushnumber(L, (double)counts->latest.items[i].runs);
        lua_rawseti(L, -2, (int)counts->latest.items[i].program);
    }
    return 1;
}

static void close_run_counts(void *counts)
{
    bs_run_counts_close(counts);
}

static const luaL_Reg run_counts_methods[] = {{"read", read_run_counts}, {0}};
static const struct bind_type run_counts_type = {"bpfscript.run_counts", close_run_counts,
                                                 run_counts_methods};
static const luaL_Reg held_methods[] = {{"read", read_held}, {0}};
static const luaL_Reg empty_methods[] = {{"run", run_empty}, {0}};
static const struct bind_type switch_type = {"bpfscript.statistics", free_descriptor, NULL};
static const struct bind_type held_type = {"bpfscript.held_program", free_descriptor, held_methods};
static const struct bind_type empty_type = {"bpfscript.empty_program", free_empty, empty_methods};

BIND_MODULE(statistics)
{
    static const luaL_Reg functions[] = {
        {"enable", enable}, {"hold", hold}, {"load_empty", load_empty}, {"run_counts", open_run_counts}, {0},
    };
    return bind_functions(L, functions);
}
