/*
 * What every binding uses. host/bind/lua_NAME.c defines bind_open_NAME, which Lua reaches as the private
 * module "bpfscript.core.NAME" and which lua/types/NAME.d.lua describes.
 *
 * A Lua error skips C clean-up, and any push can raise one. So whatever a binding acquires belongs to a
 * handle or a scratch block that was made first.
 */
#ifndef BIND_H
#define BIND_H

#include <lauxlib.h>
#include <lua.h>
#include <stdbool.h>
#include <stdint.h>

#include "core/base/error.h"

/* The largest integer that a Lua number holds exactly. */
#define BIND_MAX_INTEGER ((int64_t)1 << 53)

#define BIND_MODULE(name)                                                                                    \
    int bind_open_##name(lua_State *L);                                                                      \
    int bind_open_##name(lua_State *L)

/* Pushes a table of the functions; returns 1. */
int bind_functions(lua_State *L, const luaL_Reg *functions);

/* The one place where the core's errors become Lua's. */
void bind_push_error(lua_State *L, const struct bs_error *error);
_Noreturn void bind_raise(lua_State *L, const struct bs_error *error);

/* Raises if a core function's result is negative. */
void bind_check(lua_State *L, int result, const struct bs_error *error);

/* Readers raise on a wrong type, a fraction, NaN, a value out of range, and a string with a NUL in it. */
int64_t bind_integer(lua_State *L, int index, int64_t minimum, int64_t maximum);
double bind_number(lua_State *L, int index);
const char *bind_string(lua_State *L, int index);

/* The length of the list at `index`, which may be no more than `maximum`. */
size_t bind_length(lua_State *L, int index, size_t maximum);

/* Fields of the table at `index`, without metamethods. One that is absent is 0, false or NULL. */
int64_t bind_integer_field(lua_State *L, int index, const char *key, int64_t minimum, int64_t maximum);
bool bind_boolean_field(lua_State *L, int index, const char *key);
const char *bind_string_field(lua_State *L, int index, const char *key); /* lives as long as the table */

/* Setters for the table on top of the stack. A NULL string sets nothing. */
void bind_set_number(lua_State *L, const char *key, double value);
void bind_set_boolean(lua_State *L, const char *key, bool value);
void bind_set_string(lua_State *L, const char *key, const char *value);
void bind_set_address(lua_State *L, const char *key, uint64_t address); /* as a hexadecimal string */

/* Pops a value and appends it to the list below it. */
void bind_append(lua_State *L);

void bind_push_ids(lua_State *L, const uint32_t *ids, size_t count);

/* Pushes zeroed memory that the collector frees. */
void *bind_scratch(lua_State *L, size_t count, size_t size);

/* A kind of handle. Each has `close`, which may repeat, and is closed when collected. */
struct bind_type {
    const char *name;
    void (*release)(void *resource);
    const luaL_Reg *methods; /* may be NULL */
};

/* Pushes an empty handle, and gives the place in which to store its resource. */
void **bind_new_handle(lua_State *L, const struct bind_type *type);

/* Pushes a handle that owns a zeroed block of `size` bytes, which the type's `release` must free. */
void *bind_new_block(lua_State *L, const struct bind_type *type, size_t size);

/* The resource of the handle at `index`; raises if that is of another type, or closed. */
void *bind_handle(lua_State *L, int index, const struct bind_type *type);

/* Releases the resource now rather than at the next collection. */
void bind_close(lua_State *L, int index, const struct bind_type *type);

#endif
