/* Gives Lua the kernel's functions and the numbers of its system calls. */
#include "bind/support/signatures.h"
#include "core/symbols/kernel_functions.h"
#include "core/system/syscall_numbers.h"

static const struct bind_type functions_type;

static void release(void *functions)
{
    bs_kernel_functions_close(functions);
}

static int matching(lua_State *L)
{
    const struct bs_kernel_functions *functions = bind_handle(L, 1, &functions_type);
    const char *glob = bind_string(L, 2);
    uint32_t id = 0;
    lua_newtable(L);
    for (const char *name; (name = bs_kernel_functions_next(functions, glob, &id));)
        bind_set_number(L, name, id);
    return 1;
}

static int signature(lua_State *L)
{
    struct bs_signature found;
    if (!bs_kernel_functions_signature(bind_handle(L, 1, &functions_type), bind_integer(L, 2, 1, INT32_MAX),
                                       &found))
        return 0;
    bind_push_signature(L, &found);
    return 1;
}

static const luaL_Reg methods[] = {{"matching", matching}, {"signature", signature}, {0}};
static const struct bind_type functions_type = {"bpfscript.kernel_functions", release, methods};

static int open_functions(lua_State *L)
{
    struct bs_error error;
    const char *module = lua_isnoneornil(L, 1) ? NULL : bind_string(L, 1);
    void **slot = bind_new_handle(L, &functions_type);
    if (!(*slot = bs_kernel_functions_open(module, &error)))
        bind_raise(L, &error);
    return 1;
}

static int syscall_numbers(lua_State *L)
{
    lua_newtable(L);
    for (const struct bs_syscall_number *call = bs_syscall_numbers; call->name; call++)
        bind_set_number(L, call->name, call->number);
    return 1;
}

BIND_MODULE(kernel_functions)
{
    static const luaL_Reg functions[] = {{"open", open_functions}, {"syscall_numbers", syscall_numbers}, {0}};
    return bind_functions(L, functions);
}
