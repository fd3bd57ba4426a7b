/* A function's signature as a Lua table, which lua/types/probed_file.d.lua describes. */
#ifndef BIND_SIGNATURES_H
#define BIND_SIGNATURES_H

#include "bind/support/bind.h"
#include "core/symbols/signature.h"

void bind_push_signature(lua_State *L, const struct bs_signature *signature);

#endif
