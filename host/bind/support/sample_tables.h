/* Hands sample tables to Lua. lua_sample_table.c gives them their methods. */
#ifndef BIND_SAMPLE_TABLES_H
#define BIND_SAMPLE_TABLES_H

#include "bind/support/bind.h"
#include "core/profile/sample_table.h"

/* Pushes a core.SampleTable, which becomes one more user of `table`. */
void bind_push_sample_table(lua_State *L, struct bs_sample_table *table);

#endif
