/* Gives Lua the on-CPU sampler. */
#include <limits.h>
#include <stdlib.h>

#include "bind/support/bind.h"
#include "bind/support/event_attr.h"
#include "bind/support/stacks.h"
#include "core/recorder/sampler.h"

/* A sampler, with the stack table and the symbolizers that it uses. */
struct sampler_handle {
    struct bs_sampler_options parts;
    struct bs_sampler *sampler;
    size_t memory;
};

static const struct bind_type sampler_type;

static void release(void *resource)
{
    struct sampler_handle *handle = resource;
    bs_sampler_close(handle->sampler);
    bs_cgroup_names_close(handle->parts.cgroups);
    bs_symbolizer_close(handle->parts.user);
    bs_kernel_symbolizer_close(handle->parts.kernel);
    bs_stack_table_close(handle->parts.table);
    free(handle);
}

static int open_parts(struct sampler_handle *handle, bool threads,
                      const struct bs_symbolizer_options *symbols, const char *cgroup_mount,
                      struct bs_error *error)
{
    struct bs_sampler_options *parts = &handle->parts;
    if (!(parts->table = bs_stack_table_open(handle->memory, error)) ||
        !(parts->kernel = bs_kernel_symbolizer_open(error)))
        return -1;
    if (threads && (!(parts->user = bs_symbolizer_open(symbols, error)) ||
                    !(parts->cgroups = bs_cgroup_names_open(cgroup_mount, error))))
        return -1;
    return (handle->sampler = bs_sampler_open(parts, error)) ? 0 : -1;
}

static int open_sampler(lua_State *L)
{
    struct bs_error error;
    uint32_t frequency = bind_integer_field(L, 1, "frequency", 1, INT_MAX);
    uint64_t period = bind_integer_field(L, 1, "period", 1, BIND_MAX_INTEGER);
    size_t memory = bind_integer_field(L, 1, "memory", 1, BIND_MAX_INTEGER);
    bool threads = bind_boolean_field(L, 1, "threads");
    struct bs_symbolizer_options symbols = {.symfs = bind_string_field(L, 1, "symfs")};
    const char *cgroup_mount = bind_string_field(L, 1, "cgroup_mount");
    luaL_argcheck(L, (frequency || period) && memory, 1,
                  "expected a frequency or a period, and a size of memory");

    struct sampler_handle *handle = bind_new_block(L, &sampler_type, sizeof(*handle));
    handle->memory = memory;
    handle->parts.frequency = frequency;
    handle->parts.period = period;
    if (open_parts(handle, threads, &symbols, cgroup_mount, &error) < 0) {
        bind_close(L, lua_gettop(L), &sampler_type);
        bind_raise(L, &error);
    }
    return 1;
}

static int add(lua_State *L)
{
    struct bs_error error;
    struct perf_event_attr attr;
    struct sampler_handle *handle = bind_handle(L, 1, &sampler_type);
    const char *name = bind_event(L, 2, &attr);
    struct bs_sampler_place place = {
        .tid = (pid_t)bind_integer_field(L, 3, "tid", -1, INT_MAX),
        .inherit = bind_boolean_field(L, 3, "inherit"),
        .only_threads = bind_boolean_field(L, 3, "only_threads"),
        .cgroup = bind_string_field(L, 3, "cgroup"),
        .cpu = (int)bind_integer_field(L, 3, "cpu", -1, INT_MAX),
    };
    if (place.only_threads && place.tid > 0)
        place.pid = (pid_t)bind_integer_field(L, 3, "pid", 1, INT_MAX);
    bind_check(L, bs_sampler_add(handle->sampler, &attr, name, &place, &error), &error);
    return 0;
}

static int follow(lua_State *L)
{
    struct bs_error error;
    struct sampler_handle *handle = bind_handle(L, 1, &sampler_type);
    pid_t pid = (pid_t)bind_integer(L, 2, BS_EVERY_PROCESS, INT_MAX);
    if (handle->parts.user)
        bind_check(L, bs_symbolizer_follow(handle->parts.user, pid, &error), &error);
    return 0;
}

static int learn(lua_State *L)
{
    struct sampler_handle *handle = bind_handle(L, 1, &sampler_type);
    bs_bpf_code_learn(bs_kernel_symbolizer_bpf(handle->parts.kernel), bind_integer(L, 2, 1, UINT32_MAX));
    return 0;
}

static int enable(lua_State *L)
{
    struct bs_error error;
    struct sampler_handle *handle = bind_handle(L, 1, &sampler_type);
    struct bs_symbolizer *user = handle->parts.user;
    bool enabled = lua_toboolean(L, 2);
    if (!lua_isnoneornil(L, 3))
        bs_sampler_await_exec(handle->sampler, (pid_t)bind_integer(L, 3, 1, INT_MAX));
    /* Mappings are followed for all the time in which a sample can fall. */
    if (user && enabled)
        bind_check(L, bs_symbolizer_enable(user, true, &error), &error);
    bind_check(L, bs_sampler_enable(handle->sampler, enabled, &error), &error);
    if (user && !enabled)
        bind_check(L, bs_symbolizer_enable(user, false, &error), &error);
    return 0;
}

static int descriptors(lua_State *L)
{
    struct sampler_handle *handle = bind_handle(L, 1, &sampler_type);
    lua_pushnumber(L, bs_sampler_descriptor(handle->sampler));
    lua_pushnumber(L, bs_bpf_code_descriptor(bs_kernel_symbolizer_bpf(handle->parts.kernel)));
    if (!handle->parts.user)
        return 2;
    lua_pushnumber(L, bs_symbolizer_descriptor(handle->parts.user));
    return 3;
}

static int drain(lua_State *L)
{
    struct bs_error error;
    struct sampler_handle *handle = bind_handle(L, 1, &sampler_type);
    struct bs_symbolizer *user = handle->parts.user;
    uint64_t horizon;
    if (user)
        bind_check(L, bs_symbolizer_drain(user, &error), &error);
    bind_check(L, bs_sampler_drain(handle->sampler, &horizon, &error), &error);
    bs_bpf_code_forget(bs_kernel_symbolizer_bpf(handle->parts.kernel), horizon);
    if (user)
        bs_symbolizer_forget(user, horizon);
    return 0;
}

static int rows(lua_State *L)
{
    struct sampler_handle *handle = bind_handle(L, 1, &sampler_type);
    bind_push_rows(L, handle->parts.table, lua_toboolean(L, 2));
    return 1;
}

static int renew(lua_State *L)
{
    struct bs_error error;
    struct sampler_handle *handle = bind_handle(L, 1, &sampler_type);
    struct bs_stack_table *table = bs_stack_table_open(handle->memory, &error);
    if (!table)
        bind_raise(L, &error);
    bs_sampler_redirect(handle->sampler, table);
    bs_stack_table_close(handle->parts.table);
    handle->parts.table = table;
    return 0;
}

static int health(lua_State *L)
{
    struct sampler_handle *handle = bind_handle(L, 1, &sampler_type);
    struct bs_sampler_counts counts = bs_sampler_counts(handle->sampler);
    lua_newtable(L);
    bind_set_number(L, "samples", (double)counts.samples);
    bind_set_number(L, "lost", (double)counts.lost);
    bind_set_number(L, "throttles", (double)counts.pauses.busy);
    bind_set_number(L, "paused", (double)counts.pauses.idle_ns);
    bind_set_number(L, "timed", (double)counts.pauses.guarded_ns);
    bind_set_number(L, "mappings", handle->parts.user ? (double)bs_symbolizer_lost(handle->parts.user) : 0);
    bind_set_boolean(L, "full", bs_stack_table_overflowed(handle->parts.table));
    bind_set_boolean(L, "hidden", bs_kernel_symbolizer_hidden(handle->parts.kernel));
    return 1;
}

static const luaL_Reg methods[] = {
    {"add", add},     {"follow", follow}, {"learn", learn}, {"enable", enable}, {"descriptors", descriptors},
    {"drain", drain}, {"rows", rows},     {"renew", renew}, {"health", health}, {0}};
static const struct bind_type sampler_type = {"bpfscript.sampler", release, methods};

BIND_MODULE(sampler)
{
    static const luaL_Reg functions[] = {{"open", open_sampler}, {0}};
    return bind_functions(L, functions);
}
