/* Lets Lua read a profile's file a piece at a time. */
#include "bind/support/inputs.h"
#include "bind/support/sample_tables.h"
#include "core/formats/folded_stack.h"

static const struct bind_type input_type;

struct bs_input *bind_input(lua_State *L, int index)
{
    return bind_handle(L, index, &input_type);
}

static int open_path(lua_State *L)
{
    const char *path = bind_string(L, 1);
    struct bs_error error;
    void **slot = bind_new_handle(L, &input_type);
    *slot = bs_input_open(path, &error);
    if (!*slot)
        bind_raise(L, &error);
    return 1;
}

static int of_bytes(lua_State *L)
{
    size_t size;
    const char *bytes = luaL_checklstring(L, 1, &size);
    struct bs_error error;
    void **slot = bind_new_handle(L, &input_type);
    *slot = bs_input_open_bytes(bytes, size, &error);
    if (!*slot)
        bind_raise(L, &error);
    return 1;
}

static int read_piece(lua_State *L)
{
    struct bs_input *input = bind_input(L, 1);
    struct bs_error error;
    struct bs_wire bytes;
    bind_check(L, bs_input_peek(input, bind_integer(L, 2, 1, 1 << 30), &bytes, &error), &error);
    bs_input_consume(input, bytes.end - bytes.at);
    lua_pushlstring(L, (const char *)bytes.at, bytes.end - bytes.at);
    return 1;
}

static int rewind_input(lua_State *L)
{
    struct bs_error error;
    bind_check(L, bs_input_rewind(bind_input(L, 1), lua_toboolean(L, 2), &error), &error);
    return 0;
}

static int check_limits(lua_State *L)
{
    const struct bs_id_set *parts = bind_sample_table(L, 2)->parts;
    struct bs_error error;
    bind_check(
        L, bs_input_check_limits(bind_input(L, 1), parts[BS_SAMPLES].count, parts[BS_STACKS].count, &error),
        &error);
    return 0;
}

static int add_folded(lua_State *L)
{
    size_t size;
    const char *text = luaL_checklstring(L, 2, &size);
    struct bs_error error;
    bind_check(L, bs_folded_add(bind_unfinished_table(L, 1), text, size, bind_number(L, 3), &error), &error);
    return 0;
}

static void free_input(void *input)
{
    bs_input_free(input);
}

static const luaL_Reg methods[] = {
    {"read", read_piece}, {"rewind", rewind_input}, {"check_limits", check_limits}, {0}};
static const struct bind_type input_type = {"bpfscript.input", free_input, methods};

BIND_MODULE(input)
{
    static const luaL_Reg functions[] = {
        {"open", open_path}, {"of_bytes", of_bytes}, {"add_folded", add_folded}, {0}};
    return bind_functions(L, functions);
}
