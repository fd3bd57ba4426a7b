#include "bind/support/stacks.h"

#include <inttypes.h>
#include <stdio.h>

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

/* Pushes the value that was made of `object` before and returns true, or pushes a new table for it. */
static bool push_cached(lua_State *L, const void *object, int cache)
{
    lua_pushnumber(L, (double)(uintptr_t)object);
    lua_rawget(L, cache);
    if (!lua_isnil(L, -1))
        return true;
    lua_pop(L, 1);
    lua_newtable(L);
    lua_pushnumber(L, (double)(uintptr_t)object);
    lua_pushvalue(L, -2);
    lua_rawset(L, cache);
    return false;
}

static void set_mapping(lua_State *L, const struct bs_frame *frame)
{
    lua_newtable(L);
    bind_set_string(L, "path", frame->object);
    bind_set_string(L, "build_id", frame->build_id);
    if (frame->limit) {
        bind_set_address(L, "start", frame->start);
        bind_set_address(L, "limit", frame->limit);
        bind_set_address(L, "offset", frame->offset);
    }
    lua_setfield(L, -2, "mapping");
}

static void push_frame(lua_State *L, const struct bs_frame *frame, int cache)
{
    static const char *const kinds[] = {[BS_FRAME_USER] = "user",
                                        [BS_FRAME_KERNEL] = "kernel",
                                        [BS_FRAME_BPF] = "bpf",
                                        [BS_FRAME_MARK] = "marker"};
    if (push_cached(L, frame, cache))
        return;
    bind_set_string(L, "kind", kinds[frame->kind]);
    bind_set_string(L, "name",
                    frame->name                      ? frame->name
                    : frame->kind == BS_FRAME_KERNEL ? "[kernel]"
                                                     : "[unknown]");
    /* Where the kernel hides its addresses, a recording must not give them away. */
    if (frame->address && (frame->name || frame->kind != BS_FRAME_KERNEL))
        bind_set_address(L, "address", frame->address);
    bind_set_string(L, "file", frame->file);
    set_id(L, "line", frame->line);
    bind_set_string(L, "source", frame->text);
    set_id(L, "program_id", frame->program_id);
    if (frame->kind == BS_FRAME_BPF)
        bind_set_string(L, "program", frame->object);
    else if (frame->object)
        set_mapping(L, frame);
}

void bind_push_stack(lua_State *L, const struct bs_stack *stack, int cache)
{
    luaL_checkstack(L, LUA_MINSTACK, NULL);
    if (push_cached(L, stack, cache))
        return;
    for (size_t i = 0; stack && i < stack->depth; i++) {
        push_frame(L, stack->frames[stack->depth - 1 - i], cache);
        lua_rawseti(L, -2, (int)i + 1);
    }
}

static void push_thread(lua_State *L, const struct bs_stack *stack, const char *comm, uint32_t tid, int cache)
{
    lua_createtable(L, 0, 8);
    bind_push_stack(L, stack, cache);
    lua_setfield(L, -2, "stack");
    bind_set_string(L, "comm", comm);
    set_id(L, "tid", tid);
}

void bind_push_row_key(lua_State *L, const struct bs_row_key *key, int cache)
{
    push_thread(L, key->stack, key->comm, key->tid, cache);
    set_id(L, "pid", key->pid);
    bind_set_string(L, "cgroup", key->cgroup);
    bind_set_number(L, "state", (double)key->state);
    if (key->waker_stack || key->waker_comm) {
        push_thread(L, key->waker_stack, key->waker_comm, key->waker_tid, cache);
        set_id(L, "pid", key->waker_pid);
        lua_setfield(L, -2, "waker");
    }
}

void bind_push_rows(lua_State *L, struct bs_stack_table *table, bool interval)
{
    lua_newtable(L);
    int cache = lua_gettop(L), count = 0;
    lua_newtable(L);
    for (const struct bs_row *row = bs_stack_table_rows(table); row; row = row->next) {
        const struct bs_sums *sums = interval ? &row->interval : &row->all;
        if (!sums->total && sums->count == 0)
            continue;
        bind_push_row_key(L, &row->key, cache);
        bind_set_number(L, "total", (double)sums->total);
        bind_set_number(L, "count", sums->count);
        if (sums->longest)
            bind_set_number(L, "longest", (double)sums->longest);
        if (sums->estimated)
            bind_set_boolean(L, "estimated", true);
        lua_rawseti(L, -2, ++count);
    }
    lua_remove(L, cache);
    if (interval)
        bs_stack_table_begin_interval(table);
}
