#include <limits.h>
#include <stdlib.h>

#include "bind/support/bind.h"
#include "bind/support/event_attr.h"
#include "bind/support/stacks.h"
#include "core/recorder/sampler.h"

/* A sampler, with the table and the names that it borrows. */
struct recorder {
    struct bs_sampler_options parts;
    struct bs_sampler *sampler;
    size_t memory;
};

static const struct bind_type recorder_type;

static void release(void *resource)
{
    struct recorder *recorder = resource;
    bs_sampler_close(recorder->sampler);
    bs_cgroup_names_close(recorder->parts.cgroups);
    bs_symbolizer_close(recorder->parts.user);
    bs_kernel_symbolizer_close(recorder->parts.kernel);
    bs_stack_table_close(recorder->parts.table);
    free(recorder);
}

static int open_parts(struct recorder *recorder, bool threads, const struct bs_symbolizer_options *names,
                      const char *cgroup_mount, struct bs_error *error)
{
    struct bs_sampler_options *parts = &recorder->parts;
    if (!(parts->table = bs_stack_table_open(recorder->memory, error)) ||
        !(parts->kernel = bs_kernel_symbolizer_open(error)))
        return -1;
    if (threads && (!(parts->user = bs_symbolizer_open(names, error)) ||
                    !(parts->cgroups = bs_cgroup_names_open(cgroup_mount, error))))
        return -1;
    return (recorder->sampler = bs_sampler_open(parts, error)) ? 0 : -1;
}

static int open_recorder(lua_State *L)
{
    struct bs_error error;
    uint32_t frequency = bind_integer_field(L, 1, "frequency", 1, INT_MAX);
    uint64_t period = bind_integer_field(L, 1, "period", 1, BIND_MAX_INTEGER);
    size_t memory = bind_integer_field(L, 1, "memory", 1, BIND_MAX_INTEGER);
    bool threads = bind_boolean_field(L, 1, "threads");
    struct bs_symbolizer_options names = {.symfs = bind_string_field(L, 1, "symfs")};
    const char *cgroup_mount = bind_string_field(L, 1, "cgroup_mount");
    luaL_argcheck(L, (frequency || period) && memory, 1,
                  "expected a frequency or a period, and a size of memory");

    struct recorder *recorder = bind_new_block(L, &recorder_type, sizeof(*recorder));
    recorder->memory = memory;
    recorder->parts.frequency = frequency;
    recorder->parts.period = period;
    if (open_parts(recorder, threads, &names, cgroup_mount, &error) < 0) {
        bind_close(L, lua_gettop(L), &recorder_type);
        bind_raise(L, &error);
    }
    return 1;
}

static int add(lua_State *L)
{
    struct bs_error error;
    struct perf_event_attr attr;
    struct recorder *recorder = bind_handle(L, 1, &recorder_type);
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
    bind_check(L, bs_sampler_add(recorder->sampler, &attr, name, &place, &error), &error);
    return 0;
}

static int follow(lua_State *L)
{
    struct bs_error error;
    struct recorder *recorder = bind_handle(L, 1, &recorder_type);
    pid_t pid = (pid_t)bind_integer(L, 2, BS_EVERY_PROCESS, INT_MAX);
    if (recorder->parts.user)
        bind_check(L, bs_symbolizer_follow(recorder->parts.user, pid, &error), &error);
    return 0;
}

static int learn(lua_State *L)
{
    struct recorder *recorder = bind_handle(L, 1, &recorder_type);
    bs_bpf_code_learn(bs_kernel_symbolizer_bpf(recorder->parts.kernel), bind_integer(L, 2, 1, UINT32_MAX));
    return 0;
}

static int enable(lua_State *L)
{
    struct bs_error error;
    struct recorder *recorder = bind_handle(L, 1, &recorder_type);
    struct bs_symbolizer *user = recorder->parts.user;
    bool enabled = lua_toboolean(L, 2);
    if (!lua_isnoneornil(L, 3))
        bs_sampler_await_exec(recorder->sampler, (pid_t)bind_integer(L, 3, 1, INT_MAX));
    /* Mappings are followed for all the time in which a sample can fall. */
    if (user && enabled)
        bind_check(L, bs_symbolizer_enable(user, true, &error), &error);
    bind_check(L, bs_sampler_enable(recorder->sampler, enabled, &error), &error);
    if (user && !enabled)
        bind_check(L, bs_symbolizer_enable(user, false, &error), &error);
    return 0;
}

static int descriptors(lua_State *L)
{
    struct recorder *recorder = bind_handle(L, 1, &recorder_type);
    lua_pushnumber(L, bs_sampler_descriptor(recorder->sampler));
    lua_pushnumber(L, bs_bpf_code_descriptor(bs_kernel_symbolizer_bpf(recorder->parts.kernel)));
    if (!recorder->parts.user)
        return 2;
    lua_pushnumber(L, bs_symbolizer_descriptor(recorder->parts.user));
    return 3;
}

static int drain(lua_State *L)
{
    struct bs_error error;
    struct recorder *recorder = bind_handle(L, 1, &recorder_type);
    struct bs_symbolizer *user = recorder->parts.user;
    uint64_t horizon;
    if (user)
        bind_check(L, bs_symbolizer_drain(user, &error), &error);
    bind_check(L, bs_sampler_drain(recorder->sampler, &horizon, &error), &error);
    bs_bpf_code_forget(bs_kernel_symbolizer_bpf(recorder->parts.kernel), horizon);
    if (user)
        bs_symbolizer_forget(user, horizon);
    return 0;
}

static int rows(lua_State *L)
{
    struct recorder *recorder = bind_handle(L, 1, &recorder_type);
    bind_push_rows(L, recorder->parts.table, true, true);
    return 1;
}

static int renew(lua_State *L)
{
    struct bs_error error;
    struct recorder *recorder = bind_handle(L, 1, &recorder_type);
    struct bs_stack_table *table = bs_stack_table_open(recorder->memory, &error);
    if (!table)
        bind_raise(L, &error);
    bs_sampler_redirect(recorder->sampler, table);
    bs_stack_table_close(recorder->parts.table);
    recorder->parts.table = table;
    return 0;
}

static int health(lua_State *L)
{
    struct recorder *recorder = bind_handle(L, 1, &recorder_type);
    struct bs_sampler_counts counts = bs_sampler_counts(recorder->sampler);
    lua_newtable(L);
    bind_set_number(L, "samples", (double)counts.samples);
    bind_set_number(L, "lost", (double)counts.lost);
    bind_set_number(L, "throttles", (double)counts.pauses.busy);
    bind_set_number(L, "paused", (double)counts.pauses.idle_ns);
    bind_set_number(L, "timed", (double)counts.pauses.guarded_ns);
    bind_set_number(L, "mappings",
                    recorder->parts.user ? (double)bs_symbolizer_lost(recorder->parts.user) : 0);
    bind_set_boolean(L, "full", bs_stack_table_overflowed(recorder->parts.table));
    bind_set_boolean(L, "hidden", bs_kernel_symbolizer_hidden(recorder->parts.kernel));
    return 1;
}

static const luaL_Reg methods[] = {
    {"add", add},     {"follow", follow}, {"learn", learn}, {"enable", enable}, {"descriptors", descriptors},
    {"drain", drain}, {"rows", rows},     {"renew", renew}, {"health", health}, {0}};
static const struct bind_type recorder_type = {"bpfscript.sampler", release, methods};

BIND_MODULE(sampler)
{
    static const luaL_Reg functions[] = {{"open", open_recorder}, {0}};
    return bind_functions(L, functions);
}
