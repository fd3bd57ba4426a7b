/* Bytes that the core allocates, on their way to a Lua string. */
#ifndef BIND_BYTES_H
#define BIND_BYTES_H

#include "bind/support/bind.h"
#include "core/system/files.h"

/* Pushes a handle that owns an empty array. */
bs_bytes *bind_new_bytes(lua_State *L);

void bind_close_bytes(lua_State *L, int index);

/* Frees the array on top of the stack. Returns it as a string, or nil and the error if `result` is negative.
 */
int bind_return_bytes(lua_State *L, int result, const struct bs_error *error);

/* Returns the NUL-terminated strings in the bytes on top of the stack as a list, and closes the bytes. */
int bind_return_strings(lua_State *L, const bs_bytes *strings);

#endif
