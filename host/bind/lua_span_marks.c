/* Gives Lua the functions that mark a span. */
#include "bind/support/bind.h"
#include "bpfscript.h"

static int begin_span(lua_State *L)
{
    bpfscript_span_begin(luaL_optstring(L, 1, NULL));
    return 0;
}

static int end_span(lua_State *L)
{
    (void)L;
    bpfscript_span_end();
    return 0;
}

BIND_MODULE(span_marks)
{
    static const luaL_Reg functions[] = {{"begin_span", begin_span}, {"end_span", end_span}, {0}};
    return bind_functions(L, functions);
}
