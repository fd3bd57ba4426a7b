/* Lets Lua write to files and descriptors. */
#include <limits.h>
#include <math.h>

#include "bind/support/bind.h"
#include "core/system/output.h"

static const struct bind_type output_type;

static int open_path(lua_State *L)
{
    const char *path = bind_string(L, 1);
    struct bs_output_options options = {
        .append = bind_boolean_field(L, 2, "append"),
        .exclusive = bind_boolean_field(L, 2, "exclusive"),
        .keep_old = bind_boolean_field(L, 2, "keep_old"),
        .owner_only = bind_boolean_field(L, 2, "owner_only"),
    };
    struct bs_error error;
    void **slot = bind_new_handle(L, &output_type);
    *slot = bs_output_open(path, options, &error);
    if (!*slot)
        bind_raise(L, &error);
    return 1;
}

static int adopt(lua_State *L)
{
    int fd = (int)bind_integer(L, 1, 0, INT_MAX);
    struct bs_error error;
    void **slot = bind_new_handle(L, &output_type);
    *slot = bs_output_adopt(fd, &error);
    if (!*slot)
        bind_raise(L, &error);
    return 1;
}

static int write_bytes(lua_State *L)
{
    struct bs_error error;
    size_t size;
    const char *data = luaL_checklstring(L, 2, &size);
    bind_check(L, bs_output_write(bind_handle(L, 1, &output_type), data, size, &error), &error);
    return 0;
}

static int publish(lua_State *L)
{
    struct bs_error error;
    bind_check(L, bs_output_publish(bind_handle(L, 1, &output_type), &error), &error);
    return 0;
}

static int sync_to_disk(lua_State *L)
{
    struct bs_error error;
    bind_check(L, bs_output_sync(bind_handle(L, 1, &output_type), &error), &error);
    return 0;
}

static int start_sync(lua_State *L)
{
    bs_output_start_sync(bind_handle(L, 1, &output_type));
    return 0;
}

static int is_terminal(lua_State *L)
{
    lua_pushboolean(L, bs_output_is_terminal(bind_handle(L, 1, &output_type)));
    return 1;
}

static int is_stream(lua_State *L)
{
    lua_pushboolean(L, bs_output_is_stream(bind_handle(L, 1, &output_type)));
    return 1;
}

static int room(lua_State *L)
{
    uint64_t bytes = bs_output_room(bind_handle(L, 1, &output_type));
    lua_pushnumber(L, bytes == UINT64_MAX ? HUGE_VAL : (double)bytes);
    return 1;
}

static int overwrites(lua_State *L)
{
    static const char *const names[] = {[BS_OVERWRITE_FILE] = "file", [BS_OVERWRITE_OLD] = "old"};
    const struct bs_output *output = bind_handle(L, 1, &output_type);
    lua_pushstring(L, names[bs_output_overwrites(output, bind_string(L, 2))]);
    return 1;
}

static int shares_stdout(lua_State *L)
{
    lua_pushboolean(L, bs_output_shares_stdout(bind_handle(L, 1, &output_type)));
    return 1;
}

static void free_output(void *output)
{
    bs_output_free(output);
}

static const luaL_Reg methods[] = {
    {"write", write_bytes},
    {"publish", publish},
    {"sync", sync_to_disk},
    {"start_sync", start_sync},
    {"is_terminal", is_terminal},
    {"overwrites", overwrites},
    {"shares_stdout", shares_stdout},
    {"is_stream", is_stream},
    {"room", room},
    {0},
};
static const struct bind_type output_type = {"bpfscript.system.output", free_output, methods};

BIND_MODULE(output)
{
    static const luaL_Reg functions[] = {{"open", open_path}, {"adopt", adopt}, {0}};
    return bind_functions(L, functions);
}
