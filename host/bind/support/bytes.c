#include "bind/support/bytes.h"

#include <stdlib.h>
#include <string.h>

static void free_bytes(void *resource)
{
    bs_bytes *bytes = resource;
    free(bytes->items);
    free(bytes);
}

static const struct bind_type bytes_type = {"bpfscript.bytes", free_bytes, NULL};

bs_bytes *bind_new_bytes(lua_State *L)
{
    return bind_new_block(L, &bytes_type, sizeof(bs_bytes));
}

void bind_close_bytes(lua_State *L, int index)
{
    bind_close(L, index, &bytes_type);
}

int bind_return_bytes(lua_State *L, int result, const struct bs_error *error)
{
    if (result < 0) {
        bind_close_bytes(L, -1);
        lua_pushnil(L);
        bind_push_error(L, error);
        return 2;
    }
    const bs_bytes *bytes = bind_handle(L, -1, &bytes_type);
    lua_pushlstring(L, bytes->items, bytes->count);
    bind_close_bytes(L, -2);
    return 1;
}

int bind_return_strings(lua_State *L, const bs_bytes *strings)
{
    lua_newtable(L);
    for (size_t offset = 0; offset < strings->count; offset += strlen(strings->items + offset) + 1) {
        lua_pushstring(L, strings->items + offset);
        bind_append(L);
    }
    bind_close_bytes(L, -2);
    return 1;
}
