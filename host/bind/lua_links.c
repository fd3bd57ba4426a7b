/* Lets Lua attach the programs of an object. Each function takes the object and a program's index first. */
#include <limits.h>
#include <stdlib.h>

#include "bind/support/event_attr.h"
#include "bind/support/objects.h"
#include "core/bpf/object_links.h"

static void release(void *resource)
{
    struct bs_object_link *link = resource;
    if (link->object)
        bs_object_link_close(link);
    free(link);
}

static const struct bind_type link_type = {"bpfscript.bpf.link", release, NULL};

static struct bs_object_link *push_link(lua_State *L)
{
    struct bs_object_link *link = bind_new_block(L, &link_type, sizeof(*link));
    struct bs_object *object = bind_object(L, 1);
    bs_object_link_init(link, object, bind_integer(L, 2, 1, (int64_t)object->programs.count) - 1);
    return link;
}

static int finish(lua_State *L, int result, const struct bs_error *error)
{
    if (result < 0)
        bind_close(L, lua_gettop(L), &link_type);
    bind_check(L, result, error);
    return 1;
}

static int to_section(lua_State *L)
{
    struct bs_error error;
    return finish(L, bs_object_link_section(push_link(L), &error), &error);
}

static int to_raw_tracepoint(lua_State *L)
{
    struct bs_error error;
    const char *name = bind_string(L, 3);
    return finish(L, bs_object_link_raw_tracepoint(push_link(L), name, &error), &error);
}

static int to_usdt(lua_State *L)
{
    struct bs_error error;
    int pid = (int)bind_integer(L, 3, -1, INT_MAX);
    const char *path = bind_string(L, 4), *provider = bind_string(L, 5), *name = bind_string(L, 6);
    return finish(L, bs_object_link_usdt(push_link(L), pid, path, provider, name, &error), &error);
}

static int to_event(lua_State *L)
{
    struct bs_error error;
    struct perf_event_attr attr;
    luaL_checktype(L, 3, LUA_TTABLE);
    luaL_checktype(L, 4, LUA_TTABLE);
    bind_event(L, 3, &attr);
    const char *probed = bind_string_field(L, 3, "probed");
    if (probed)
        attr.config1 = (uintptr_t)probed;
    int64_t frequency = bind_integer_field(L, 4, "frequency", 0, INT_MAX);
    attr.freq = frequency > 0;
    attr.sample_period = attr.freq ? frequency : bind_integer_field(L, 4, "period", 0, BIND_MAX_INTEGER);
    attr.disabled = 1;
    attr.inherit = bind_boolean_field(L, 4, "inherit");
    attr.enable_on_exec = bind_boolean_field(L, 4, "on_exec");
    struct bs_event_place place = {
        .pid = (int)bind_integer_field(L, 4, "pid", -1, INT_MAX),
        .cpu = (int)bind_integer_field(L, 4, "cpu", -1, INT_MAX),
        .group = -1,
    };
    const char *cgroup = bind_string_field(L, 4, "cgroup");
    return finish(L, bs_object_link_event(push_link(L), &attr, place, cgroup, &error), &error);
}

static int to_device(lua_State *L)
{
    static const char *const hooks[] = {
        [BS_XDP] = "xdp", [BS_TC_INGRESS] = "ingress", [BS_TC_EGRESS] = "egress", NULL};
    struct bs_error error;
    const char *device = bind_string(L, 3);
    enum bs_device_hook hook = luaL_checkoption(L, 4, NULL, hooks);
    return finish(L, bs_object_link_device(push_link(L), device, hook, &error), &error);
}

static int to_cgroup(lua_State *L)
{
    struct bs_error error;
    const char *folder = bind_string(L, 3);
    return finish(L, bs_object_link_cgroup(push_link(L), folder, &error), &error);
}

BIND_MODULE(links)
{
    static const luaL_Reg functions[] = {
        {"section", to_section},
        {"raw_tracepoint", to_raw_tracepoint},
        {"usdt", to_usdt},
        {"event", to_event},
        {"device", to_device},
        {"cgroup", to_cgroup},
        {0},
    };
    return bind_functions(L, functions);
}
