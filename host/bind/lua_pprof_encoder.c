/* Lets Lua write a recording a piece at a time. */
#include <limits.h>

#include "bind/support/sample_tables.h"
#include "bind/support/samples.h"
#include "core/formats/pprof_encoder.h"

static const struct bind_type encoder_type;

static struct bs_pprof_encoder *self(lua_State *L)
{
    return bind_handle(L, 1, &encoder_type);
}

static int new_encoder(lua_State *L)
{
    struct bs_error error;
    void **slot = bind_new_handle(L, &encoder_type);
    *slot = bs_pprof_encoder_open(&error);
    if (!*slot)
        bind_raise(L, &error);
    return 1;
}

static int samples(lua_State *L)
{
    struct bs_sample_table *table = bind_sample_table(L, 2);
    uint32_t next = bind_table_id(L, 3, table, BS_SAMPLES);
    struct bs_error error;
    bind_check(L, bs_pprof_encode_samples(self(L), table, &next, &error), &error);
    lua_pushinteger(L, next);
    return 1;
}

static int waits(lua_State *L)
{
    size_t count = bind_length(L, 2, INT_MAX);
    struct bs_table_wait *list = bind_scratch(L, count, sizeof(*list));
    struct bs_error error;
    struct bs_sample_table **table = bind_new_sample_table(L);
    *table = bs_sample_table_open(&error);
    bind_table_made(L, *table, &error);
    lua_newtable(L);
    int cache = lua_gettop(L);
    for (size_t i = 0; i < count; i++) {
        lua_rawgeti(L, 2, (int)i + 1);
        list[i] = bind_intern_wait(L, cache + 1, *table, cache);
        lua_pop(L, 1);
    }
    bind_check(L, bs_pprof_encode_waits(self(L), *table, list, count, &error), &error);
    bind_count_memory(L, bs_sample_table_bytes(*table));
    return 0;
}

static ProtobufCBinaryData bytes_at(lua_State *L, int index)
{
    ProtobufCBinaryData bytes;
    bytes.data = (uint8_t *)luaL_optlstring(L, index, "", &bytes.len);
    return bytes;
}

static int record(lua_State *L)
{
    Bpfscript__Record message = BPFSCRIPT__RECORD__INIT;
    message.has_kind = message.has_json = true;
    message.has_data = !lua_isnoneornil(L, 4);
    message.kind = bytes_at(L, 2);
    message.json = bytes_at(L, 3);
    message.data = bytes_at(L, 4);
    struct bs_error error;
    bind_check(L, bs_pprof_encode_record(self(L), &message, &error), &error);
    return 0;
}

static int comment(lua_State *L)
{
    size_t size;
    const char *text = luaL_checklstring(L, 2, &size);
    struct bs_error error;
    bind_check(L, bs_pprof_encode_comment(self(L), text, size, &error), &error);
    return 0;
}

static int window(lua_State *L)
{
    struct bs_error error;
    bind_check(L, bs_pprof_encode_window(self(L), luaL_optnumber(L, 2, -1), luaL_optnumber(L, 3, -1), &error),
               &error);
    return 0;
}

static int type(lua_State *L)
{
    size_t name_size, unit_size;
    const char *name = luaL_checklstring(L, 2, &name_size), *unit = luaL_checklstring(L, 3, &unit_size);
    struct bs_error error;
    bind_check(L, bs_pprof_encode_type(self(L), name, name_size, unit, unit_size, &error), &error);
    return 0;
}

static int end_member(lua_State *L)
{
    struct bs_error error;
    bind_check(L, bs_pprof_end_member(self(L), &error), &error);
    return 0;
}

static int take(lua_State *L)
{
    bs_bytes *bytes = bs_pprof_encoded(self(L));
    size_t size = bytes->count;
    bytes->count = 0;
    lua_pushlstring(L, size ? bytes->items : "", size);
    return 1;
}

static void free_encoder(void *encoder)
{
    bs_pprof_encoder_free(encoder);
}

static const luaL_Reg methods[] = {
    {"samples", samples}, {"waits", waits},   {"comment", comment},
    {"window", window},   {"type", type},     {"end_member", end_member},
    {"take", take},       {"record", record}, {0},
};
static const struct bind_type encoder_type = {"bpfscript.pprof_encoder", free_encoder, methods};

BIND_MODULE(pprof_encoder)
{
    static const luaL_Reg functions[] = {{"new", new_encoder}, {0}};
    return bind_functions(L, functions);
}
