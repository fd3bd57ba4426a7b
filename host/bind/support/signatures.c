#include "bind/support/signatures.h"

static void push_parameter(lua_State *L, const struct bs_parameter *parameter)
{
    static const char *const classes[] = {
        [BS_VALUE_OTHER] = "other",       [BS_VALUE_VOID] = "void",       [BS_VALUE_SIGNED] = "signed",
        [BS_VALUE_UNSIGNED] = "unsigned", [BS_VALUE_ADDRESS] = "address", [BS_VALUE_FLOAT] = "float",
    };
    lua_newtable(L);
    bind_set_string(L, "name", parameter->name);
    bind_set_string(L, "class", classes[parameter->class]);
    bind_set_number(L, "size", parameter->size);
    if (parameter->is_in_register)
        bind_set_number(L, "register", parameter->dwarf_register);
}

void bind_push_signature(lua_State *L, const struct bs_signature *signature)
{
    lua_newtable(L);
    bind_set_boolean(L, "has_more", signature->has_more);
    bind_set_boolean(L, "is_unusual", signature->is_unusual);
    push_parameter(L, &signature->result);
    lua_setfield(L, -2, "result");
    lua_newtable(L);
    for (unsigned i = 0; i < signature->count; i++) {
        push_parameter(L, &signature->parameters[i]);
        bind_append(L);
    }
    lua_setfield(L, -2, "parameters");
}
