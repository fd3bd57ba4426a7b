#include "bind/support/event_tables.h"

#include "bind/support/event_attr.h"
#include "core/counters/event_table.h"
#include "probe.h"

static const struct bind_type table_type;

/* Lua names an event by its meter, from 1. */
static uint32_t read_event_index(lua_State *L, int index)
{
    return bind_integer(L, index, 1, PROBE_MAX_EVENTS) - 1;
}

static uint32_t read_cpu(lua_State *L, int index, const struct bs_event_table *table)
{
    return bind_integer(L, index, 0, (int64_t)bs_event_table_cpu_count(table) - 1);
}

static int add(lua_State *L)
{
    struct bs_error error;
    struct perf_event_attr attr;
    const char *name = bind_event(L, 4, &attr);
    struct bs_event_table *table = bind_handle(L, 1, &table_type);
    int leader = lua_isnoneornil(L, 5) ? -1 : (int)read_event_index(L, 5);
    uint32_t event = read_event_index(L, 2), cpu = read_cpu(L, 3, table);
    bind_check(L, bs_event_table_add(table, event, cpu, leader, attr, name, &error), &error);
    return 0;
}

static int times(lua_State *L)
{
    struct bs_error error;
    struct bs_event_reading reading;
    const struct bs_event_table *table = bind_handle(L, 1, &table_type);
    int result = bs_event_table_read(table, read_event_index(L, 2), read_cpu(L, 3, table), &reading, &error);
    bind_check(L, result, &error);
    if (result == 0)
        return 0;
    lua_pushnumber(L, (double)reading.enabled);
    lua_pushnumber(L, (double)reading.running);
    return 2;
}

static int clear(lua_State *L)
{
    bs_event_table_clear(bind_handle(L, 1, &table_type));
    return 0;
}

static void free_table(void *table)
{
    bs_event_table_free(table);
}

static const luaL_Reg table_methods[] = {{"add", add}, {"times", times}, {"clear", clear}, {0}};
static const struct bind_type table_type = {"bpfscript.event_table", free_table, table_methods};

int bind_push_event_table(lua_State *L, int map, uint32_t cpu_count)
{
    struct bs_error error;
    void **slot = bind_new_handle(L, &table_type);
    *slot = bs_event_table_open(map, cpu_count, &error);
    if (!*slot)
        bind_raise(L, &error);
    return 1;
}
