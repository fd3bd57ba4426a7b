/* Lets Lua read a pprof file. */
#include <stdlib.h>

#include "bind/support/inputs.h"
#include "bind/support/sample_tables.h"
#include "bind/support/samples.h"
#include "core/formats/pprof_decoder.h"

static const struct bind_type decoder_type;

static int new_decoder(lua_State *L)
{
    bind_new_block(L, &decoder_type, sizeof(struct bs_pprof_decoder));
    return 1;
}

static void push_text(lua_State *L, const struct bs_pprof_decoder *decoder, int64_t index)
{
    struct bs_error error;
    size_t length;
    uint32_t id = bs_pprof_string(&decoder->dictionary, index, &error);
    if (!id)
        bind_raise(L, &error);
    const char *text = bs_sample_table_string(decoder->dictionary.table, id, &length);
    lua_pushlstring(L, text, length);
}

static void set_text(lua_State *L, const char *key, const struct bs_pprof_decoder *decoder, int64_t index)
{
    push_text(L, decoder, index);
    lua_setfield(L, -2, key);
}

static void push_header(lua_State *L, const struct bs_pprof_decoder *decoder)
{
    const Bpfscript__Profile *header = decoder->header;
    lua_newtable(L);
    set_text(L, "default_type", decoder, header->default_type);
    bind_set_number(L, "start", (double)header->start_ns);
    if (header->has_length_ns)
        bind_set_number(L, "length", (double)header->length_ns);
    lua_newtable(L);
    for (size_t i = 0; i < header->n_sample_types; i++) {
        lua_newtable(L);
        set_text(L, "name", decoder, header->sample_types[i]->name);
        set_text(L, "unit", decoder, header->sample_types[i]->unit);
        bind_append(L);
    }
    lua_setfield(L, -2, "types");
    lua_newtable(L);
    for (size_t i = 0; i < header->n_comments; i++) {
        push_text(L, decoder, header->comments[i]);
        bind_append(L);
    }
    lua_setfield(L, -2, "comments");
    if (decoder->is_torn) {
        bind_push_error(L, &decoder->tear);
        lua_setfield(L, -2, "tear");
    }
}

static int read_header(lua_State *L)
{
    struct bs_pprof_decoder *decoder = bind_handle(L, 1, &decoder_type);
    luaL_argcheck(L, !decoder->dictionary.table, 1, "its header has been read");
    struct bs_error error;
    int is_pprof = bs_pprof_decode_header(decoder, bind_input(L, 2), &error);
    bind_check(L, is_pprof, &error);
    if (is_pprof)
        push_header(L, decoder);
    return is_pprof;
}

static int read_samples(lua_State *L)
{
    struct bs_pprof_decoder *decoder = bind_handle(L, 1, &decoder_type);
    struct bs_sample_table *table = decoder->dictionary.table;
    luaL_argcheck(L, table && decoder->dictionary.strings.count && !table->is_summed, 1,
                  "it is not at its samples");
    struct bs_pprof_columns columns = {
        .total = bind_integer(L, 3, 1, INT32_MAX),
        .count = bind_integer(L, 4, 0, INT32_MAX),
        .scale = bind_number(L, 5),
    };
    struct bs_error error;
    bind_check(L, bs_pprof_decode_samples(decoder, bind_input(L, 2), columns, &error), &error);
    lua_newtable(L);
    int cache = lua_gettop(L);
    bind_push_sample_table(L, table);
    lua_newtable(L);
    for (size_t i = 0; i < decoder->waits.count; i++) {
        bind_push_table_wait(L, table, &decoder->waits.items[i], cache);
        lua_rawseti(L, -2, (int)i + 1);
    }
    return 2;
}

static void push_bytes(lua_State *L, ProtobufCBinaryData bytes)
{
    lua_pushlstring(L, bytes.len ? (const char *)bytes.data : "", bytes.len);
}

static int next_record(lua_State *L)
{
    const Bpfscript__Record *record;
    struct bs_error error;
    bind_check(L, bs_pprof_next_record(bind_handle(L, 1, &decoder_type), &record, &error), &error);
    if (!record)
        return 0;
    push_bytes(L, record->kind);
    push_bytes(L, record->json);
    if (!record->has_data)
        return 2;
    push_bytes(L, record->data);
    return 3;
}

static void free_decoder(void *decoder)
{
    bs_pprof_decoder_free(decoder);
    free(decoder);
}

static const luaL_Reg methods[] = {
    {"header", read_header}, {"samples", read_samples}, {"next_record", next_record}, {0}};
static const struct bind_type decoder_type = {"bpfscript.pprof_decoder", free_decoder, methods};

BIND_MODULE(pprof_decoder)
{
    static const luaL_Reg functions[] = {{"new", new_decoder}, {0}};
    return bind_functions(L, functions);
}
