/* Hands sample tables to Lua. lua_sample_table.c gives them their methods. */
#ifndef BIND_SAMPLE_TABLES_H
#define BIND_SAMPLE_TABLES_H

#include "bind/support/bind.h"
#include "core/profile/sample_table.h"

/* Pushes a core.SampleTable, which becomes one more user of `table`. */
void bind_push_sample_table(lua_State *L, struct bs_sample_table *table);

/* Pushes an empty core.SampleTable. Store a table in its place, and then call bind_table_made. */
struct bs_sample_table **bind_new_sample_table(lua_State *L);

/* Raises if the table is NULL. Returns 1. */
int bind_table_made(lua_State *L, const struct bs_sample_table *table, const struct bs_error *error);

struct bs_sample_table *bind_sample_table(lua_State *L, int index);

/* Raises unless samples may be added to it. */
struct bs_sample_table *bind_unfinished_table(lua_State *L, int index);

/* Raises unless the value at `index` is the id of an item of that part. */
uint32_t bind_table_id(lua_State *L, int index, const struct bs_sample_table *table, enum bs_table_part part);

/* Pushes and returns an array that says, for each id of that part, whether the list at `index` has it. */
const bool *bind_table_ids(lua_State *L, int index, const struct bs_sample_table *table,
                           enum bs_table_part part);

/* The collector sees only the few bytes of a handle. This makes it work as if it had allocated so many more.
 */
void bind_count_memory(lua_State *L, size_t bytes);

#endif
