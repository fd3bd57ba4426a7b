/* The Lua handle of a BPF object file, which lua_object.c defines. */
#ifndef BIND_OBJECTS_H
#define BIND_OBJECTS_H

#include "bind/support/bind.h"
#include "core/bpf/object.h"

struct bs_object *bind_object(lua_State *L, int index);

#endif
