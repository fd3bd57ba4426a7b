#include "bind/support/stacks.h"

#include <inttypes.h>
#include <stdio.h>

#include "core/symbols/frame.h"

void bind_set_address(lua_State *L, const char *key, uint64_t address)
{
    char text[sizeof("0x") + 16];
    snprintf(text, sizeof(text), "0x%" PRIx64, address);
    bind_set_string(L, key, text);
}

static void set_id(lua_State *L, const char *key, uint32_t id)
{
    if (id)
        bind_set_number(L, key, id);
}

static void set_text(lua_State *L, const char *key, const struct bs_sample_table *table, uint32_t id)
{
    bind_set_string(L, key, bs_sample_table_string(table, id, NULL));
}

static void set_mapping(lua_State *L, const struct bs_sample_table *table, uint32_t id)
{
    const struct bs_table_mapping *mapping = &BS_TABLE_MAPPINGS(table)[id];
    lua_newtable(L);
    set_text(L, "path", table, mapping->path);
    set_text(L, "build_id", table, mapping->build_id);
    if (mapping->limit) {
        bind_set_address(L, "start", mapping->start);
        bind_set_address(L, "limit", mapping->limit);
        bind_set_address(L, "offset", mapping->offset);
    }
    lua_setfield(L, -2, "mapping");
}

static void push_frame(lua_State *L, const struct bs_sample_table *table, const struct bs_table_frame *frame)
{
    static const char *const kinds[] = {[BS_FRAME_USER] = "user",
                                        [BS_FRAME_KERNEL] = "kernel",
                                        [BS_FRAME_BPF] = "bpf",
                                        [BS_FRAME_MARK] = "marker"};
    lua_newtable(L);
    bind_set_string(L, "kind", kinds[frame->kind]);
    set_text(L, "name", table, frame->name);
    if (frame->address)
        bind_set_address(L, "address", frame->address);
    set_text(L, "file", table, frame->file);
    set_id(L, "line", frame->line);
    set_text(L, "source", table, frame->source);
    set_text(L, "program", table, frame->program);
    set_id(L, "program_id", frame->program_id);
    if (frame->mapping)
        set_mapping(L, table, frame->mapping);
}

static void push_thread(lua_State *L, const struct bs_sample_table *table, uint32_t stack, int frames)
{
    const struct bs_table_stack *stacks = BS_TABLE_STACKS(table);
    int depth = 0;
    for (uint32_t id = stack; id; id = stacks[id].caller)
        depth++;
    lua_createtable(L, 0, 8);
    lua_createtable(L, depth, 0);
    for (uint32_t id = stack; id; id = stacks[id].caller) {
        lua_rawgeti(L, frames, (int)stacks[id].frame);
        lua_rawseti(L, -2, depth--);
    }
    lua_setfield(L, -2, "stack");
}

static void push_sample(lua_State *L, const struct bs_sample_table *table,
                        const struct bs_table_sample *sample, int frames)
{
    const struct bs_table_labels *labels = &BS_TABLE_LABELS(table)[sample->labels];
    push_thread(L, table, sample->stack, frames);
    set_text(L, "comm", table, labels->comm);
    set_text(L, "cgroup", table, labels->cgroup);
    set_id(L, "pid", labels->pid);
    set_id(L, "tid", labels->tid);
    bind_set_number(L, "state", labels->state);
    bind_set_number(L, "total", sample->sums.total);
    bind_set_number(L, "count", sample->sums.count);
    if (sample->sums.longest > 0)
        bind_set_number(L, "longest", sample->sums.longest);
    if (sample->flags & BS_ESTIMATED)
        bind_set_boolean(L, "estimated", true);
    if (labels->flags & BS_HAS_WAKER) {
        push_thread(L, table, sample->waker_stack, frames);
        set_text(L, "comm", table, labels->waker_comm);
        set_id(L, "pid", labels->waker_pid);
        set_id(L, "tid", labels->waker_tid);
        lua_setfield(L, -2, "waker");
    }
}

void bind_push_samples(lua_State *L, const struct bs_sample_table *table)
{
    luaL_checkstack(L, LUA_MINSTACK, NULL);
    lua_newtable(L);
    int frames = lua_gettop(L);
    for (uint32_t id = 1; id <= table->parts[BS_FRAMES].count; id++) {
        push_frame(L, table, &BS_TABLE_FRAMES(table)[id]);
        lua_rawseti(L, frames, (int)id);
    }
    lua_newtable(L);
    for (uint32_t id = 1; id <= table->parts[BS_SAMPLES].count; id++) {
        push_sample(L, table, &BS_TABLE_SAMPLES(table)[id], frames);
        lua_rawseti(L, -2, (int)id);
    }
    lua_remove(L, frames);
}
