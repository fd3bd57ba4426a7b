/* The core.Input of lua_input.c, for the bindings that read from one. */
#ifndef BIND_INPUTS_H
#define BIND_INPUTS_H

#include "bind/support/bind.h"
#include "core/formats/input.h"

struct bs_input *bind_input(lua_State *L, int index);

#endif
