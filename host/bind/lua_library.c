/* Gives Lua the embedded files and libbpf's log. */
#include <string.h>

#include "bind/support/bind.h"
#include "bind/support/embedded.h"
#include "core/system/libbpf_log.h"

static int embedded_file(lua_State *L)
{
    const char *name = bind_string(L, 1);
    for (const struct bind_embedded_file *file = bind_embedded_files; file->name; file++) {
        if (strcmp(file->name, name) == 0) {
            lua_pushlstring(L, file->start, file->end - file->start);
            return 1;
        }
    }
    return 0;
}

static int embedded_names(lua_State *L)
{
    lua_newtable(L);
    for (const struct bind_embedded_file *file = bind_embedded_files; file->name; file++) {
        lua_pushstring(L, file->name);
        bind_append(L);
    }
    return 1;
}

static int take_libbpf_log(lua_State *L)
{
    char text[4096];
    bs_libbpf_log_take(text, sizeof(text));
    lua_pushstring(L, text);
    return 1;
}

BIND_MODULE(library)
{
    static const luaL_Reg functions[] = {
        {"embedded_file", embedded_file},
        {"embedded_names", embedded_names},
        {"take_libbpf_log", take_libbpf_log},
        {0},
    };
    bind_functions(L, functions);
    bind_set_string(L, "version", BPFSCRIPT_VERSION);
    luaL_newmetatable(L, "bpfscript.error");
    lua_setfield(L, -2, "error_metatable");
    return 1;
}
