/* Gives Lua the tables that hold the samples of profiles. */
#include <limits.h>
#include <stdlib.h>
#include <sys/param.h>

#include "bind/support/sample_tables.h"
#include "bind/support/samples.h"
#include "core/profile/table_fields.h"
#include "core/profile/table_sum.h"

enum {
    BYTES_OF_EMPTY_TABLE = 1024,
    /* Each step ends the collector's pause, so small amounts are saved up. */
    LEAST_COUNTED_BYTES = 1024 * 1024,
};

static const struct bind_type table_type;

void bind_count_memory(lua_State *L, size_t bytes)
{
    static const char KEY[] = "bpfscript.uncounted_bytes";
    lua_getfield(L, LUA_REGISTRYINDEX, KEY);
    bytes += lua_tointeger(L, -1) + BYTES_OF_EMPTY_TABLE;
    lua_pop(L, 1);
    lua_pushinteger(L, bytes < LEAST_COUNTED_BYTES ? (lua_Integer)bytes : 0);
    lua_setfield(L, LUA_REGISTRYINDEX, KEY);
    if (bytes >= LEAST_COUNTED_BYTES)
        lua_gc(L, LUA_GCSTEP, (int)(MIN(bytes, (size_t)INT_MAX) / 1024));
}

struct bs_sample_table **bind_new_sample_table(lua_State *L)
{
    return (struct bs_sample_table **)bind_new_handle(L, &table_type);
}

int bind_table_made(lua_State *L, const struct bs_sample_table *table, const struct bs_error *error)
{
    if (!table)
        bind_raise(L, error);
    bind_count_memory(L, bs_sample_table_bytes(table) + table->disk_bytes);
    return 1;
}

void bind_push_sample_table(lua_State *L, struct bs_sample_table *table)
{
    struct bs_sample_table **slot = bind_new_sample_table(L);
    *slot = bs_sample_table_share(table);
    bind_table_made(L, table, NULL);
}

struct bs_sample_table *bind_sample_table(lua_State *L, int index)
{
    return bind_handle(L, index, &table_type);
}

struct bs_sample_table *bind_unfinished_table(lua_State *L, int index)
{
    struct bs_sample_table *table = bind_sample_table(L, index);
    bool is_shared = __atomic_load_n(&table->users, __ATOMIC_ACQUIRE) > 1;
    luaL_argcheck(L, !is_shared && !table->is_summed && !table->base && !table->on_disk, index,
                  "it is finished");
    return table;
}

uint32_t bind_table_id(lua_State *L, int index, const struct bs_sample_table *table, enum bs_table_part part)
{
    return bind_integer(L, index, 1, table->parts[part].count);
}

const bool *bind_table_ids(lua_State *L, int index, const struct bs_sample_table *table,
                           enum bs_table_part part)
{
    size_t length = bind_length(L, index, INT_MAX);
    bool *listed = bind_scratch(L, table->parts[part].count + 1, sizeof(*listed));
    for (size_t i = 1; i <= length; i++) {
        lua_rawgeti(L, index, (int)i);
        listed[bind_integer(L, -1, 0, table->parts[part].count)] = true;
        lua_pop(L, 1);
    }
    return listed;
}

static int new_table(lua_State *L)
{
    struct bs_error error;
    struct bs_sample_table **slot = bind_new_sample_table(L);
    *slot = bs_sample_table_open(&error);
    return bind_table_made(L, *slot, &error);
}

static int push_new_id(lua_State *L, uint32_t id)
{
    struct bs_error error;
    bind_check(L, id ? 0 : bs_fail_memory(&error), &error);
    lua_pushinteger(L, id);
    return 1;
}

static int add(lua_State *L)
{
    struct bs_sample_table *table = bind_unfinished_table(L, 1);
    luaL_checktype(L, 3, LUA_TTABLE);
    struct bs_table_sample sample = bind_intern_sample(L, 2, table, 3);
    return push_new_id(L, bs_sample_table_add(table, &sample));
}

static int append(lua_State *L)
{
    struct bs_sample_table *table = bind_unfinished_table(L, 1);
    luaL_checktype(L, 3, LUA_TTABLE);
    struct bs_table_sample sample = bind_intern_sample(L, 2, table, 3);
    return push_new_id(L, bs_sample_table_append(table, BS_SAMPLES, &sample));
}

static int add_frame(lua_State *L)
{
    lua_pushinteger(L, bind_intern_frame(L, 2, bind_unfinished_table(L, 1)));
    return 1;
}

/* `index` has a list like that of `by_labels`, with the ids of `other`. */
static const uint32_t *intern_new_labels(lua_State *L, int index, struct bs_sample_table *table,
                                         const struct bs_sample_table *other)
{
    uint32_t count = other->parts[BS_LABELS].count, *ids = bind_scratch(L, count + 1, sizeof(*ids));
    lua_newtable(L);
    int cache = lua_gettop(L);
    for (size_t i = 0, length = bind_length(L, index, (size_t)count + 1); i < length; i++) {
        lua_rawgeti(L, index, (int)i + 1);
        luaL_checktype(L, cache + 1, LUA_TTABLE);
        uint32_t id = bind_integer_field(L, cache + 1, "id", 0, count);
        struct bs_table_labels labels =
            bs_labels_of(table, bind_intern_sample(L, cache + 1, table, cache).labels);
        labels.flags |= bs_labels_of(other, id).flags & BS_ROOTED;
        if (!(ids[id] = bs_sample_table_intern(table, BS_LABELS, &labels))) {
            struct bs_error error;
            bind_check(L, bs_fail_memory(&error), &error);
        }
        lua_pop(L, 1);
    }
    return ids;
}

static int add_all(lua_State *L)
{
    struct bs_table_changes changes = {
        .drops_roots = bind_boolean_field(L, 3, "drops_roots"),
        .flags = bind_boolean_field(L, 3, "is_before") ? BS_BEFORE : 0,
    };
    lua_getfield(L, 3, "host");
    changes.host = lua_tolstring(L, -1, &changes.host_length);
    struct bs_sample_table *table = bind_unfinished_table(L, 1), *other = bind_sample_table(L, 2);
    luaL_argcheck(L, table != other, 2, "the same table");
    lua_getfield(L, 3, "labels");
    if (lua_istable(L, -1))
        changes.labels = intern_new_labels(L, lua_gettop(L), table, other);
    struct bs_error error;
    bind_check(L, bs_table_add_all(table, other, &changes, &error), &error);
    return 0;
}

static int finish(lua_State *L)
{
    struct bs_sample_table *table = bind_unfinished_table(L, 1);
    bs_sample_table_finish(table);
    lua_settop(L, 1);
    return bind_table_made(L, table, NULL);
}

static int summed(lua_State *L)
{
    if (bind_sample_table(L, 1)->is_summed) {
        lua_settop(L, 1);
        return 1;
    }
    struct bs_error error;
    struct bs_sample_table **slot = bind_new_sample_table(L);
    *slot = bs_table_summed(bind_sample_table(L, 1), &error);
    return bind_table_made(L, *slot, &error);
}

static int size(lua_State *L)
{
    lua_pushinteger(L, bind_sample_table(L, 1)->parts[BS_SAMPLES].count);
    return 1;
}

static int sample(lua_State *L)
{
    const struct bs_sample_table *table = bind_sample_table(L, 1);
    uint32_t id = bind_table_id(L, 2, table, BS_SAMPLES);
    luaL_checktype(L, 3, LUA_TTABLE);
    bind_push_table_sample(L, table, &BS_TABLE_SAMPLES(table)[id], 3);
    return 1;
}

static int shared_sample(lua_State *L)
{
    const struct bs_sample_table *table = bind_sample_table(L, 1);
    uint32_t id = bind_table_id(L, 2, table, BS_SAMPLES);
    luaL_checktype(L, 3, LUA_TTABLE);
    bind_push_shared_sample(L, table, &BS_TABLE_SAMPLES(table)[id], 3);
    return 1;
}

static int is_on_disk(lua_State *L)
{
    const struct bs_sample_table *table = bind_sample_table(L, 1);
    lua_pushboolean(L, (table->base ? table->base : table)->on_disk != NULL);
    return 1;
}

static int frame(lua_State *L)
{
    const struct bs_sample_table *table = bind_sample_table(L, 1);
    uint32_t id = bind_table_id(L, 2, table, BS_FRAMES);
    bind_push_table_frame(L, table, id, 0);
    return 1;
}

static int total(lua_State *L)
{
    const struct bs_sample_table *table = bind_sample_table(L, 1);
    struct bs_table_total all = bs_table_total(table);
    lua_pushnumber(L, all.sums.total);
    lua_pushnumber(L, all.sums.count);
    lua_pushboolean(L, all.estimated);
    return 3;
}

static int by_labels(lua_State *L)
{
    const struct bs_sample_table *table = bind_sample_table(L, 1);
    size_t count = table->parts[BS_LABELS].count + 1;
    struct bs_table_total *totals = bind_scratch(L, count, sizeof(*totals));
    uint32_t *order = bind_scratch(L, count, sizeof(*order));
    count = bs_table_totals_by_labels(table, totals, order);
    lua_createtable(L, (int)count, 0);
    for (size_t i = 0; i < count; i++) {
        const struct bs_table_total *sum = &totals[order[i]];
        struct bs_table_sample stackless = {
            .labels = order[i], .flags = sum->estimated ? BS_ESTIMATED : 0, .sums = sum->sums};
        bind_push_table_sample(L, table, &stackless, 0);
        bind_set_number(L, "id", order[i]);
        if (bs_labels_of(table, order[i]).flags & BS_ROOTED)
            bind_set_boolean(L, "is_rooted", true);
        lua_rawseti(L, -2, (int)i + 1);
    }
    bs_sample_table_page_out(table);
    return 1;
}

static int guess_kind(lua_State *L)
{
    uint64_t address = strtoull(luaL_checkstring(L, 2), NULL, 16);
    enum bs_frame_kind kind =
        bs_guess_frame_kind(luaL_checkstring(L, 1), address, luaL_optstring(L, 3, NULL));
    lua_pushstring(L, bs_frame_kind_names[kind]);
    return 1;
}

static void release(void *table)
{
    bs_sample_table_release(table);
}

static const luaL_Reg methods[] = {
    {"add", add},
    {"append", append},
    {"add_frame", add_frame},
    {"frame", frame},
    {"add_all", add_all},
    {"finish", finish},
    {"summed", summed},
    {"size", size},
    {"sample", sample},
    {"total", total},
    {"by_labels", by_labels},
    {"shared_sample", shared_sample},
    {"is_on_disk", is_on_disk},
    {0},
};
static const struct bind_type table_type = {"bpfscript.sample_table", release, methods};

BIND_MODULE(sample_table)
{
    static const luaL_Reg functions[] = {{"new", new_table}, {"guess_kind", guess_kind}, {0}};
    return bind_functions(L, functions);
}
