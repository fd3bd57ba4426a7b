/* Lets Lua read files, folders and links. */
#include <limits.h>

#include "bind/support/bind.h"
#include "bind/support/bytes.h"

/*
 * Files come and go under /proc and /sys, so these return their error for the caller to judge. A shortage
 * says nothing about the file, and is raised, or a thread that cannot be read would pass for one that ended.
 */
static int return_error(lua_State *L, const struct bs_error *error)
{
    if (bs_is_shortage(error->code))
        bind_raise(L, error);
    lua_pushnil(L);
    bind_push_error(L, error);
    return 2;
}

static int read_file(lua_State *L)
{
    const char *path = bind_string(L, 1);
    size_t limit = bind_integer(L, 2, 0, INT_MAX);
    struct bs_error error;
    bs_bytes *bytes = bind_new_bytes(L);
    if (bs_file_read(path, limit, bytes, &error) == 0)
        return bind_return_bytes(L, 0, &error);
    bind_close_bytes(L, -1);
    return return_error(L, &error);
}

static int list_folder(lua_State *L)
{
    const char *path = bind_string(L, 1);
    struct bs_error error;
    bs_bytes *names = bind_new_bytes(L);
    if (bs_file_list_folder(path, names, &error) < 0)
        return return_error(L, &error);
    return bind_return_strings(L, names);
}

static int file_status(lua_State *L)
{
    struct bs_error error;
    struct stat status;
    if (bs_file_status(bind_string(L, 1), &status, &error) < 0)
        return return_error(L, &error);
    lua_newtable(L);
    bind_set_string(L, "type",
                    S_ISREG(status.st_mode)   ? "file"
                    : S_ISDIR(status.st_mode) ? "folder"
                                              : "other");
    bind_set_number(L, "size", (double)status.st_size);
    bind_set_number(L, "device", (double)status.st_dev);
    bind_set_number(L, "inode", (double)status.st_ino);
    bind_set_number(L, "owner", status.st_uid);
    return 1;
}

static int read_link(lua_State *L)
{
    struct bs_error error;
    char target[PATH_MAX];
    if (bs_file_read_link(bind_string(L, 1), target, sizeof(target), &error) < 0)
        return return_error(L, &error);
    lua_pushstring(L, target);
    return 1;
}

BIND_MODULE(files)
{
    static const luaL_Reg functions[] = {
        {"read", read_file}, {"list", list_folder}, {"status", file_status}, {"read_link", read_link}, {0},
    };
    return bind_functions(L, functions);
}
