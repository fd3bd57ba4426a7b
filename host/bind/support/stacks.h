/* A table of stacks as Lua values. */
#ifndef BIND_STACKS_H
#define BIND_STACKS_H

#include "bind/support/bind.h"
#include "core/recorder/stack_table.h"

/* Pushes a list of bs.Frame, root first. `cache` is the absolute index of a table, through which equal stacks
 * and frames become one value. */
void bind_push_stack(lua_State *L, const struct bs_stack *stack, int cache);

/* Pushes the key as the fields of a bs.Sample; its state is still a number. */
void bind_push_row_key(lua_State *L, const struct bs_row_key *key, int cache);

/* Pushes a list of rows: the sums so far or, for `interval`, those since the last. */
void bind_push_rows(lua_State *L, struct bs_stack_table *table, bool interval);

/* Sets a field of the table on top of the stack to an address, as a hexadecimal string. */
void bind_set_address(lua_State *L, const char *key, uint64_t address);

#endif
