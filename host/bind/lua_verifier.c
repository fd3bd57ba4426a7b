/* Tells Lua how often the verifier visits each instruction of a program, and what its source lines are. */
#include <stdlib.h>

#include "bind/support/bind.h"
#include "bind/support/objects.h"
#include "core/bpf/verifier_log.h"

static size_t chosen_program(lua_State *L)
{
    return bind_integer(L, 2, 1, (int64_t)bind_object(L, 1)->programs.count) - 1;
}

static void free_log(void *log)
{
    bs_verifier_log_clear(log);
    free(log);
}

static int visits(lua_State *L)
{
    static const struct bind_type type = {"bpfscript.verifier_log", free_log, NULL};
    struct bs_error error;
    size_t program = chosen_program(L);
    struct bs_verifier_log *log = bind_new_block(L, &type, sizeof(*log));
    int handle = lua_gettop(L);
    if (bs_verifier_log_read(log, bind_object(L, 1), program, &error) < 0) {
        bind_close(L, handle, &type);
        bind_raise(L, &error);
    }
    lua_newtable(L);
    for (size_t i = 0; i < log->instructions.count; i++) {
        if (log->instructions.items[i].visits == 0)
            continue;
        lua_newtable(L);
        bind_set_number(L, "visits", log->instructions.items[i].visits);
        bind_set_string(L, "source", log->instructions.items[i].source);
        bind_append(L);
    }
    lua_pushboolean(L, log->is_cut);
    bind_close(L, handle, &type);
    return 2;
}

static void free_lines(void *resource)
{
    bs_object_lines *lines = resource;
    free(lines->items);
    free(lines);
}

static int source_lines(lua_State *L)
{
    static const struct bind_type type = {"bpfscript.object_lines", free_lines, NULL};
    struct bs_error error;
    size_t program = chosen_program(L);
    bs_object_lines *lines = bind_new_block(L, &type, sizeof(*lines));
    bind_check(L, bs_object_source_lines(bind_object(L, 1), program, lines, &error), &error);
    lua_newtable(L);
    for (size_t i = 0; i < lines->count; i++) {
        lua_newtable(L);
        bind_set_string(L, "file", lines->items[i].file);
        bind_set_number(L, "line", lines->items[i].number);
        bind_set_string(L, "source", lines->items[i].source);
        bind_append(L);
    }
    bind_close(L, -2, &type);
    return 1;
}

BIND_MODULE(verifier)
{
    static const luaL_Reg functions[] = {{"visits", visits}, {"source_lines", source_lines}, {0}};
    return bind_functions(L, functions);
}
