/* Reads what a session on probe points is to do. lua/types/point_probes.d.lua describes the tables. */
#ifndef BIND_POINT_PLANS_H
#define BIND_POINT_PLANS_H

#include "bind/support/bind.h"
#include "core/points/point_links.h"

/* Both results live in values that these push, and in the table at `index`. */
const struct bs_point_plan *bind_point_plan(lua_State *L, int index);
const struct bs_point_place *bind_point_places(lua_State *L, int index, size_t *count);

#endif
