/* Gives Lua the terminal's size and keyboard. */
#include "bind/support/bind.h"
#include "core/system/terminal.h"

static int present(lua_State *L)
{
    lua_pushboolean(L, bs_terminal_present());
    return 1;
}

static int size(lua_State *L)
{
    int columns, rows;
    bs_terminal_size(&columns, &rows);
    lua_pushinteger(L, columns);
    lua_pushinteger(L, rows);
    return 2;
}

static int known_columns(lua_State *L)
{
    int columns = bs_terminal_columns();
    lua_pushinteger(L, columns);
    return columns > 0;
}

static int read_input(lua_State *L)
{
    struct bs_error error;
    char bytes[4096];
    ssize_t length = bs_terminal_read(bytes, bind_integer(L, 1, 1, sizeof(bytes)), &error);
    bind_check(L, (int)length, &error);
    lua_pushlstring(L, bytes, length);
    return length > 0;
}

static int suspend(lua_State *L)
{
    (void)L;
    bs_terminal_suspend();
    return 0;
}

static void release_keyboard(void *keyboard)
{
    bs_keyboard_release(keyboard);
}

static int take_keyboard(lua_State *L)
{
    static const struct bind_type keyboard_type = {"bpfscript.system.keyboard", release_keyboard, NULL};
    struct bs_error error;
    void **slot = bind_new_handle(L, &keyboard_type);
    *slot = bs_keyboard_take(&error);
    if (!*slot)
        bind_raise(L, &error);
    return 1;
}

BIND_MODULE(terminal)
{
    static const luaL_Reg functions[] = {
        {"present", present},
        {"size", size},
        {"columns", known_columns},
        {"read", read_input},
        {"suspend", suspend},
        {"take_keyboard", take_keyboard},
        {0},
    };
    return bind_functions(L, functions);
}
