/* Gives Lua the vendors' event names, the bit fields of PMUs, and a private tracefs. */
#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "bind/support/descriptor.h"
#include "core/perf/tracefs.h"
#include "core/perf/vendor_events.h"

enum {
    CONFIG_BITS = 64
};

static void push_config(lua_State *L, uint64_t config)
{
    char text[sizeof("0x") + CONFIG_BITS / 4];
    snprintf(text, sizeof(text), "0x%" PRIx64, config);
    lua_pushstring(L, text);
}

static bool read_config(const char *text, uint64_t *value)
{
    char *end;
    errno = 0;
    *value = strtoull(text, &end, text[0] == '0' && tolower(text[1]) == 'x' ? 16 : 10);
    return isdigit(text[0]) && !errno && !*end;
}

static int place_bits(lua_State *L)
{
    uint64_t config, value;
    size_t count = bind_length(L, 3, CONFIG_BITS);
    if (!read_config(bind_string(L, 1), &config) || !read_config(bind_string(L, 2), &value))
        return 0;
    for (size_t i = 0; i < count; i++, value >>= 1) {
        lua_rawgeti(L, 3, (int)i + 1);
        int64_t bit = bind_integer(L, -1, 0, CONFIG_BITS - 1);
        config = (config & ~(UINT64_C(1) << bit)) | (value & 1) << bit;
        lua_pop(L, 1);
    }
    push_config(L, config);
    return value == 0;
}

static int vendor_encode(lua_State *L)
{
    struct bs_error error;
    struct bs_vendor_event event;
    bind_check(L, bs_vendor_events_encode(bind_string(L, 1), &event, &error), &error);
    lua_newtable(L);
    bind_set_number(L, "type", event.type);
    push_config(L, event.config);
    lua_setfield(L, -2, "config");
    push_config(L, event.config1);
    lua_setfield(L, -2, "config1");
    push_config(L, event.config2);
    lua_setfield(L, -2, "config2");
    return 1;
}

static void free_lines(void *lines)
{
    free(((bs_bytes *)lines)->items);
    free(lines);
}

static int vendor_names(lua_State *L)
{
    static const struct bind_type lines_type = {"bpfscript.vendor_names", free_lines, NULL};
    struct bs_error error;
    bs_bytes *lines = bind_new_block(L, &lines_type, sizeof(*lines));
    bind_check(L, bs_vendor_events_names(lines, &error), &error);
    lua_pushlstring(L, lines->items, lines->count);
    return 1;
}

static int open_tracefs(lua_State *L)
{
    struct bs_error error;
    int *fd = bind_new_descriptor(L);
    *fd = bs_tracefs_open(&error);
    bind_check(L, *fd, &error);
    lua_pushinteger(L, *fd);
    return 2;
}

BIND_MODULE(events)
{
    static const luaL_Reg functions[] = {
        {"place_bits", place_bits},
        {"vendor_encode", vendor_encode},
        {"vendor_names", vendor_names},
        {"open_tracefs", open_tracefs},
        {0},
    };
    return bind_functions(L, functions);
}
