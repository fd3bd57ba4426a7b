/* Gives Lua the width of text on a terminal, and glob matching. */
#include <fnmatch.h>
#include <unistr.h>
#include <uniwidth.h>

#include "bind/support/bind.h"

static int to_utf8(lua_State *L)
{
    size_t left;
    const uint8_t *bytes = (const uint8_t *)luaL_checklstring(L, 1, &left);
    if (!u8_check(bytes, left)) {
        lua_settop(L, 1);
        return 1;
    }
    luaL_Buffer text;
    luaL_buffinit(L, &text);
    while (left > 0) {
        ucs4_t character;
        uint8_t encoded[6];
        int used = u8_mbtouc(&character, bytes, left);
        luaL_addlstring(&text, (const char *)encoded, u8_uctomb(encoded, character, sizeof(encoded)));
        bytes += used;
        left -= used;
    }
    luaL_pushresult(&text);
    return 1;
}

static int width(lua_State *L)
{
    size_t length;
    const uint8_t *text = (const uint8_t *)luaL_checklstring(L, 1, &length);
    lua_pushinteger(L, u8_width(text, length, "UTF-8"));
    return 1;
}

static int matches_glob(lua_State *L)
{
    lua_pushboolean(L, fnmatch(bind_string(L, 2), bind_string(L, 1), 0) == 0);
    return 1;
}

BIND_MODULE(text)
{
    static const luaL_Reg functions[] = {
        {"to_utf8", to_utf8}, {"width", width}, {"matches_glob", matches_glob}, {0}};
    return bind_functions(L, functions);
}
