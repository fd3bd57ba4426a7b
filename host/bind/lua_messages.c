/* Protobuf messages to and from tables that have the fields' names, led by protobuf-c's descriptors. */
#include "core/formats/messages.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "bind/support/bind.h"

static const struct bind_type codec_type;

static size_t value_size(const ProtobufCFieldDescriptor *field)
{
    switch (field->type) {
    case PROTOBUF_C_TYPE_BOOL:
        return sizeof(protobuf_c_boolean);
    case PROTOBUF_C_TYPE_BYTES:
        return sizeof(ProtobufCBinaryData);
    case PROTOBUF_C_TYPE_MESSAGE:
        return sizeof(ProtobufCMessage *);
    default:
        return sizeof(uint64_t);
    }
}

/* NOLINTBEGIN(misc-no-recursion): messages nest three deep at most. */

static void push_message(lua_State *L, const ProtobufCMessage *message);

static void push_unsigned(lua_State *L, uint64_t value)
{
    char text[sizeof("0x") + 16];
    if (value <= BIND_MAX_INTEGER)
        lua_pushnumber(L, (double)value);
    else
        lua_pushlstring(L, text, snprintf(text, sizeof(text), "0x%" PRIx64, value));
}

static void push_value(lua_State *L, const ProtobufCFieldDescriptor *field, const void *value)
{
    const ProtobufCBinaryData *bytes = value;
    switch (field->type) {
    case PROTOBUF_C_TYPE_UINT64:
        push_unsigned(L, *(const uint64_t *)value);
        break;
    case PROTOBUF_C_TYPE_INT64:
        lua_pushnumber(L, (double)*(const int64_t *)value);
        break;
    case PROTOBUF_C_TYPE_DOUBLE:
        lua_pushnumber(L, *(const double *)value);
        break;
    case PROTOBUF_C_TYPE_BOOL:
        lua_pushboolean(L, *(const protobuf_c_boolean *)value);
        break;
    case PROTOBUF_C_TYPE_BYTES:
        lua_pushlstring(L, bytes->len ? (const char *)bytes->data : "", bytes->len);
        break;
    default:
        push_message(L, *(ProtobufCMessage *const *)value);
    }
}

/* Fills the list on top of the stack, and cuts off what it held beyond that. */
static void fill_list(lua_State *L, const ProtobufCFieldDescriptor *field, const char *values, size_t count)
{
    for (size_t i = lua_objlen(L, -1); i > count; i--) {
        lua_pushnil(L);
        lua_rawseti(L, -2, (int)i);
    }
    for (size_t i = 0; i < count; i++) {
        push_value(L, field, values + i * value_size(field));
        lua_rawseti(L, -2, (int)i + 1);
    }
}

/* Fills the table on top of the stack. One that is `reused` keeps its lists, and loses absent fields. */
static void fill_message(lua_State *L, const ProtobufCMessage *message, bool reused)
{
    for (unsigned i = 0; i < message->descriptor->n_fields; i++) {
        const ProtobufCFieldDescriptor *field = &message->descriptor->fields[i];
        const void *value = (const char *)message + field->offset;
        const void *quantity = (const char *)message + field->quantifier_offset;
        if (field->label == PROTOBUF_C_LABEL_REPEATED) {
            size_t count = *(const size_t *)quantity;
            lua_getfield(L, -1, field->name);
            if (!lua_istable(L, -1)) {
                lua_pop(L, 1);
                lua_createtable(L, (int)count, 0);
            }
            fill_list(L, field, *(char *const *)value, count);
        } else if (*(const protobuf_c_boolean *)quantity) {
            push_value(L, field, value);
        } else if (reused) {
            lua_pushnil(L);
        } else {
            continue;
        }
        lua_setfield(L, -2, field->name);
    }
}

static void push_message(lua_State *L, const ProtobufCMessage *message)
{
    lua_createtable(L, 0, message->descriptor->n_fields > 2 ? 4 : 2);
    fill_message(L, message, false);
}

static void *take(lua_State *L, struct bs_arena *arena, size_t size)
{
    struct bs_error error;
    void *memory = bs_arena_take(arena, size, &error);
    if (!memory)
        bind_raise(L, &error);
    return memory;
}

static uint64_t read_unsigned(lua_State *L)
{
    if (lua_type(L, -1) == LUA_TSTRING)
        return strtoull(lua_tostring(L, -1), NULL, 16);
    return bind_integer(L, -1, 0, BIND_MAX_INTEGER);
}

static ProtobufCMessage *read_message(lua_State *L, struct bs_arena *arena,
                                      const ProtobufCMessageDescriptor *type);

/* Pops the value. Bytes are not copied, since the caller's table keeps them. */
static void read_value(lua_State *L, struct bs_arena *arena, const ProtobufCFieldDescriptor *field,
                       void *value)
{
    ProtobufCBinaryData *bytes = value;
    switch (field->type) {
    case PROTOBUF_C_TYPE_UINT64:
        *(uint64_t *)value = read_unsigned(L);
        break;
    case PROTOBUF_C_TYPE_INT64:
        *(int64_t *)value = bind_integer(L, -1, INT64_MIN, INT64_MAX);
        break;
    case PROTOBUF_C_TYPE_DOUBLE:
        *(double *)value = bind_number(L, -1);
        break;
    case PROTOBUF_C_TYPE_BOOL:
        *(protobuf_c_boolean *)value = lua_toboolean(L, -1);
        break;
    case PROTOBUF_C_TYPE_BYTES:
        luaL_checktype(L, -1, LUA_TSTRING);
        bytes->data = (uint8_t *)lua_tolstring(L, -1, &bytes->len);
        break;
    default:
        *(ProtobufCMessage **)value = read_message(L, arena, field->descriptor);
    }
    lua_pop(L, 1);
}

/* Pops the list, and returns its length. */
static size_t read_list(lua_State *L, struct bs_arena *arena, const ProtobufCFieldDescriptor *field,
                        char **values)
{
    size_t count = bind_length(L, -1, INT_MAX);
    *values = take(L, arena, count * value_size(field));
    for (size_t i = 0; i < count; i++) {
        lua_rawgeti(L, -1, (int)i + 1);
        read_value(L, arena, field, *values + i * value_size(field));
    }
    lua_pop(L, 1);
    return count;
}

static ProtobufCMessage *read_message(lua_State *L, struct bs_arena *arena,
                                      const ProtobufCMessageDescriptor *type)
{
    luaL_checktype(L, -1, LUA_TTABLE);
    ProtobufCMessage *message = take(L, arena, type->sizeof_message);
    protobuf_c_message_init(type, message);
    for (unsigned i = 0; i < type->n_fields; i++) {
        const ProtobufCFieldDescriptor *field = &type->fields[i];
        void *value = (char *)message + field->offset;
        void *quantity = (char *)message + field->quantifier_offset;
        lua_pushstring(L, field->name);
        lua_rawget(L, -2);
        if (lua_isnil(L, -1)) {
            lua_pop(L, 1);
        } else if (field->label == PROTOBUF_C_LABEL_REPEATED) {
            *(size_t *)quantity = read_list(L, arena, field, value);
        } else {
            *(protobuf_c_boolean *)quantity = true;
            read_value(L, arena, field, value);
        }
    }
    return message;
}

/* NOLINTEND(misc-no-recursion) */

static const ProtobufCMessageDescriptor *check_type(lua_State *L)
{
    const ProtobufCMessageDescriptor *type = bs_message_type(bind_string(L, 2));
    if (!type)
        luaL_argerror(L, 2, "no such message");
    return type;
}

static int encode(lua_State *L)
{
    struct bs_arena *arena = bind_handle(L, 1, &codec_type);
    lua_settop(L, 3);
    bs_arena_clear(arena);
    const ProtobufCMessage *message = read_message(L, arena, check_type(L));
    uint8_t *packed = take(L, arena, protobuf_c_message_get_packed_size(message));
    lua_pushlstring(L, (const char *)packed, protobuf_c_message_pack(message, packed));
    bs_arena_clear(arena);
    return 1;
}

static int decode(lua_State *L)
{
    struct bs_arena *arena = bind_handle(L, 1, &codec_type);
    struct bs_error error;
    size_t size;
    const char *bytes = luaL_checklstring(L, 3, &size);
    bs_arena_clear(arena);
    const ProtobufCMessage *message = bs_message_unpack(arena, check_type(L), bytes, size, &error);
    if (!message)
        bind_raise(L, &error);
    lua_settop(L, 4);
    if (lua_istable(L, 4))
        fill_message(L, message, true);
    else
        push_message(L, message);
    bs_arena_clear(arena);
    return 1;
}

static void free_codec(void *arena)
{
    bs_arena_free(arena);
    free(arena);
}

static const luaL_Reg methods[] = {{"encode", encode}, {"decode", decode}, {0}};
static const struct bind_type codec_type = {"bpfscript.codec", free_codec, methods};

static int new_codec(lua_State *L)
{
    bind_new_block(L, &codec_type, sizeof(struct bs_arena));
    return 1;
}

BIND_MODULE(messages)
{
    static const luaL_Reg functions[] = {{"codec", new_codec}, {0}};
    return bind_functions(L, functions);
}
