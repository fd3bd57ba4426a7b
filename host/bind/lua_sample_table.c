/* Gives Lua the tables that hold the samples of profiles. */
#include "bind/support/sample_tables.h"

static void release(void *table)
{
    bs_sample_table_release(table);
}

static const struct bind_type table_type = {"bpfscript.sample_table", release, NULL};

void bind_push_sample_table(lua_State *L, struct bs_sample_table *table)
{
    void **slot = bind_new_handle(L, &table_type);
    *slot = bs_sample_table_share(table);
}

BIND_MODULE(sample_table)
{
    static const luaL_Reg functions[] = {{0}};
    return bind_functions(L, functions);
}
