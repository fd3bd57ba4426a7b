/*
 * The `pairs` and `next` that the library's Lua source uses.
 *
 * On x86-64, LuaJIT from late 2021 to April 2022 can compile those into code that cuts a pointer to 32 bits
 * and crashes (LuaJIT issue 829). Debian 12 has such a build. There the library gets C functions in their
 * place, which the compiler leaves alone.
 */
#ifndef BIND_TRAVERSAL_H
#define BIND_TRAVERSAL_H

#include <lua.h>

/* Pushes `pairs`, then `next`. */
void bind_push_traversal(lua_State *L);

#endif
