/* Gives Lua the off-CPU recorder. */
#include <limits.h>

#include "bind/support/event_attr.h"
#include "bind/support/stacks.h"
#include "bind/support/target_options.h"
#include "core/recorder/offcpu/recorder.h"
#include "core/system/clock.h"

enum {
    SMALLEST_MEMORY = 1 << 20
};

static const struct bind_type recorder_type;

static void read_cpus(lua_State *L, struct offcpu_settings *settings)
{
    size_t count;
    const int64_t *cpus = bind_integers_field(L, 1, "cpus", 0, OFFCPU_MAX_CPUS - 1, &count);
    for (size_t i = 0; i < count; i++)
        settings->cpus[cpus[i] / CHAR_BIT] |= 1 << cpus[i] % CHAR_BIT;
    settings->by_cpu = count > 0;
}

static void read_followed(lua_State *L, struct bs_recorder_options *options)
{
    const int64_t *ids = bind_integers_field(L, 1, "followed", -1, INT_MAX, &options->followed_count);
    pid_t *followed = bind_scratch(L, options->followed_count, sizeof(*followed));
    for (size_t i = 0; i < options->followed_count; i++)
        followed[i] = (pid_t)ids[i];
    options->followed = followed;
}

static int open_recorder(lua_State *L)
{
    struct bs_error error;
    struct bs_recorder_options options = {
        .probes.settings.states = bind_integer_field(L, 1, "states", 0, (1 << OFFCPU_STATES) - 1),
        .probes.settings.min_wait = bind_integer_field(L, 1, "min_wait", 0, BIND_MAX_INTEGER),
        .probes.wakers = bind_boolean_field(L, 1, "wakers"),
        .memory = bind_integer_field(L, 1, "memory", SMALLEST_MEMORY, (int64_t)1 << 40),
        .threshold = bind_integer_field(L, 1, "threshold", 0, BIND_MAX_INTEGER),
        .frequency = bind_integer_field(L, 1, "frequency", 0, INT_MAX),
    };
    luaL_checkstack(L, LUA_MINSTACK, NULL);
    options.probes.targets = bind_target_set(L, 1);
    read_cpus(L, &options.probes.settings);
    read_followed(L, &options);
    void **slot = bind_new_handle(L, &recorder_type);
    options.cgroup_mount = bind_string_field(L, 1, "cgroup_mount");
    options.symfs = bind_string_field(L, 1, "symfs");
    if (!(*slot = bs_recorder_open(&options, &error)))
        bind_raise(L, &error);
    return 1;
}

static struct bs_recorder *recorder_of(lua_State *L)
{
    return bind_handle(L, 1, &recorder_type);
}

static int sample(lua_State *L)
{
    struct bs_error error;
    struct perf_event_attr attr;
    const char *name = bind_event(L, 2, &attr);
    int cpu = (int)bind_integer(L, 3, 0, INT_MAX);
    bind_check(L, bs_recorder_sample(recorder_of(L), &attr, name, cpu, &error), &error);
    return 0;
}

static int start(lua_State *L)
{
    struct bs_error error;
    pid_t held = (pid_t)bind_integer(L, 2, 0, INT_MAX);
    struct bs_recorder *recorder = recorder_of(L);
    bind_check(L, bs_recorder_start(recorder, held, &error), &error);
    lua_pushnumber(L, (double)bs_recorder_started_at(recorder));
    return 1;
}

static int stop(lua_State *L)
{
    struct bs_error error;
    bind_check(L, bs_recorder_stop(recorder_of(L), &error), &error);
    return 0;
}

static int snapshot(lua_State *L)
{
    struct bs_error error;
    struct bs_recorder *recorder = recorder_of(L);
    bind_check(L, bs_recorder_snapshot(recorder, &error), &error);
    lua_pushnumber(L, (double)bs_recorder_profile(recorder)->snapshot_at);
    return 1;
}

static int reset(lua_State *L)
{
    struct bs_error error;
    bind_check(L, bs_recorder_reset(recorder_of(L), &error), &error);
    return 0;
}

static int now(lua_State *L)
{
    recorder_of(L);
    lua_pushnumber(L, (double)bs_kernel_now());
    return 1;
}

static int poll_recorder(lua_State *L)
{
    struct bs_error error;
    uint64_t delay;
    bind_check(L, bs_recorder_poll(recorder_of(L), &delay, &error), &error);
    lua_pushnumber(L, (double)delay);
    return 1;
}

static int descriptors(lua_State *L)
{
    int own[BS_RECORDER_DESCRIPTORS];
    size_t count = bs_recorder_descriptors(recorder_of(L), own);
    lua_newtable(L);
    for (size_t i = 0; i < count; i++) {
        lua_pushinteger(L, own[i]);
        bind_append(L);
    }
    return 1;
}

static void push_waits(lua_State *L, const struct bs_wall_profile *profile, uint64_t since)
{
    lua_newtable(L);
    int cache = lua_gettop(L), count = 0;
    lua_newtable(L);
    for (size_t i = 0; i < profile->waits.count; i++) {
        struct bs_long_wait wait = profile->waits.items[i];
        uint64_t begin = wait.begin > since ? wait.begin : since;
        uint64_t end = wait.end < profile->snapshot_at ? wait.end : profile->snapshot_at;
        if (wait.late || end <= begin)
            continue;
        bind_push_row_key(L, &wait.key, cache);
        bind_set_number(L, "time", (double)begin);
        bind_set_number(L, "total", (double)(end - begin));
        bind_set_boolean(L, "unfinished", wait.unfinished || begin > wait.begin || end < wait.end);
        lua_rawseti(L, -2, ++count);
    }
    lua_remove(L, cache);
}

static int push_results(lua_State *L)
{
    const struct bs_recorder *recorder = lua_touserdata(L, 1);
    bool interval = lua_toboolean(L, 2);
    bind_push_rows(L, bs_recorder_profile(recorder)->table, interval);
    bind_push_rows(L, bs_recorder_samples(recorder), interval);
    push_waits(L, bs_recorder_profile(recorder), interval ? (uint64_t)lua_tonumber(L, 3) : 0);
    return 3;
}

/* Any push can run a finalizer, which must not reach the recorder: the handle is empty meanwhile. */
static int results(lua_State *L)
{
    bool interval = !lua_isnoneornil(L, 2);
    double since = interval ? bind_number(L, 2) : 0;
    luaL_argcheck(L, since >= 0 && since < (double)INT64_MAX, 2, "not a time");
    lua_pushcfunction(L, push_results);
    struct bs_recorder *recorder = recorder_of(L);
    void **slot = lua_touserdata(L, 1);
    lua_pushlightuserdata(L, recorder);
    lua_pushboolean(L, interval);
    lua_pushnumber(L, since);
    *slot = NULL;
    int failed = lua_pcall(L, 3, 3, 0);
    *slot = recorder;
    return failed ? lua_error(L) : 3;
}

static int losses(lua_State *L)
{
    struct bs_recorder_losses lost = bs_recorder_losses(recorder_of(L));
    lua_newtable(L);
    bind_set_number(L, "ring", (double)lost.records);
    bind_set_number(L, "stacks", (double)lost.stacks);
    bind_set_number(L, "threads", (double)lost.threads);
    bind_set_number(L, "untracked", (double)lost.untracked);
    bind_set_number(L, "unread", (double)lost.unread);
    bind_set_number(L, "switches", (double)lost.switches);
    bind_set_number(L, "labels", (double)lost.labels);
    bind_set_number(L, "waits", (double)lost.waits);
    bind_set_number(L, "mappings", (double)lost.mappings);
    bind_set_number(L, "samples", (double)lost.samples);
    lua_newtable(L);
    bind_set_boolean(L, "table_full", lost.table_full);
    bind_set_boolean(L, "kernel_hidden", lost.kernel_hidden);
    return 2;
}

static void close_recorder(void *recorder)
{
    bs_recorder_close(recorder);
}

static const luaL_Reg methods[] = {
    {"sample", sample},
    {"start", start},
    {"stop", stop},
    {"snapshot", snapshot},
    {"reset", reset},
    {"now", now},
    {"poll", poll_recorder},
    {"descriptors", descriptors},
    {"results", results},
    {"losses", losses},
    {0},
};
static const struct bind_type recorder_type = {"bpfscript.offcpu", close_recorder, methods};

BIND_MODULE(offcpu)
{
    static const luaL_Reg functions[] = {{"open", open_recorder}, {0}};
    return bind_functions(L, functions);
}
