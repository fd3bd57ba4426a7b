/* Gives Lua gzip compression. */
#include "core/formats/gzip.h"

#include <limits.h>

#include "bind/support/bind.h"
#include "bind/support/bytes.h"

static const char *check_input(lua_State *L, size_t *size)
{
    const char *input = luaL_checklstring(L, 1, size);
    luaL_argcheck(L, *size <= INT_MAX, 1, "too long");
    return input;
}

static int pack(lua_State *L)
{
    size_t size;
    const char *input = check_input(L, &size);
    struct bs_error error;
    bs_bytes *output = bind_new_bytes(L);
    return bind_return_bytes(L, bs_gzip(input, size, output, &error), &error);
}

static int unpack(lua_State *L)
{
    size_t size;
    const char *input = check_input(L, &size);
    size_t limit = bind_integer(L, 2, 0, INT_MAX);
    struct bs_error error;
    bs_bytes *output = bind_new_bytes(L);
    return bind_return_bytes(L, bs_gunzip(input, size, limit, output, &error), &error);
}

BIND_MODULE(gzip)
{
    static const luaL_Reg functions[] = {{"pack", pack}, {"unpack", unpack}, {0}};
    return bind_functions(L, functions);
}
