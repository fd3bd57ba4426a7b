/* Gives Lua the leaders and followers of shared counters. */
#include <stdlib.h>

#include "bind/support/event_attr.h"
#include "core/counters/shared/follower.h"
#include "core/system/descriptors.h"

enum {
    MAX_CPUS = 1 << 16,
    MAX_TARGETS = 1 << 22
};

static const struct bind_type leader_type, follower_type;

static int can_read_times(lua_State *L)
{
    struct bs_error error;
    int can = bs_leader_can_read_times(&error);
    bind_check(L, can, &error);
    lua_pushboolean(L, can);
    return 1;
}

static int raise_descriptor_limit(lua_State *L)
{
    (void)L;
    bs_raise_descriptor_limit();
    return 0;
}

static struct bs_leader *push_leader(lua_State *L)
{
    struct bs_leader *leader = bind_new_block(L, &leader_type, sizeof(*leader));
    *leader = BS_NO_LEADER;
    return leader;
}

/* Wraps the handle in a table of facts if `found` is 1; returns nothing for 0, and raises for -1. */
static int finish_leader(lua_State *L, int found, struct bs_leader leader, const struct bs_error *error)
{
    if (found <= 0) {
        bind_close(L, -1, &leader_type);
        bind_check(L, found, error);
        return 0;
    }
    lua_newtable(L);
    lua_insert(L, -2);
    lua_setfield(L, -2, "hold");
    bind_set_number(L, "link", leader.entry.link_id);
    bind_set_number(L, "difference", leader.entry.difference_id);
    bind_set_number(L, "slots", leader.slots);
    bind_set_string(L, "maker", leader.ours ? "bpfscript" : "perf");
    return 1;
}

static int lead(lua_State *L)
{
    struct bs_error error;
    uint32_t slots = bind_integer(L, 1, 1, MAX_CPUS);
    bool with_times = lua_toboolean(L, 2);
    struct bs_leader *leader = push_leader(L);
    int found = bs_leader_create(leader, slots, with_times, &error) < 0 ? -1 : 1;
    return finish_leader(L, found, *leader, &error);
}

static int adopt(lua_State *L)
{
    struct bs_error error;
    struct bs_registry_entry entry = {
        .link_id = bind_integer_field(L, 1, "link", 0, UINT32_MAX),
        .difference_id = bind_integer_field(L, 1, "difference", 0, UINT32_MAX),
    };
    struct bs_leader *leader = push_leader(L);
    int found = bs_leader_adopt(leader, entry, &error);
    return finish_leader(L, found, *leader, &error);
}

static int install(lua_State *L)
{
    struct bs_error error;
    struct perf_event_attr attr;
    const char *name = bind_event(L, 2, &attr);
    uint32_t cpu = bind_integer(L, 3, 0, MAX_CPUS - 1);
    bind_check(L, bs_leader_install(bind_handle(L, 1, &leader_type), &attr, name, cpu, &error), &error);
    return 0;
}

static int sessions(lua_State *L)
{
    struct bs_error error;
    int count = bs_leader_sessions(bind_handle(L, 1, &leader_type), &error);
    bind_check(L, count, &error);
    lua_pushinteger(L, count);
    return 1;
}

/* Pushes the memory that it returns. */
static uint32_t *read_cpus(lua_State *L, int index, size_t *count)
{
    *count = bind_length(L, index, MAX_CPUS);
    uint32_t *cpus = bind_scratch(L, *count + 1, sizeof(*cpus));
    for (size_t i = 0; i < *count; i++) {
        lua_rawgeti(L, index, (int)i + 1);
        cpus[i] = bind_integer(L, -1, 0, MAX_CPUS - 1);
        lua_pop(L, 1);
    }
    return cpus;
}

static void read_keys(lua_State *L, int index, struct bs_follower_plan *plan)
{
    plan->key_count = bind_length(L, index, MAX_TARGETS);
    struct bs_follower_key *keys = bind_scratch(L, plan->key_count + 1, sizeof(*keys));
    for (size_t i = 0; i < plan->key_count; i++) {
        lua_rawgeti(L, index, (int)i + 1);
        int item = lua_gettop(L);
        keys[i].key = bind_integer_field(L, item, "id", 0, BIND_MAX_INTEGER);
        keys[i].key |= bind_boolean_field(L, item, "process") ? SHARED_WHOLE_PROCESS : 0;
        keys[i].mark.target = bind_integer_field(L, item, "target", 1, plan->targets);
        keys[i].mark.before_exec = plan->awaits_exec;
        lua_pop(L, 1);
    }
    plan->keys = keys;
}

static void read_events(lua_State *L, int events, int leaders, struct bs_follower_plan *plan)
{
    plan->event_count = bind_length(L, events, SHARED_MAX_EVENTS);
    luaL_argcheck(L, bind_length(L, leaders, SHARED_MAX_EVENTS) > 0 && plan->event_count > 0, events,
                  "no events");
    for (size_t i = 0; i < plan->event_count; i++) {
        struct perf_event_attr attr;
        lua_rawgeti(L, events, (int)i + 1);
        bind_event(L, lua_gettop(L), &attr);
        lua_rawgeti(L, leaders, (int)i + 1);
        const struct bs_leader *leader = bind_handle(L, lua_gettop(L), &leader_type);
        plan->events[i] = bs_follower_event(leader, &attr);
        lua_pop(L, 2);
    }
}

static int follow(lua_State *L)
{
    static const char *const scopes[] = {
        [SHARED_CPUS] = "cpus", [SHARED_TASKS] = "tasks", [SHARED_CGROUPS] = "cgroups", NULL};
    enum {
        SCOPE = 1,
        OPTIONS,
        EVENTS,
        LEADERS,
        KEYS,
        CPUS
    };
    lua_settop(L, CPUS);
    struct bs_follower_plan plan = {
        .scope = luaL_checkoption(L, SCOPE, NULL, scopes),
        .unified_cgroups = bind_boolean_field(L, OPTIONS, "unified_cgroups"),
        .inherit = bind_boolean_field(L, OPTIONS, "inherit"),
        .awaits_exec = bind_boolean_field(L, OPTIONS, "awaits_exec"),
        .can_read_times = bind_boolean_field(L, OPTIONS, "can_read_times"),
        .targets = bind_integer_field(L, OPTIONS, "targets", 1, MAX_TARGETS),
        .columns = bind_integer_field(L, OPTIONS, "columns", 1, MAX_CPUS),
    };
    plan.spare_targets = bind_integer_field(L, OPTIONS, "spare_targets", 0, plan.targets);
    read_keys(L, KEYS, &plan);
    plan.cpus = read_cpus(L, CPUS, &plan.cpu_count);
    void **slot = bind_new_handle(L, &follower_type);
    read_events(L, EVENTS, LEADERS, &plan);
    struct bs_error error;
    *slot = bs_follower_open(&plan, &error);
    bind_check(L, *slot ? 0 : -1, &error);
    return 1;
}

static int count(lua_State *L)
{
    struct bs_error error;
    bind_check(L, bs_follower_count(bind_handle(L, 1, &follower_type), lua_toboolean(L, 2), &error), &error);
    return 0;
}

static int flush(lua_State *L)
{
    struct bs_error error;
    bind_check(L, bs_follower_flush(bind_handle(L, 1, &follower_type), &error), &error);
    return 0;
}

static int read_into(lua_State *L)
{
    uint32_t event = bind_integer(L, 2, 1, SHARED_MAX_EVENTS) - 1;
    size_t targets = bind_length(L, 4, MAX_TARGETS), column_count;
    const uint32_t *columns = read_cpus(L, 3, &column_count);
    for (uint32_t target = 1; target <= targets; target++) {
        /* Setting a field can run a finalizer that closes the follower, so it is looked up each time. */
        const struct bs_follower *follower = bind_handle(L, 1, &follower_type);
        struct bs_event_reading sum = {0};
        for (size_t i = 0; i < column_count; i++)
            bs_follower_add(follower, target, columns[i], event, &sum);
        lua_rawgeti(L, 4, (int)target);
        luaL_checktype(L, -1, LUA_TTABLE);
        bind_set_number(L, "value", (double)sum.value);
        bind_set_number(L, "enabled", (double)sum.enabled);
        bind_set_number(L, "running", (double)sum.running);
        lua_pop(L, 1);
    }
    return 0;
}

static int new_cgroups(lua_State *L)
{
    struct bs_error error;
    struct shared_new_cgroup cgroup;
    int result;
    lua_newtable(L);
    while ((result = bs_follower_take_new_cgroup(bind_handle(L, 1, &follower_type), &cgroup, &error)) > 0) {
        lua_newtable(L);
        bind_set_number(L, "id", (double)cgroup.id);
        bind_set_number(L, "target", cgroup.target);
        if (cgroup.above != SHARED_NO_TARGET)
            bind_set_number(L, "above", cgroup.above);
        bind_append(L);
    }
    bind_check(L, result, &error);
    return 1;
}

static int unwatch(lua_State *L)
{
    struct bs_error error;
    uint64_t id = bind_integer(L, 2, 0, BIND_MAX_INTEGER);
    bind_check(L, bs_follower_unwatch(bind_handle(L, 1, &follower_type), id, &error), &error);
    return 0;
}

static int recycle(lua_State *L)
{
    struct bs_error error;
    uint32_t target = bind_integer(L, 2, 1, MAX_TARGETS), parent = bind_integer(L, 3, 0, MAX_TARGETS);
    bind_check(L, bs_follower_recycle(bind_handle(L, 1, &follower_type), target, parent, &error), &error);
    return 0;
}

static int is_counting(lua_State *L)
{
    struct bs_error error;
    uint32_t event = bind_integer(L, 2, 1, SHARED_MAX_EVENTS) - 1;
    uint32_t cpu = bind_integer(L, 3, 0, MAX_CPUS - 1);
    int counting = bs_follower_is_counting(bind_handle(L, 1, &follower_type), event, cpu, &error);
    bind_check(L, counting, &error);
    lua_pushboolean(L, counting);
    return 1;
}

static int losses(lua_State *L)
{
    struct shared_losses lost = bs_follower_losses(bind_handle(L, 1, &follower_type));
    lua_pushnumber(L, (double)lost.tasks);
    lua_pushnumber(L, (double)lost.slices);
    return 2;
}

static void free_leader(void *leader)
{
    bs_leader_close(leader);
    free(leader);
}

static void free_follower(void *follower)
{
    bs_follower_free(follower);
}

static const luaL_Reg leader_methods[] = {{"install", install}, {"sessions", sessions}, {0}};
static const luaL_Reg follower_methods[] = {
    {"count", count},
    {"flush", flush},
    {"read", read_into},
    {"is_counting", is_counting},
    {"new_cgroups", new_cgroups},
    {"unwatch", unwatch},
    {"recycle", recycle},
    {"losses", losses},
    {0},
};
static const struct bind_type leader_type = {"bpfscript.leader", free_leader, leader_methods};
static const struct bind_type follower_type = {"bpfscript.follower", free_follower, follower_methods};

BIND_MODULE(shared)
{
    static const luaL_Reg functions[] = {
        {"can_read_times", can_read_times},
        {"raise_descriptor_limit", raise_descriptor_limit},
        {"lead", lead},
        {"adopt", adopt},
        {"follow", follow},
        {0},
    };
    bind_functions(L, functions);
    bind_set_number(L, "MAX_EVENTS", SHARED_MAX_EVENTS);
    return 1;
}
