/* Hands Lua the timeline in a recorder's result, without copying its bytes. */
#ifndef BIND_LOG_SLICES_H
#define BIND_LOG_SLICES_H

#include "bind/support/bind.h"
#include "core/recorder/recording_result.h"

/* Sets the field `timeline` of the table on top of the stack, if there is one. It takes the slices. */
void bind_set_timeline(lua_State *L, struct bs_recording_result *result);

#endif
