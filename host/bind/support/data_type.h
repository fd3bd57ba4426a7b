/* Gives Lua the description of a BTF type, which lua/types/object.d.lua calls core.DataType. */
#ifndef BIND_DATA_TYPE_H
#define BIND_DATA_TYPE_H

#include "bind/support/bind.h"
#include "core/bpf/btf_types.h"

void bind_push_data_type(lua_State *L, const struct btf *btf, uint32_t id);

#endif
