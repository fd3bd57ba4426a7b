/* Hands a batch of records to Lua, for the `read` of a core.EventBuffer. */
#ifndef BIND_EVENT_BATCHES_H
#define BIND_EVENT_BATCHES_H

#include "bind/support/bind.h"
#include "core/bpf/event_buffer.h"

/* Fills the tables at 2 and 3 with the offsets and sizes, and pushes the count and the bytes. Returns 2. */
int bind_push_event_batch(lua_State *L, const struct bs_event_batch *batch);

#endif
