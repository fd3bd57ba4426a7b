/*
 * Moves the samples of profile/model.lua between Lua and sample tables. All indexes are absolute. `cache` is
 * a table that serves one sample table in one direction, so that each frame is converted once. On the way to
 * Lua it may be 0, for a new copy of a frame; otherwise equal frames are one table.
 */
#ifndef BIND_SAMPLES_H
#define BIND_SAMPLES_H

#include "bind/support/bind.h"
#include "core/profile/sample_table.h"

/* samples_to_lua.c */
void bind_push_table_frame(lua_State *L, const struct bs_sample_table *table, uint32_t id, int cache);
void bind_push_table_sample(lua_State *L, const struct bs_sample_table *table,
                            const struct bs_table_sample *sample, int cache);
/* Is the same table each time, also through a view, so nothing may change it. */
void bind_push_shared_sample(lua_State *L, const struct bs_sample_table *table,
                             const struct bs_table_sample *sample, int cache);
void bind_push_table_wait(lua_State *L, const struct bs_sample_table *table, const struct bs_table_wait *wait,
                          int cache);

/* samples_from_lua.c. These intern what the value refers to, and raise if a field has the wrong type. */
uint32_t bind_intern_frame(lua_State *L, int index, struct bs_sample_table *table);
struct bs_table_sample bind_intern_sample(lua_State *L, int index, struct bs_sample_table *table, int cache);
struct bs_table_wait bind_intern_wait(lua_State *L, int index, struct bs_sample_table *table, int cache);

#endif
