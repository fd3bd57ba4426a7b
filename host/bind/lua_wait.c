/* Gives Lua clocks, its pid, poll(2) and a descriptor for event loops. */
#include <limits.h>

#include "bind/support/bind.h"
#include "core/system/process.h"
#include "core/system/wait.h"

enum {
    MAX_DESCRIPTORS = 1 << 20
};

static const struct bind_type notifier_type;

static int now(lua_State *L)
{
    lua_pushnumber(L, bs_clock_seconds(CLOCK_MONOTONIC));
    return 1;
}

static int wall_clock(lua_State *L)
{
    lua_pushnumber(L, bs_clock_seconds(CLOCK_REALTIME));
    return 1;
}

static int own_pid(lua_State *L)
{
    lua_pushinteger(L, bs_own_pid());
    return 1;
}

static struct pollfd *read_descriptors(lua_State *L, int index, size_t *count)
{
    *count = bind_length(L, index, MAX_DESCRIPTORS);
    struct pollfd *descriptors = bind_scratch(L, *count, sizeof(*descriptors));
    for (size_t i = 0; i < *count; i++) {
        lua_rawgeti(L, index, (int)i + 1);
        descriptors[i] = (struct pollfd){.fd = (int)bind_integer(L, -1, 0, INT_MAX), .events = POLLIN};
        lua_pop(L, 1);
    }
    return descriptors;
}

static int poll_descriptors(lua_State *L)
{
    struct bs_error error;
    size_t count;
    double seconds = bind_number(L, 2);
    struct pollfd *descriptors = read_descriptors(L, 1, &count);
    bind_check(L, bs_wait(descriptors, count, seconds, &error), &error);

    lua_newtable(L);
    for (size_t i = 0; i < count; i++) {
        if (descriptors[i].revents) {
            lua_pushboolean(L, true);
            lua_rawseti(L, -2, descriptors[i].fd);
        }
    }
    return 1;
}

static int open_notifier(lua_State *L)
{
    struct bs_error error;
    void **slot = bind_new_handle(L, &notifier_type);
    *slot = bs_notifier_open(&error);
    if (!*slot)
        bind_raise(L, &error);
    return 1;
}

static int notifier_fd(lua_State *L)
{
    lua_pushinteger(L, bs_notifier_fd(bind_handle(L, 1, &notifier_type)));
    return 1;
}

static int notifier_watch(lua_State *L)
{
    struct bs_error error;
    size_t count;
    double seconds = bind_number(L, 3);
    const struct pollfd *descriptors = read_descriptors(L, 2, &count);
    struct bs_notifier *notifier = bind_handle(L, 1, &notifier_type);
    bind_check(L, bs_notifier_watch(notifier, descriptors, count, seconds, &error), &error);
    return 0;
}

static void free_notifier(void *notifier)
{
    bs_notifier_free(notifier);
}

static const luaL_Reg methods[] = {{"fd", notifier_fd}, {"watch", notifier_watch}, {0}};
static const struct bind_type notifier_type = {"bpfscript.notifier", free_notifier, methods};

BIND_MODULE(wait)
{
    static const luaL_Reg functions[] = {
        {"now", now},
        {"wall_clock", wall_clock},
        {"pid", own_pid},
        {"poll", poll_descriptors},
        {"notifier", open_notifier},
        {0},
    };
    return bind_functions(L, functions);
}
