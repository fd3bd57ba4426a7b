
#include "bind/support/samples.h"
#include "core/profile/table_fields.h"

static void set_text(lua_State *L, const char *key, const struct bs_sample_table *table, uint32_t id)
{
    if (!id)
        return;
    size_t length;
    const char *text = bs_sample_table_string(table, id, &length);
    lua_pushlstring(L, text, length);
    lua_setfield(L, -2, key);
}

static void set_unless_zero(lua_State *L, const char *key, double value)
{
    if (value != 0)
        bind_set_number(L, key, value);
}

/* Pushes the value that was made before and returns true, or pushes a new table for it. */
static bool push_cached(lua_State *L, int cache, int key)
{
    if (!cache) {
        lua_createtable(L, 0, 2);
        return false;
    }
    lua_rawgeti(L, cache, key);
    if (!lua_isnil(L, -1))
        return true;
    lua_pop(L, 1);
    lua_createtable(L, 0, 2);
    lua_pushvalue(L, -1);
    lua_rawseti(L, cache, key);
    return false;
}

static void push_mapping(lua_State *L, const struct bs_sample_table *table, uint32_t id, int cache)
{
    if (push_cached(L, cache, -(int)id))
        return;
    const struct bs_table_mapping *mapping = &BS_TABLE_MAPPINGS(table)[id];
    set_text(L, "path", table, mapping->path);
    set_text(L, "build_id", table, mapping->build_id);
    if (mapping->start || mapping->limit || mapping->offset) {
        bind_set_address(L, "start", mapping->start);
        bind_set_address(L, "limit", mapping->limit);
        bind_set_address(L, "offset", mapping->offset);
    }
}

void bind_push_table_frame(lua_State *L, const struct bs_sample_table *table, uint32_t id, int cache)
{
    if (push_cached(L, cache, (int)id))
        return;
    const struct bs_table_frame *frame = &BS_TABLE_FRAMES(table)[id];
    set_text(L, "name", table, frame->name);
    bind_set_string(L, "kind", bs_frame_kind_names[frame->kind]);
    if (frame->address)
        bind_set_address(L, "address", frame->address);
    set_text(L, "file", table, frame->file);
    set_unless_zero(L, "line", frame->line);
    set_text(L, "source", table, frame->source);
    set_text(L, "program", table, frame->program);
    set_unless_zero(L, "program_id", frame->program_id);
    if (frame->mapping) {
        push_mapping(L, table, frame->mapping, cache);
        lua_setfield(L, -2, "mapping");
    }
}

static void set_stack(lua_State *L, const struct bs_sample_table *table, uint32_t stack, bool is_rooted,
                      int cache)
{
    const struct bs_table_stack *stacks = BS_TABLE_STACKS(table);
    int depth = is_rooted && stack ? -1 : 0;
    for (uint32_t outer = stack; outer; outer = stacks[outer].caller)
        depth++;
    lua_createtable(L, depth, 0);
    for (; depth > 0; depth--, stack = stacks[stack].caller) {
        bind_push_table_frame(L, table, stacks[stack].frame, cache);
        lua_rawseti(L, -2, depth);
    }
    lua_setfield(L, -2, "stack");
    if (stack) {
        bind_push_table_frame(L, table, stacks[stack].frame, cache);
        lua_setfield(L, -2, "root");
    }
}

static void set_ids(lua_State *L, struct bs_table_labels labels, enum bs_label_id process)
{
    int64_t id;
    if (bs_labels_get_id(labels, process, &id))
        bind_set_number(L, "pid", (double)id);
    if (bs_labels_get_id(labels, process + 1, &id))
        bind_set_number(L, "tid", (double)id);
}

/* What a sample and a wait have in common. */
static void push_thread(lua_State *L, const struct bs_sample_table *table,
                        const struct bs_table_sample *sample, int cache)
{
    struct bs_table_labels labels = bs_labels_of(table, sample->labels);
    luaL_checkstack(L, LUA_MINSTACK, NULL);
    lua_createtable(L, 0, 8);
    set_stack(L, table, sample->stack, labels.flags & BS_ROOTED, cache);
    set_text(L, "comm", table, labels.comm);
    set_ids(L, labels, BS_LABEL_PID);
    set_text(L, "cgroup", table, labels.cgroup);
    set_text(L, "host", table, labels.host);
    bind_set_string(L, "state", bs_label_state_names[labels.state]);
    bind_set_number(L, "total", sample->sums.total);
    if (labels.flags & BS_HAS_WAKER) {
        lua_createtable(L, 0, 4);
        set_stack(L, table, sample->waker_stack, false, cache);
        set_text(L, "comm", table, labels.waker_comm);
        set_ids(L, labels, BS_LABEL_WAKER_PID);
        lua_setfield(L, -2, "waker");
    }
}

void bind_push_table_sample(lua_State *L, const struct bs_sample_table *table,
                            const struct bs_table_sample *sample, int cache)
{
    push_thread(L, table, sample, cache);
    bind_set_number(L, "count", sample->sums.count);
    set_unless_zero(L, "longest", sample->sums.longest);
    if (sample->flags & BS_ESTIMATED)
        bind_set_boolean(L, "estimated", true);
}

void bind_push_table_wait(lua_State *L, const struct bs_sample_table *table, const struct bs_table_wait *wait,
                          int cache)
{
    push_thread(L, table, &wait->sample, cache);
    bind_set_number(L, "time", wait->time);
    if (wait->unfinished)
        bind_set_boolean(L, "unfinished", true);
    if (wait->continued)
        bind_set_boolean(L, "continued", true);
}
