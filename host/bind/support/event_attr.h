/* Makes a perf_event_attr from a Lua table. */
#ifndef BIND_EVENT_ATTR_H
#define BIND_EVENT_ATTR_H

#include "bind/support/bind.h"
#include "core/perf/event.h"

/*
 * Fills `attr` from the bs.Event at `index`: its size, type, configs and modifier bits, and zero elsewhere.
 * Returns the event's name, which lives as long as the table.
 */
const char *bind_event(lua_State *L, int index, struct perf_event_attr *attr);

#endif
