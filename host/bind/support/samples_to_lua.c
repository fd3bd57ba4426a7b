#include <string.h>

#include "bind/support/samples.h"
#include "core/profile/table_fields.h"

enum {
    KEY_TEXTS = 6
};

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

/* Pushes the table of the values that scripts still hold, by what they contain. */
static void push_living(lua_State *L)
{
    if (!luaL_newmetatable(L, "bpfscript.living_values"))
        return;
    lua_createtable(L, 0, 1);
    bind_set_string(L, "__mode", "v");
    lua_setmetatable(L, -2);
}

/*
 * Scripts use frames and samples as keys, so an equal one must be the same table for as long as they hold it.
 * With a key on top, this replaces it by that table and returns true; or else leaves it for `add_living`.
 */
static bool find_living(lua_State *L)
{
    push_living(L);
    lua_pushvalue(L, -2);
    lua_rawget(L, -2);
    bool is_found = !lua_isnil(L, -1);
    if (is_found)
        lua_replace(L, -3);
    lua_pop(L, is_found ? 1 : 2);
    return is_found;
}

/* With a key and a value on top, it leaves the value. */
static void add_living(lua_State *L)
{
    lua_insert(L, -2);
    push_living(L);
    lua_insert(L, -2);
    lua_pushvalue(L, -3);
    lua_rawset(L, -3);
    lua_pop(L, 1);
}

/* All that a frame or a mapping holds. Its texts follow it in the key. */
struct content_key {
    uint64_t address, kind, is_inlined, line, program_id, start, limit, offset;
    uint64_t lengths[KEY_TEXTS]; /* plus 1, or 0 for none */
};

/* A frame without a name stands for its mapping. */
static void push_content_key(lua_State *L, const struct bs_sample_table *table,
                             const struct bs_table_frame *frame)
{
    struct bs_table_mapping mapping = {0};
    if (frame->mapping)
        mapping = BS_TABLE_MAPPINGS(table)[frame->mapping];
    const uint32_t ids[KEY_TEXTS] = {frame->name,    frame->file,  frame->source,
                                     frame->program, mapping.path, mapping.build_id};
    struct content_key head = {frame->address, frame->kind,       frame->is_inlined,
                               frame->line,    frame->program_id, mapping.start,
                               mapping.limit,  mapping.offset,    {0}};
    size_t size = sizeof(head), length;
    for (size_t i = 0; i < KEY_TEXTS; i++) {
        bs_sample_table_string(table, ids[i], &length);
        head.lengths[i] = ids[i] ? length + 1 : 0;
        size += length;
    }
    char short_key[1024], *key = size <= sizeof(short_key) ? short_key : lua_newuserdata(L, size);
    char *at = mempcpy(key, &head, sizeof(head));
    for (size_t i = 0; i < KEY_TEXTS; i++)
        if (ids[i])
            at = mempcpy(at, bs_sample_table_string(table, ids[i], NULL), head.lengths[i] - 1);
    lua_pushlstring(L, key, size);
    if (key != short_key)
        lua_remove(L, -2);
}

static void push_new_mapping(lua_State *L, const struct bs_sample_table *table, uint32_t id)
{
    const struct bs_table_mapping *mapping = &BS_TABLE_MAPPINGS(table)[id];
    lua_createtable(L, 0, 2);
    set_text(L, "path", table, mapping->path);
    set_text(L, "build_id", table, mapping->build_id);
    if (mapping->start || mapping->limit || mapping->offset) {
        bind_set_address(L, "start", mapping->start);
        bind_set_address(L, "limit", mapping->limit);
        bind_set_address(L, "offset", mapping->offset);
    }
}

static void push_shared_mapping(lua_State *L, const struct bs_sample_table *table, uint32_t id)
{
    push_content_key(L, table, &(struct bs_table_frame){.mapping = id});
    if (!find_living(L)) {
        push_new_mapping(L, table, id);
        add_living(L);
    }
}

static void push_new_frame(lua_State *L, const struct bs_sample_table *table, uint32_t id,
                           bool shares_mapping)
{
    const struct bs_table_frame *frame = &BS_TABLE_FRAMES(table)[id];
    lua_createtable(L, 0, 2);
    set_text(L, "name", table, frame->name);
    bind_set_string(L, "kind", bs_frame_kind_names[frame->kind]);
    if (frame->address)
        bind_set_address(L, "address", frame->address);
    set_text(L, "file", table, frame->file);
    set_unless_zero(L, "line", frame->line);
    if (frame->is_inlined)
        bind_set_boolean(L, "inlined", true);
    set_text(L, "source", table, frame->source);
    set_text(L, "program", table, frame->program);
    set_unless_zero(L, "program_id", frame->program_id);
    if (frame->mapping) {
        (shares_mapping ? push_shared_mapping : push_new_mapping)(L, table, frame->mapping);
        lua_setfield(L, -2, "mapping");
    }
}

static void push_shared_frame(lua_State *L, const struct bs_sample_table *table, uint32_t id)
{
    push_content_key(L, table, &BS_TABLE_FRAMES(table)[id]);
    if (!find_living(L)) {
        push_new_frame(L, table, id, true);
        add_living(L);
    }
}

void bind_push_table_frame(lua_State *L, const struct bs_sample_table *table, uint32_t id, int cache)
{
    if (!cache) {
        push_new_frame(L, table, id, false);
        return;
    }
    lua_rawgeti(L, cache, (int)id);
    if (!lua_isnil(L, -1))
        return;
    lua_pop(L, 1);
    push_shared_frame(L, table, id);
    lua_pushvalue(L, -1);
    lua_rawseti(L, cache, (int)id);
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
    set_text(L, "cause", table, labels.cause);
    set_unless_zero(L, "span", labels.span);
    if (labels.holder_pid || labels.holder_tid) {
        lua_createtable(L, 0, 2);
        set_unless_zero(L, "pid", labels.holder_pid);
        set_unless_zero(L, "tid", labels.holder_tid);
        lua_setfield(L, -2, "holder");
    }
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

void bind_push_shared_sample(lua_State *L, const struct bs_sample_table *table,
                             const struct bs_table_sample *sample, int cache)
{
    const struct {
        char kind[sizeof(uint64_t)];
        uint64_t table;
        struct bs_table_sample sample;
    } key = {"s", table->serial, *sample};
    lua_pushlstring(L, (const char *)&key, sizeof(key));
    if (!find_living(L)) {
        bind_push_table_sample(L, table, sample, cache);
        add_living(L);
    }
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
