#include <stdlib.h>
#include <string.h>

#include "bind/support/samples.h"
#include "core/profile/table_fields.h"

static uint32_t checked(lua_State *L, uint32_t id)
{
    if (!id) {
        struct bs_error error;
        bs_fail_memory(&error);
        bind_raise(L, &error);
    }
    return id;
}

/* Pushes the field and returns true, unless it is nil or false. */
static bool push_if_given(lua_State *L, int index, const char *key, int type)
{
    lua_pushstring(L, key);
    lua_rawget(L, index);
    if (!lua_toboolean(L, -1)) {
        lua_pop(L, 1);
        return false;
    }
    if (lua_type(L, -1) != type)
        luaL_error(L, "%s must be a %s", key, lua_typename(L, type));
    return true;
}

static uint32_t text_field(lua_State *L, int index, const char *key, struct bs_sample_table *table)
{
    if (!push_if_given(L, index, key, LUA_TSTRING))
        return 0;
    size_t length;
    const char *text = lua_tolstring(L, -1, &length);
    uint32_t id = checked(L, bs_sample_table_intern_string(table, text, length));
    lua_pop(L, 1);
    return id;
}

static double number_field(lua_State *L, int index, const char *key, double otherwise)
{
    if (!push_if_given(L, index, key, LUA_TNUMBER))
        return otherwise;
    double value = lua_tonumber(L, -1);
    lua_pop(L, 1);
    return value;
}

static uint64_t address_field(lua_State *L, int index, const char *key)
{
    const char *text = bind_string_field(L, index, key);
    return text ? strtoull(text, NULL, 16) : 0;
}

/* The position of the field's value among `names`, or 0 if it is not given. */
static uint32_t choice_field(lua_State *L, int index, const char *key, const char *const *names, size_t count)
{
    const char *text = bind_string_field(L, index, key);
    for (size_t i = 0; text && i < count; i++)
        if (names[i] && strcmp(names[i], text) == 0)
            return i;
    return text ? luaL_error(L, "there is no %s '%s'", key, text) : 0;
}

static uint32_t mapping_field(lua_State *L, int index, struct bs_sample_table *table)
{
    if (!push_if_given(L, index, "mapping", LUA_TTABLE))
        return 0;
    int top = lua_gettop(L);
    struct bs_table_mapping mapping = {
        .start = address_field(L, top, "start"),
        .limit = address_field(L, top, "limit"),
        .offset = address_field(L, top, "offset"),
    };
    mapping.path = text_field(L, top, "path", table);
    mapping.build_id = text_field(L, top, "build_id", table);
    if (!mapping.path)
        luaL_error(L, "a mapping must have a path");
    lua_pop(L, 1);
    return checked(L, bs_sample_table_intern(table, BS_MAPPINGS, &mapping));
}

uint32_t bind_intern_frame(lua_State *L, int index, struct bs_sample_table *table)
{
    struct bs_table_frame frame = {
        .address = address_field(L, index, "address"),
        .kind = choice_field(L, index, "kind", bs_frame_kind_names, BS_FRAME_KINDS),
        .is_inlined = bind_boolean_field(L, index, "inlined"),
        .line = bind_integer_field(L, index, "line", 0, UINT32_MAX),
        .program_id = bind_integer_field(L, index, "program_id", 0, UINT32_MAX),
    };
    frame.name = text_field(L, index, "name", table);
    frame.file = text_field(L, index, "file", table);
    frame.source = text_field(L, index, "source", table);
    frame.program = text_field(L, index, "program", table);
    frame.mapping = mapping_field(L, index, table);
    if (!frame.name)
        luaL_error(L, "a frame must have a name");
    return checked(L, bs_sample_table_intern(table, BS_FRAMES, &frame));
}

/* Pops a frame, and returns the stack in which `caller` calls it. */
static uint32_t call(lua_State *L, uint32_t caller, struct bs_sample_table *table, int cache)
{
    int frame = lua_gettop(L);
    lua_pushvalue(L, frame);
    lua_rawget(L, cache);
    lua_Integer id = lua_tointeger(L, -1);
    if (id < 1 || id > table->parts[BS_FRAMES].count) {
        id = bind_intern_frame(L, frame, table);
        lua_pushvalue(L, frame);
        lua_pushinteger(L, id);
        lua_rawset(L, cache);
    }
    lua_settop(L, frame - 1);
    return checked(L, bs_stacks_intern(&table->parts[BS_STACKS], caller, id));
}

static uint32_t stack_field(lua_State *L, int index, uint32_t stack, struct bs_sample_table *table, int cache)
{
    if (!push_if_given(L, index, "stack", LUA_TTABLE))
        luaL_error(L, "a sample must have a stack");
    for (int depth = 1, length = (int)lua_objlen(L, -1); depth <= length; depth++) {
        lua_rawgeti(L, -1, depth);
        stack = call(L, stack, table, cache);
    }
    lua_pop(L, 1);
    return stack;
}

static void read_ids(lua_State *L, int index, struct bs_table_labels *labels, enum bs_label_id process)
{
    static const double NONE = 0x1p32;
    double ids[] = {number_field(L, index, "pid", NONE), number_field(L, index, "tid", NONE)};
    for (size_t i = 0; i < 2; i++)
        if (ids[i] > -NONE && ids[i] < NONE)
            bs_labels_set_id(labels, process + i, (int64_t)ids[i]);
}

struct bs_table_sample bind_intern_sample(lua_State *L, int index, struct bs_sample_table *table, int cache)
{
    luaL_checkstack(L, LUA_MINSTACK, NULL);
    struct bs_table_sample sample = {
        .flags = bind_boolean_field(L, index, "estimated") ? BS_ESTIMATED : 0,
    };
    sample.sums.total = number_field(L, index, "total", 0);
    sample.sums.count = number_field(L, index, "count", 1);
    sample.sums.longest = number_field(L, index, "longest", 0);
    struct bs_table_labels labels = {
        .state = choice_field(L, index, "state", bs_label_state_names, BS_LABEL_STATES + 1),
    };
    labels.comm = text_field(L, index, "comm", table);
    labels.cgroup = text_field(L, index, "cgroup", table);
    labels.host = text_field(L, index, "host", table);
    read_ids(L, index, &labels, BS_LABEL_PID);
    labels.cause = text_field(L, index, "cause", table);
    labels.span = bind_integer_field(L, index, "span", 0, UINT32_MAX);
    if (push_if_given(L, index, "holder", LUA_TTABLE)) {
        labels.holder_pid = bind_integer_field(L, lua_gettop(L), "pid", 0, UINT32_MAX);
        labels.holder_tid = bind_integer_field(L, lua_gettop(L), "tid", 0, UINT32_MAX);
        lua_pop(L, 1);
    }
    if (push_if_given(L, index, "root", LUA_TTABLE)) {
        sample.stack = call(L, 0, table, cache);
        labels.flags |= BS_ROOTED;
    }
    sample.stack = stack_field(L, index, sample.stack, table, cache);
    if (push_if_given(L, index, "waker", LUA_TTABLE)) {
        int waker = lua_gettop(L);
        sample.waker_stack = stack_field(L, waker, 0, table, cache);
        labels.flags |= BS_HAS_WAKER;
        labels.waker_comm = text_field(L, waker, "comm", table);
        read_ids(L, waker, &labels, BS_LABEL_WAKER_PID);
        lua_pop(L, 1);
    }
    sample.labels = checked(L, bs_sample_table_intern(table, BS_LABELS, &labels));
    return sample;
}

struct bs_table_wait bind_intern_wait(lua_State *L, int index, struct bs_sample_table *table, int cache)
{
    struct bs_table_wait wait = {.sample = bind_intern_sample(L, index, table, cache)};
    wait.sample.flags = 0;
    wait.sample.sums = (struct bs_table_sums){.total = wait.sample.sums.total, .count = 1};
    wait.time = number_field(L, index, "time", 0);
    wait.unfinished = bind_boolean_field(L, index, "unfinished");
    wait.continued = bind_boolean_field(L, index, "continued");
    return wait;
}
