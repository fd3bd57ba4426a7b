/* Gives Lua BPF_PROG_TEST_RUN, and the packets of pcap files. */
#include <limits.h>

#include "bind/support/bind.h"
#include "bind/support/data_type.h"
#include "bind/support/descriptor.h"
#include "core/bpf/context_types.h"
#include "core/bpf/pcap.h"
#include "core/bpf/xdp_dispatcher.h"

static struct bs_packet optional_bytes(lua_State *L, int index)
{
    size_t size = 0;
    const char *bytes = luaL_optlstring(L, index, NULL, &size);
    return (struct bs_packet){bytes, size > UINT32_MAX ? UINT32_MAX : size};
}

static int run_repeated(lua_State *L)
{
    struct bs_error error;
    static const char *const context_returns[] = {"unwanted", "copied", "in_place", NULL};
    struct bs_packet packet = optional_bytes(L, 3), context = optional_bytes(L, 4);
    lua_settop(L, 6);
    struct bs_test_run run = {
        .packet = packet.bytes,
        .packet_size = packet.size,
        .context = context.bytes,
        .context_size = context.size,
        .repeat = bind_integer(L, 2, 1, INT_MAX),
        .packet_out = lua_toboolean(L, 5) ? bind_scratch(L, 1, BS_MAX_PACKET) : NULL,
        .context_return = luaL_checkoption(L, 6, "unwanted", context_returns),
    };
    if (run.context_return != BS_CONTEXT_UNWANTED)
        run.context_out = bind_scratch(L, 1, BS_MAX_CONTEXT);
    bind_check(L, bs_test_run((int)bind_integer(L, 1, 0, INT_MAX), &run, &error), &error);
    lua_newtable(L);
    bind_set_number(L, "retval", (int32_t)run.retval);
    bind_set_number(L, "nanoseconds", run.nanoseconds);
    if (run.packet && run.packet_out) {
        lua_pushlstring(L, run.packet_out, run.packet_out_size);
        lua_setfield(L, -2, "data");
    }
    if (run.context_out) {
        lua_pushlstring(L, run.context_out, run.context_out_size);
        lua_setfield(L, -2, "context");
    }
    return 1;
}

/* The strings stay alive in their list. */
static struct bs_packet *bytes_in_list(lua_State *L, int index, size_t *count)
{
    *count = bind_length(L, index, INT_MAX);
    struct bs_packet *items = bind_scratch(L, *count, sizeof(*items));
    for (size_t i = 0; i < *count; i++) {
        lua_rawgeti(L, index, (int)i + 1);
        luaL_checktype(L, -1, LUA_TSTRING);
        items[i] = optional_bytes(L, -1);
        lua_pop(L, 1);
    }
    return items;
}

static int run_fresh(lua_State *L)
{
    struct bs_error error;
    struct bs_fresh_runs batch = {.runs = bind_integer(L, 2, 1, INT_MAX)};
    lua_settop(L, 4);
    batch.packets = bytes_in_list(L, 3, &batch.packet_count);
    batch.contexts = bytes_in_list(L, 4, &batch.context_count);
    bind_check(L, bs_test_run_fresh((int)bind_integer(L, 1, 0, INT_MAX), &batch, &error), &error);

    lua_pushnumber(L, batch.nanoseconds / batch.runs);
    lua_newtable(L);
    for (size_t i = 0; i < BS_MAX_VERDICTS && batch.verdicts[i].runs; i++) {
        lua_pushnumber(L, batch.verdicts[i].runs);
        lua_rawseti(L, -2, (int32_t)batch.verdicts[i].retval);
    }
    return 2;
}

static int keep_ready(lua_State *L)
{
    struct bs_error error;
    int program = (int)bind_integer(L, 1, 0, INT_MAX);
    if (!bs_xdp_dispatcher_slows_test_runs(program))
        return 0;
    int *device = bind_new_descriptor(L);
    *device = bs_xdp_dispatcher_park(program, &error);
    bind_check(L, *device, &error);
    return 1;
}

static int load_empty(lua_State *L)
{
    struct bs_error error;
    int model = (int)bind_integer(L, 1, 0, INT_MAX);
    int *fd = bind_new_descriptor(L);
    *fd = bs_test_run_load_empty(model, &error);
    bind_check(L, *fd, &error);
    lua_pushinteger(L, *fd);
    return 2;
}

static const struct bind_type context_types;

static int context_data_type(lua_State *L)
{
    bind_push_data_type(L, bind_handle(L, 1, &context_types), bind_integer(L, 2, 0, UINT32_MAX));
    return 1;
}

static void free_context_types(void *btf)
{
    bs_context_types_free(btf);
}

static const luaL_Reg context_methods[] = {{"type", context_data_type}, {0}};
static const struct bind_type context_types = {"bpfscript.context_types", free_context_types,
                                               context_methods};

static int open_context_types(lua_State *L)
{
    struct bs_error error;
    uint32_t type;
    const char *name = lua_type(L, 1) == LUA_TSTRING ? bind_string(L, 1) : NULL;
    uint32_t program = name ? 0 : bind_integer(L, 1, 0, UINT32_MAX);
    void **slot = bind_new_handle(L, &context_types);
    *slot = name ? bs_context_types_of_kernel(name, &type, &error)
                 : bs_context_types_of_program(program, &type, &error);
    if (!*slot)
        bind_raise(L, &error);
    lua_pushnumber(L, type);
    return 2;
}

static void free_capture(void *capture)
{
    bs_pcap_free(capture);
}

static int read_capture(lua_State *L)
{
    static const struct bind_type type = {"bpfscript.capture", free_capture, NULL};
    struct bs_error error;
    struct bs_packet content = optional_bytes(L, 1), packet;
    const char *path = bind_string(L, 2);
    int64_t most = bind_integer(L, 3, 1, INT_MAX);
    void **slot = bind_new_handle(L, &type);
    int handle = lua_gettop(L);
    *slot = bs_pcap_open(content.bytes, content.size, path, &error);
    if (!*slot)
        bind_raise(L, &error);

    lua_pushstring(L, bs_pcap_link_type(*slot));
    lua_newtable(L);
    uint32_t length;
    int result = 0;
    while (most-- > 0 && (result = bs_pcap_next(*slot, path, &packet, &length, &error)) > 0) {
        lua_newtable(L);
        lua_pushlstring(L, packet.bytes, packet.size);
        lua_setfield(L, -2, "bytes");
        bind_set_number(L, "length", length);
        bind_append(L);
    }
    bind_close(L, handle, &type);
    bind_check(L, result, &error);
    return 2;
}

BIND_MODULE(test_run)
{
    static const luaL_Reg functions[] = {
        {"repeated", run_repeated},
        {"fresh", run_fresh},
        {"keep_ready", keep_ready},
        {"load_empty", load_empty},
        {"context_types", open_context_types},
        {"read_capture", read_capture},
        {0},
    };
    return bind_functions(L, functions);
}
