#include "bind/support/log_slices.h"

#include <stdlib.h>
#include <string.h>

#include "bind/support/sample_tables.h"

static const struct bind_type slice_type;

static int read_slice(lua_State *L)
{
    /* Allocating the string can run a finalizer, which could close the handle. */
    const struct bs_log_slice *slice = bind_handle(L, 1, &slice_type);
    size_t size = slice->bytes.end - slice->bytes.at;
    char *copy = bind_scratch(L, size, 1);
    slice = bind_handle(L, 1, &slice_type);
    memcpy(copy, slice->bytes.at, size);
    bs_log_slice_page_out(slice);
    lua_pushlstring(L, copy, size);
    return 1;
}

static void release_slice(void *slice)
{
    bs_log_slice_release(slice);
    free(slice);
}

static const luaL_Reg methods[] = {{"read", read_slice}, {0}};
static const struct bind_type slice_type = {"bpfscript.log_slice", release_slice, methods};

void bind_set_timeline(lua_State *L, struct bs_recording_result *result)
{
    if (!result->timeline_until)
        return;
    lua_newtable(L);
    bind_set_number(L, "from", (double)result->timeline_from);
    bind_set_number(L, "to", (double)result->timeline_until);
    bind_set_number(L, "dropped", (double)result->timeline.dropped);
    bind_set_string(L, "obstacle", result->timeline_obstacle.message);
    for (size_t i = 0; i < result->timeline.slices.count; i++) {
        struct bs_log_slice *slice = &result->timeline.slices.items[i];
        size_t size = slice->bytes.end - slice->bytes.at;
        lua_newtable(L);
        bind_set_number(L, "size", (double)size);
        *(struct bs_log_slice *)bind_new_block(L, &slice_type, sizeof(*slice)) = *slice;
        *slice = (struct bs_log_slice){0};
        lua_setfield(L, -2, "slice");
        bind_append(L);
        bind_count_memory(L, size);
    }
    lua_setfield(L, -2, "timeline");
}
