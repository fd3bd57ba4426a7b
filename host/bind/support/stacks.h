/* The samples of a table as Lua values. */
#ifndef BIND_STACKS_H
#define BIND_STACKS_H

#include "bind/support/bind.h"
#include "core/profile/sample_table.h"

/* Pushes a list of bs.Sample, in the order of their ids. A state is still its position in model.STATES. */
void bind_push_samples(lua_State *L, const struct bs_sample_table *table);

/* Sets a field of the table on top of the stack to an address, as a hexadecimal string. */
void bind_set_address(lua_State *L, const char *key, uint64_t address);

#endif
