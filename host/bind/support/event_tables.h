/* The handle of a table of perf events, which both kinds of probes give out. */
#ifndef BIND_EVENT_TABLES_H
#define BIND_EVENT_TABLES_H

#include "bind/support/bind.h"

/* Pushes a core.EventTable; returns 1. */
int bind_push_event_table(lua_State *L, int map, uint32_t cpu_count);

#endif
