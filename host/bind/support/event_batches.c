#include "bind/support/event_batches.h"

/* The caller's two lists are filled again for each batch, which spares the garbage collector. */
int bind_push_event_batch(lua_State *L, const struct bs_event_batch *batch)
{
    for (size_t i = 0; i < batch->records.count; i++) {
        lua_pushnumber(L, (double)batch->records.items[i].offset);
        lua_rawseti(L, 2, (int)i + 1);
        lua_pushnumber(L, (double)batch->records.items[i].size);
        lua_rawseti(L, 3, (int)i + 1);
    }
    lua_pushnumber(L, (double)batch->records.count);
    lua_pushlstring(L, batch->bytes ? batch->bytes : "", batch->size);
    return 2;
}
