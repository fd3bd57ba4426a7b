/* Gives Lua BPF_PROG_TEST_RUN, and the packets of pcap files. */
#include <limits.h>

#include "bind/support/bind.h"
#include "bind/support/descriptor.h"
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
    struct bs_packet packet = optional_bytes(L, 3), context = optional_bytes(L, 4);
    struct bs_test_run run = {
        .packet = packet.bytes,
        .packet_size = packet.size,
        .context = context.bytes,
        .context_size = context.size,
        .repeat = bind_integer(L, 2, 1, INT_MAX),
        .packet_out = lua_toboolean(L, 5) ? bind_scratch(L, 1, BS_MAX_PACKET) : NULL,
    };
    bind_check(L, bs_test_run((int)bind_integer(L, 1, 0, INT_MAX), &run, &error), &error);
    lua_pushnumber(L, (int32_t)run.retval);
    lua_pushnumber(L, run.nanoseconds);
    if (!run.packet || !run.packet_out)
        return 2;
    lua_pushlstring(L, run.packet_out, run.packet_out_size);
    return 3;
}

static int run_fresh(lua_State *L)
{
    struct bs_error error;
    struct bs_packet context = optional_bytes(L, 4);
    struct bs_fresh_runs batch = {
        .packet_count = bind_length(L, 3, INT_MAX),
        .context = context.bytes,
        .context_size = context.size,
        .runs = bind_integer(L, 2, 1, INT_MAX),
    };
    struct bs_packet *packets = bind_scratch(L, batch.packet_count, sizeof(*packets));
    for (size_t i = 0; i < batch.packet_count; i++) {
        lua_rawgeti(L, 3, (int)i + 1);
        luaL_checktype(L, -1, LUA_TSTRING);
        packets[i] = optional_bytes(L, -1);
        lua_pop(L, 1);
    }
    batch.packets = packets;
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
        {"read_capture", read_capture},
        {0},
    };
    return bind_functions(L, functions);
}
