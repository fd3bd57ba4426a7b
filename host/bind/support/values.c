/* Checks arguments from Lua, and pushes values and errors; bind.h declares them. */
#include "bind/support/bind.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

static const char *const kind_names[] = {
    [BS_PERMISSION] = "permission",
    [BS_UNSUPPORTED] = "unsupported",
    [BS_NOT_FOUND] = "not_found",
    [BS_AMBIGUOUS] = "ambiguous",
    [BS_LIMIT] = "limit",
    [BS_BAD_DATA] = "bad_data",
    [BS_INTERRUPTED] = "interrupted",
    [BS_SYSTEM] = "system",
};

int bind_functions(lua_State *L, const luaL_Reg *functions)
{
    lua_newtable(L);
    luaL_setfuncs(L, functions, 0);
    return 1;
}

void bind_push_error(lua_State *L, const struct bs_error *error)
{
    lua_newtable(L);
    bind_set_string(L, "kind", kind_names[error->kind]);
    bind_set_string(L, "message", error->message);
    bind_set_string(L, "hint", error->hint);
    bind_set_string(L, "detail", error->detail[0] ? error->detail : NULL);
    if (error->code)
        bind_set_number(L, "errno", error->code);
    /* The metatable is empty here; bpfscript.util.errors fills it. */
    luaL_newmetatable(L, "bpfscript.error");
    lua_setmetatable(L, -2);
}

void bind_raise(lua_State *L, const struct bs_error *error)
{
    bind_push_error(L, error);
    lua_error(L);
    __builtin_unreachable();
}

void bind_check(lua_State *L, int result, const struct bs_error *error)
{
    if (result < 0)
        bind_raise(L, error);
}

static int64_t read_integer(lua_State *L, int index, const char *what, int64_t minimum, int64_t maximum)
{
    double value = lua_type(L, index) == LUA_TNUMBER ? lua_tonumber(L, index) : NAN;
    if (!(value >= (double)minimum && value <= (double)maximum && value < 0x1p63 && value == floor(value)))
        luaL_error(L, "%s must be an integer from %f to %f", what, (double)minimum, (double)maximum);
    return (int64_t)value;
}

static const char *read_string(lua_State *L, int index, const char *what)
{
    size_t length = 0;
    const char *text = lua_type(L, index) == LUA_TSTRING ? lua_tolstring(L, index, &length) : NULL;
    if (!text || strlen(text) != length)
        luaL_error(L, "%s must be a string without a NUL in it", what);
    return text;
}

int64_t bind_integer(lua_State *L, int index, int64_t minimum, int64_t maximum)
{
    return read_integer(L, index, "the value", minimum, maximum);
}

double bind_number(lua_State *L, int index)
{
    luaL_checktype(L, index, LUA_TNUMBER);
    double value = lua_tonumber(L, index);
    luaL_argcheck(L, !isnan(value), index, "not a number");
    return value;
}

const char *bind_string(lua_State *L, int index)
{
    return read_string(L, index, "the value");
}

size_t bind_length(lua_State *L, int index, size_t maximum)
{
    luaL_checktype(L, index, LUA_TTABLE);
    size_t length = lua_objlen(L, index);
    if (length > maximum)
        luaL_error(L, "a list of %f is longer than the limit of %f", (double)length, (double)maximum);
    return length;
}

/* Returns whether the field is there. */
static bool push_field(lua_State *L, int index, const char *key)
{
    luaL_checktype(L, index, LUA_TTABLE);
    lua_pushstring(L, key);
    lua_rawget(L, index < 0 ? index - 1 : index);
    return !lua_isnil(L, -1);
}

int64_t bind_integer_field(lua_State *L, int index, const char *key, int64_t minimum, int64_t maximum)
{
    int64_t value = push_field(L, index, key) ? read_integer(L, -1, key, minimum, maximum) : 0;
    lua_pop(L, 1);
    return value;
}

bool bind_boolean_field(lua_State *L, int index, const char *key)
{
    bool value = push_field(L, index, key) && lua_toboolean(L, -1);
    lua_pop(L, 1);
    return value;
}

const char *bind_string_field(lua_State *L, int index, const char *key)
{
    const char *value = push_field(L, index, key) ? read_string(L, -1, key) : NULL;
    lua_pop(L, 1);
    return value;
}

void bind_set_number(lua_State *L, const char *key, double value)
{
    lua_pushnumber(L, value);
    lua_setfield(L, -2, key);
}

void bind_set_boolean(lua_State *L, const char *key, bool value)
{
    lua_pushboolean(L, value);
    lua_setfield(L, -2, key);
}

void bind_set_string(lua_State *L, const char *key, const char *value)
{
    lua_pushstring(L, value);
    lua_setfield(L, -2, key);
}

void bind_set_address(lua_State *L, const char *key, uint64_t address)
{
    char text[sizeof("0x") + 16];
    snprintf(text, sizeof(text), "0x%" PRIx64, address);
    bind_set_string(L, key, text);
}

void bind_append(lua_State *L)
{
    lua_rawseti(L, -2, (int)lua_objlen(L, -2) + 1);
}

void bind_push_ids(lua_State *L, const uint32_t *ids, size_t count)
{
    lua_createtable(L, (int)count, 0);
    for (size_t i = 0; i < count; i++) {
        lua_pushnumber(L, ids[i]);
        lua_rawseti(L, -2, (int)i + 1);
    }
}

void *bind_scratch(lua_State *L, size_t count, size_t size)
{
    size_t total;
    if (__builtin_mul_overflow(count, size, &total))
        luaL_error(L, "not enough memory");
    return memset(lua_newuserdata(L, total), 0, total);
}
