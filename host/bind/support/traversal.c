#include "bind/support/traversal.h"

#include <lauxlib.h>
#include <stdbool.h>
#include <string.h>

static int plain_next(lua_State *L)
{
    luaL_checktype(L, 1, LUA_TTABLE);
    lua_settop(L, 2);
    if (lua_next(L, 1))
        return 2;
    lua_pushnil(L);
    return 1;
}

static int plain_pairs(lua_State *L)
{
    if (!lua_istable(L, 1)) {
        /* It may have `__pairs`. */
        lua_getglobal(L, "pairs");
        lua_insert(L, 1);
        lua_call(L, lua_gettop(L) - 1, 3);
        return 3;
    }
    lua_pushvalue(L, lua_upvalueindex(1));
    lua_pushvalue(L, 1);
    return 2;
}

static bool jit_says(lua_State *L, const char *field, const char *expected)
{
    int top = lua_gettop(L);
    lua_getglobal(L, "jit");
    if (lua_istable(L, -1))
        lua_getfield(L, -1, field);
    bool same = lua_type(L, -1) == LUA_TSTRING && strcmp(lua_tostring(L, -1), expected) == 0;
    lua_settop(L, top);
    return same;
}

void bind_push_traversal(lua_State *L)
{
    /* Every build up to 2023 has this version, whatever its date. */
    if (jit_says(L, "arch", "x64") && jit_says(L, "version", "LuaJIT 2.1.0-beta3")) {
        lua_pushcfunction(L, plain_next);
        lua_pushcclosure(L, plain_pairs, 1);
        lua_getupvalue(L, -1, 1);
    } else {
        lua_getglobal(L, "pairs");
        lua_getglobal(L, "next");
    }
}
