/* Gives Lua the parser of INI files. */
#include "core/system/ini.h"

#include <stdlib.h>

#include "bind/support/bind.h"

static void free_settings(void *resource)
{
    free(((bs_bytes *)resource)->items);
    free(resource);
}

static const struct bind_type settings_type = {"bpfscript.settings", free_settings, NULL};

static int parse(lua_State *L)
{
    struct bs_error error;
    const char *text = bind_string(L, 1);
    bs_bytes *settings = bind_new_block(L, &settings_type, sizeof(*settings));
    int bad_line = bs_ini_parse(text, settings, &error);
    bind_check(L, bad_line, &error);
    lua_pushlstring(L, settings->items, settings->count);
    bind_close(L, -2, &settings_type);
    lua_pushinteger(L, bad_line);
    return 2;
}

BIND_MODULE(ini)
{
    static const luaL_Reg functions[] = {{"parse", parse}, {0}};
    return bind_functions(L, functions);
}
