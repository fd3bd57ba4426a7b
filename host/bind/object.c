#include <limits.h>
#include <stdlib.h>

#include "bind/support/bind.h"
#include "core/programs/object.h"

static const struct bind_type object_type;

static void free_ids(void *resource)
{
    bs_ids *ids = resource;
    free(ids->items);
    free(ids);
}

static const struct bind_type ids_type = {"bpfscript.ids", free_ids, NULL};

static int load(lua_State *L)
{
    struct bs_error error;
    const char *path = bind_string(L, 1);
    void **slot = bind_new_handle(L, &object_type);
    *slot = bs_object_load(path, &error);
    if (!*slot)
        bind_raise(L, &error);
    return 1;
}

static int program_ids(lua_State *L)
{
    struct bs_error error;
    const struct bs_object *object = bind_handle(L, 1, &object_type);
    bs_ids *ids = bind_new_block(L, &ids_type, sizeof(*ids));
    bind_check(L, bs_object_program_ids(object, ids, &error), &error);
    bind_push_ids(L, ids->items, ids->count);
    return 1;
}

static int run(lua_State *L)
{
    struct bs_error error;
    size_t size = 0;
    struct bs_test_run test = {.repeat = bind_integer(L, 3, 1, INT_MAX)};
    test.packet = luaL_optlstring(L, 4, NULL, &size);
    test.packet_size = size;
    bind_check(L, bs_object_run(bind_handle(L, 1, &object_type), bind_string(L, 2), &test, &error), &error);
    lua_pushnumber(L, (int32_t)test.retval);
    lua_pushnumber(L, test.nanoseconds);
    return 2;
}

static void free_object(void *object)
{
    bs_object_free(object);
}

static const luaL_Reg methods[] = {{"program_ids", program_ids}, {"run", run}, {0}};
static const struct bind_type object_type = {"bpfscript.object", free_object, methods};

BIND_MODULE(object)
{
    static const luaL_Reg functions[] = {{"load", load}, {0}};
    return bind_functions(L, functions);
}
