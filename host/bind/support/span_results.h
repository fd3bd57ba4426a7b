/* Gives Lua the spans of a recording's result. */
#ifndef BIND_SPAN_RESULTS_H
#define BIND_SPAN_RESULTS_H

#include "bind/support/bind.h"
#include "core/recorder/recording_result.h"

/* Sets the field `spans` of the table on top to a core.RecordedSpans. */
void bind_set_spans(lua_State *L, const struct bs_recording_result *result);

#endif
