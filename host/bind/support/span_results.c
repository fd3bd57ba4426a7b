#include "bind/support/span_results.h"

#include <string.h>

#include "core/recorder/spans/span_rows.h"

static void push_span(lua_State *L, const struct bs_kept_span *span)
{
    lua_createtable(L, 0, 8);
    bind_set_number(L, "span", span->number);
    bind_set_number(L, "pid", span->pid);
    bind_set_number(L, "tid", span->tid);
    bind_set_number(L, "began", (double)span->began);
    bind_set_number(L, "own", (double)span->own);
    lua_pushlstring(L, span->comm, strnlen(span->comm, sizeof(span->comm)));
    lua_setfield(L, -2, "comm");
    if (span->label) {
        lua_pushlstring(L, span->label, span->label_bytes);
        lua_setfield(L, -2, "label");
    }
    lua_createtable(L, SPAN_PARTS, 0);
    for (size_t part = 0; part < SPAN_PARTS; part++) {
        lua_pushnumber(L, (double)span->parts[part]);
        bind_append(L);
    }
    lua_setfield(L, -2, "parts");
}

static void set_buckets(lua_State *L, const uint64_t *buckets)
{
    lua_newtable(L);
    for (int i = 0; i < PROBE_BUCKETS; i++) {
        if (!buckets[i])
            continue;
        lua_pushnumber(L, (double)buckets[i]);
        lua_rawseti(L, -2, i);
    }
    lua_setfield(L, -2, "buckets");
}

void bind_set_spans(lua_State *L, const struct bs_recording_result *result)
{
    const uint64_t *counts = result->counts;
    lua_newtable(L);
    bind_set_number(L, "slow", (double)counts[BS_COUNT_SLOW_SPANS]);
    bind_set_number(L, "nested", (double)counts[BS_COUNT_NESTED_SPANS]);
    bind_set_number(L, "unfinished", (double)counts[BS_COUNT_UNFINISHED_SPANS]);
    bind_set_number(L, "moved", (double)counts[BS_COUNT_MOVED_SPANS]);
    bind_set_number(L, "unkept", (double)counts[BS_COUNT_UNKEPT_SPANS]);
    bind_set_number(L, "unsent", (double)counts[BS_COUNT_UNSENT_SPANS]);
    bind_set_number(L, "stacks", (double)counts[BS_COUNT_SPAN_STACKS]);
    bind_set_number(L, "typical", BS_TYPICAL_SPANS);
    bind_set_number(L, "all_time", BS_ALL_TIME);
    bind_set_number(L, "stuck", BS_STUCK_SPANS);
    set_buckets(L, &counts[BS_COUNT_SPAN_BUCKETS]);
    lua_newtable(L);
    for (size_t i = 0; i < result->spans.list.count; i++) {
        push_span(L, &result->spans.list.items[i]);
        bind_append(L);
    }
    lua_setfield(L, -2, "kept");
    lua_setfield(L, -2, "spans");
}
