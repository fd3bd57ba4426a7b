#include "bind/support/event_attr.h"

#include <errno.h>
#include <stdlib.h>

enum {
    MAX_PRECISE = 3
};

static uint64_t config_field(lua_State *L, int index, const char *key)
{
    const char *text = bind_string_field(L, index, key);
    if (!text)
        return 0;
    char *end;
    errno = 0;
    uint64_t value = strtoull(text, &end, 16);
    if (errno || end == text || *end)
        luaL_error(L, "%s must be a hexadecimal string of up to 64 bits", key);
    return value;
}

const char *bind_event(lua_State *L, int index, struct perf_event_attr *attr)
{
    *attr = (struct perf_event_attr){
        .size = sizeof(*attr),
        .type = bind_integer_field(L, index, "type", 0, UINT32_MAX),
        .config = config_field(L, index, "config"),
        .config1 = config_field(L, index, "config1"),
        .config2 = config_field(L, index, "config2"),
        .exclude_user = bind_boolean_field(L, index, "exclude_user"),
        .exclude_kernel = bind_boolean_field(L, index, "exclude_kernel"),
        .exclude_hv = bind_boolean_field(L, index, "exclude_hv"),
        .exclude_idle = bind_boolean_field(L, index, "exclude_idle"),
        .exclude_host = bind_boolean_field(L, index, "exclude_host"),
        .exclude_guest = bind_boolean_field(L, index, "exclude_guest"),
        .pinned = bind_boolean_field(L, index, "pinned"),
        .exclusive = bind_boolean_field(L, index, "exclusive"),
        .precise_ip = bind_integer_field(L, index, "precise_ip", 0, MAX_PRECISE),
    };
    const char *name = bind_string_field(L, index, "name");
    if (!name || !bind_string_field(L, index, "config"))
        luaL_error(L, "expected an event that the kernel counts");
    return name;
}
