/* Lets Lua start commands, signal them and collect their status. */
#include <limits.h>
#include <signal.h>

#include "bind/support/bind.h"
#include "core/system/child.h"

enum {
    MAX_ARGUMENTS = 1 << 20
};

static const struct bind_type child_type;

static int spawn(lua_State *L)
{
    bool stdout_to_stderr = lua_toboolean(L, 2);
    size_t count = bind_length(L, 1, MAX_ARGUMENTS);
    luaL_argcheck(L, count > 0, 1, "no command");
    const char **argv = bind_scratch(L, count + 1, sizeof(*argv));
    for (size_t i = 0; i < count; i++) {
        lua_rawgeti(L, 1, (int)i + 1);
        argv[i] = bind_string(L, -1);
        lua_pop(L, 1);
    }

    struct bs_error error;
    void **slot = bind_new_handle(L, &child_type);
    struct bs_child *child = *slot = bs_child_spawn((char *const *)argv, stdout_to_stderr, &error);
    if (!child)
        bind_raise(L, &error);
    lua_pushinteger(L, child->pid);
    lua_pushinteger(L, child->pidfd);
    lua_pushnumber(L, (lua_Number)child->mark);
    return 4;
}

static int release(lua_State *L)
{
    struct bs_child *child = bind_handle(L, 1, &child_type);
    bs_child_release(child);
    lua_pushinteger(L, child->gate);
    return 1;
}

static int finish_exec(lua_State *L)
{
    struct bs_child *child = bind_handle(L, 1, &child_type);
    const char *name = bind_string(L, 2);
    int code = bs_child_finish_exec(child);
    if (code) {
        struct bs_error error;
        bs_fail_errno(&error, code, "cannot run %s", name);
        bind_raise(L, &error);
    }
    return 0;
}

static int collect(lua_State *L)
{
    struct bs_child *child = bind_handle(L, 1, &child_type);
    if (!bs_child_collect(child))
        return 0;
    lua_pushinteger(L, child->status);
    lua_pushnumber(L, child->user_seconds);
    lua_pushnumber(L, child->system_seconds);
    return 3;
}

static int send_signal(lua_State *L)
{
    int pidfd = (int)bind_integer(L, 1, 0, INT_MAX);
    lua_pushboolean(L, bs_child_signal(pidfd, (int)bind_integer(L, 2, 1, SIGRTMAX)) == 0);
    return 1;
}

static void free_child(void *child)
{
    bs_child_free(child);
}

static const luaL_Reg methods[] = {
    {"release", release}, {"finish_exec", finish_exec}, {"collect", collect}, {0}};
static const struct bind_type child_type = {"bpfscript.system.child", free_child, methods};

BIND_MODULE(child)
{
    static const luaL_Reg functions[] = {{"spawn", spawn}, {"signal", send_signal}, {0}};
    return bind_functions(L, functions);
}
