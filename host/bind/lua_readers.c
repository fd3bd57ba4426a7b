/* Lets Lua look at files that a stuck process or file system can block. */
#include "bind/support/bind.h"
#include "core/system/patient_files.h"

static const struct bind_type readers_type;

static int open_readers(lua_State *L)
{
    struct bs_error error;
    void **slot = bind_new_handle(L, &readers_type);
    if (!(*slot = bs_readers_open(&error)))
        bind_raise(L, &error);
    return 1;
}

static int ask(lua_State *L, int (*question)(struct bs_readers *, const char *, struct bs_error *))
{
    struct bs_error error;
    int answer = question(bind_handle(L, 1, &readers_type), bind_string(L, 2), &error);
    bind_check(L, answer, &error);
    lua_pushboolean(L, answer);
    return 1;
}

static int is_file(lua_State *L)
{
    return ask(L, bs_is_file_in_time);
}

static int blocks(lua_State *L)
{
    return ask(L, bs_read_blocks);
}

static int file_system_answers(lua_State *L)
{
    return ask(L, bs_file_system_answers);
}

static int read_answers(lua_State *L)
{
    return ask(L, bs_read_answers);
}

static void close_readers(void *readers)
{
    bs_readers_close(readers);
}

static const luaL_Reg methods[] = {
    {"is_file", is_file},
    {"blocks", blocks},
    {"file_system_answers", file_system_answers},
    {"read_answers", read_answers},
    {0},
};
static const struct bind_type readers_type = {"bpfscript.readers", close_readers, methods};

BIND_MODULE(readers)
{
    static const luaL_Reg functions[] = {{"open", open_readers}, {0}};
    return bind_functions(L, functions);
}
