/* A Lua handle that owns a file descriptor. */
#ifndef BIND_DESCRIPTOR_H
#define BIND_DESCRIPTOR_H

#include "bind/support/bind.h"

/* Pushes a handle that closes a descriptor, and gives the place in which to store that. */
int *bind_new_descriptor(lua_State *L);

#endif
