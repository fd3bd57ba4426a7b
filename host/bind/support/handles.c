/* Lua handles that own C resources; bind.h declares them. */
#include "bind/support/bind.h"

#include <stdlib.h>

static const struct bind_type *upvalue_type(lua_State *L)
{
    return lua_touserdata(L, lua_upvalueindex(1));
}

static int close_method(lua_State *L)
{
    bind_close(L, 1, upvalue_type(L));
    return 0;
}

static int tostring_method(lua_State *L)
{
    const struct bind_type *type = upvalue_type(L);
    void **slot = luaL_checkudata(L, 1, type->name);
    lua_pushfstring(L, "%s (%s)", type->name, *slot ? "open" : "closed");
    return 1;
}

static void set_typed_method(lua_State *L, const struct bind_type *type, const char *name,
                             lua_CFunction method)
{
    lua_pushlightuserdata(L, (void *)type);
    lua_pushcclosure(L, method, 1);
    lua_setfield(L, -2, name);
}

static void push_metatable(lua_State *L, const struct bind_type *type)
{
    if (!luaL_newmetatable(L, type->name))
        return;
    set_typed_method(L, type, "__gc", close_method);
    set_typed_method(L, type, "__tostring", tostring_method);
    bind_set_string(L, "__metatable", type->name);

    lua_newtable(L);
    if (type->methods)
        luaL_setfuncs(L, type->methods, 0);
    set_typed_method(L, type, "close", close_method);
    lua_setfield(L, -2, "__index");
}

void **bind_new_handle(lua_State *L, const struct bind_type *type)
{
    void **slot = bind_scratch(L, 1, sizeof(*slot));
    push_metatable(L, type);
    lua_setmetatable(L, -2);
    return slot;
}

void *bind_new_block(lua_State *L, const struct bind_type *type, size_t size)
{
    void **slot = bind_new_handle(L, type);
    *slot = calloc(1, size);
    if (!*slot) {
        struct bs_error error;
        bs_fail_memory(&error);
        bind_raise(L, &error);
    }
    return *slot;
}

void *bind_handle(lua_State *L, int index, const struct bind_type *type)
{
    void **slot = luaL_checkudata(L, index, type->name);
    if (!*slot)
        luaL_error(L, "this %s is closed", type->name);
    return *slot;
}

void bind_close(lua_State *L, int index, const struct bind_type *type)
{
    void **slot = luaL_checkudata(L, index, type->name);
    void *resource = *slot;
    *slot = NULL;
    if (resource)
        type->release(resource);
}
