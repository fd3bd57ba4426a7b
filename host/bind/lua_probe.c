/* Gives Lua the fentry and fexit probes on BPF programs. */
#include <string.h>

#include "bind/support/event_attr.h"
#include "bind/support/event_tables.h"
#include "bind/support/target_options.h"
#include "core/counters/program_probe.h"
#include "core/system/descriptors.h"

enum {
    MAX_CPUS = 65536
};

static const struct bind_type prober_type, probe_type;

static int try_event(lua_State *L)
{
    struct bs_error error;
    struct perf_event_attr attr;
    const char *name = bind_event(L, 1, &attr);
    int fd = bs_event_open(&attr, BS_ON_CPU((int)bind_integer(L, 2, 0, MAX_CPUS)), name, &error);
    bind_check(L, fd, &error);
    bs_close(&fd);
    return 0;
}

static int open_prober(lua_State *L)
{
    struct bs_prober_options options = {
        .cpu_count = bind_integer_field(L, 1, "cpu_count", 1, MAX_CPUS),
        .event_count = bind_integer_field(L, 1, "event_count", 0, PROBE_MAX_EVENTS),
        .multiplexable = bind_integer_field(L, 1, "multiplexable", 0, BIND_MAX_INTEGER),
        .timed = bind_boolean_field(L, 1, "timed"),
        .by_verdict = bind_boolean_field(L, 1, "by_verdict"),
        .with_histograms = bind_boolean_field(L, 1, "with_histograms"),
        .split = bind_integer_field(L, 1, "split", SPLIT_NONE, SPLIT_BY_CGROUP),
    };
    bool has_targets = !lua_isnoneornil(L, 2);
    luaL_argcheck(L, !options.split || (has_targets && !options.by_verdict && !options.with_histograms), 1,
                  "a split needs targets, and takes no verdicts or histograms");
    struct bs_target_set targets = has_targets ? bind_target_set(L, 2) : (struct bs_target_set){0};
    struct bs_error error;
    void **slot = bind_new_handle(L, &prober_type);
    *slot = bs_prober_open(options, has_targets ? &targets : NULL, &error);
    if (!*slot)
        bind_raise(L, &error);
    return 1;
}

static int event_table(lua_State *L)
{
    const struct bs_prober *prober = bind_handle(L, 1, &prober_type);
    return bind_push_event_table(L, bs_prober_events_map(prober), bs_prober_options(prober)->cpu_count);
}

static int references(lua_State *L)
{
    struct bs_error error;
    const bs_references *found = bs_prober_references(bind_handle(L, 1, &prober_type), &error);
    if (!found)
        bind_raise(L, &error);
    lua_newtable(L);
    for (size_t i = 0; i < found->count; i++) {
        lua_pushnumber(L, found->items[i].program);
        lua_pushnumber(L, found->items[i].count);
        lua_rawset(L, -3);
    }
    return 1;
}

/* The probe's environment holds its prober, which it needs to attach. */
static int open_probe(lua_State *L)
{
    struct bs_error error;
    bool by_payer = lua_toboolean(L, 2);
    void **slot = bind_new_handle(L, &probe_type);
    lua_createtable(L, 1, 0);
    lua_pushvalue(L, 1);
    lua_rawseti(L, -2, 1);
    lua_setfenv(L, -2);
    *slot = bs_program_probe_open(bind_handle(L, 1, &prober_type), by_payer, &error);
    if (!*slot)
        bind_raise(L, &error);
    return 1;
}

static int attach(lua_State *L)
{
    struct bs_error error;
    struct bs_program_probe *probe = bind_handle(L, 1, &probe_type);
    uint32_t program = bind_integer(L, 2, 0, UINT32_MAX), function = bind_integer(L, 3, 0, UINT32_MAX);
    lua_getfenv(L, 1);
    lua_rawgeti(L, -1, 1);
    bind_check(L, bs_program_probe_attach(probe, bind_handle(L, -1, &prober_type), program, function, &error),
               &error);
    return 0;
}

static int detach(lua_State *L)
{
    bs_program_probe_detach(bind_handle(L, 1, &probe_type));
    return 0;
}

static int unlink_probe(lua_State *L)
{
    bs_program_probe_unlink(bind_handle(L, 1, &probe_type));
    return 0;
}

static int timed_runs(lua_State *L)
{
    struct bs_error error;
    uint64_t count;
    bind_check(L, bs_program_probe_timed_runs(bind_handle(L, 1, &probe_type), &count, &error), &error);
    lua_pushnumber(L, (double)count);
    return 1;
}

static int runs(lua_State *L)
{
    lua_pushnumber(L, (double)bs_program_probe_runs(bind_handle(L, 1, &probe_type)));
    return 1;
}

static int reread(lua_State *L)
{
    bs_program_probe_reread(bind_handle(L, 1, &probe_type));
    return 0;
}

/* An overhead can be below zero, and the probe's arithmetic wraps. */
static int set_overheads(lua_State *L)
{
    bs_program_probe_set_overheads(bind_handle(L, 1, &probe_type), bind_integer(L, 2, 0, PROBE_MAX_EVENTS),
                                   bind_integer(L, 3, -BIND_MAX_INTEGER, BIND_MAX_INTEGER),
                                   bind_integer(L, 4, -BIND_MAX_INTEGER, BIND_MAX_INTEGER));
    return 0;
}

/* Pushes the counters that are not zero, under their positions from 0. */
static void push_sparse(lua_State *L, const __u64 *counters, int count)
{
    lua_newtable(L);
    for (int i = 0; i < count; i++) {
        if (counters[i]) {
            lua_pushnumber(L, (double)counters[i]);
            lua_rawseti(L, -2, i);
        }
    }
}

static void set_payer(lua_State *L, const struct payer_key *payer)
{
    lua_newtable(L);
    if (payer_name(payer->kind))
        bind_set_string(L, "context", payer_name(payer->kind));
    bind_set_number(L, "id", (double)payer->id);
    lua_pushlstring(L, payer->comm, strnlen(payer->comm, sizeof(payer->comm)));
    lua_setfield(L, -2, "comm");
    lua_setfield(L, -2, "payer");
}

static void push_news(lua_State *L, const struct bs_program_probe_counts *news)
{
    lua_newtable(L);
    bind_set_number(L, "cpu", news->cpu);
    bind_set_number(L, "measured", (double)news->cell.measured);
    bind_set_number(L, "lost", (double)news->cell.lost);
    if (news->has_verdict)
        bind_set_number(L, "verdict", news->verdict);
    if (news->has_payer)
        set_payer(L, &news->payer);
    push_sparse(L, news->cell.sums, (int)news->meter_count);
    lua_setfield(L, -2, "sums");
    bind_set_number(L, "reread", (double)news->cell.reread);
    push_sparse(L, news->cell.rereads, (int)news->meter_count);
    lua_setfield(L, -2, "rereads");
    push_sparse(L, news->cell.off, (int)news->meter_count);
    lua_setfield(L, -2, "off");

    lua_newtable(L);
    for (int meter = 0; news->histograms && meter < (int)news->meter_count; meter++) {
        push_sparse(L, news->histograms[meter].buckets, PROBE_BUCKETS);
        lua_rawseti(L, -2, meter);
    }
    lua_setfield(L, -2, "histograms");
}

static int take(lua_State *L)
{
    struct bs_program_probe *probe = bind_handle(L, 1, &probe_type);
    uint32_t cursor = 0;
    lua_newtable(L);
    for (const struct bs_program_probe_counts *news; (news = bs_program_probe_take(probe, &cursor));) {
        push_news(L, news);
        bind_append(L);
    }
    struct bs_error error;
    struct bs_program_probe_counts of_payer;
    int result;
    while ((result = bs_program_probe_take_payer(probe, &of_payer, &error)) > 0) {
        push_news(L, &of_payer);
        bind_append(L);
    }
    bind_check(L, result, &error);
    struct bs_statistics statistics = bs_program_probe_take_statistics(probe);
    lua_pushnumber(L, (double)statistics.misses);
    lua_pushnumber(L, (double)statistics.runs);
    return 3;
}

static void free_prober(void *prober)
{
    bs_prober_free(prober);
}

static void free_probe(void *probe)
{
    bs_program_probe_free(probe);
}

static const luaL_Reg prober_methods[] = {
    {"event_table", event_table}, {"references", references}, {"probe", open_probe}, {0}};
static const luaL_Reg probe_methods[] = {
    {"attach", attach},
    {"detach", detach},
    {"unlink", unlink_probe},
    {"timed_runs", timed_runs},
    {"take", take},
    {"runs", runs},
    {"reread", reread},
    {"set_overheads", set_overheads},
    {0},
};
static const struct bind_type prober_type = {"bpfscript.prober", free_prober, prober_methods};
static const struct bind_type probe_type = {"bpfscript.probe", free_probe, probe_methods};

BIND_MODULE(probe)
{
    static const luaL_Reg functions[] = {{"open", open_prober}, {"try_event", try_event}, {0}};
    bind_functions(L, functions);
    lua_newtable(L);
    bind_set_number(L, "comm", SPLIT_BY_COMM);
    bind_set_number(L, "pid", SPLIT_BY_PID);
    bind_set_number(L, "cgroup", SPLIT_BY_CGROUP);
    lua_setfield(L, -2, "splits");
    bind_set_number(L, "max_events", PROBE_MAX_EVENTS);
    bind_set_number(L, "buckets_per_octave", 1 << PROBE_BUCKET_BITS);
    return 1;
}
