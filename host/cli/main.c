/* Makes a Lua state and hands the command line to bpfscript.cli.command. */
#include <lauxlib.h>
#include <lualib.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>

#include "bpfscript.h"
#include "cli/editor.h"
#include "cli/priority.h"
#include "cli/signals.h"

struct invocation {
    int argc;
    char **argv;
    int status;
};

static void require(lua_State *L, const char *name)
{
    lua_getglobal(L, "require");
    lua_pushstring(L, name);
    lua_call(L, 1, 1);
}

/* Start-up is mostly compiling source and parsing flags, which gain nothing from the collector or the JIT. */
static void tune_for_short_runs(lua_State *L)
{
    enum {
        FIRST_COLLECTION_KB = 2048
    };
    int pause = lua_gc(L, LUA_GCSETPAUSE, 100 * FIRST_COLLECTION_KB / lua_gc(L, LUA_GCCOUNT, 0));
    lua_gc(L, LUA_GCRESTART, -1);
    lua_gc(L, LUA_GCSETPAUSE, pause);

    require(L, "jit.opt");
    lua_getfield(L, -1, "start");
    lua_pushliteral(L, "hotloop=1000");
    lua_call(L, 1, 0);
}

static int trim_heap(lua_State *L)
{
    (void)L;
    malloc_trim(0);
    return 0;
}

static int run(lua_State *L)
{
    static const luaL_Reg host[] = {
        {"catch_signals", cli_catch_signals},
        {"clear_signals", cli_clear_signals},
        {"spend_ctrl_c", cli_spend_ctrl_c},
        {"catch_user_signal", cli_catch_user_signal},
        {"take_user_signal", cli_take_user_signal},
        {"raise_priority", cli_raise_priority},
        {"open_editor", cli_open_editor},
        {"trim_heap", trim_heap},
        {0},
    };
    struct invocation *invocation = lua_touserdata(L, 1);

    luaL_openlibs(L);
    tune_for_short_runs(L);
    lua_getglobal(L, "package");
    lua_getfield(L, -1, "preload");
    lua_pushcfunction(L, luaopen_bpfscript);
    lua_setfield(L, -2, "bpfscript");
    require(L, "bpfscript");

    require(L, "bpfscript.cli.command");
    lua_getfield(L, -1, "main");
    lua_newtable(L);
    for (int i = 1; i < invocation->argc; i++) {
        lua_pushstring(L, invocation->argv[i]);
        lua_rawseti(L, -2, i);
    }
    lua_newtable(L);
    luaL_setfuncs(L, host, 0);
    lua_call(L, 2, 1);
    invocation->status = (int)lua_tointeger(L, -1);
    return 0;
}

int main(int argc, char **argv)
{
    struct invocation invocation = {argc, argv, EXIT_FAILURE};
    lua_State *L = luaL_newstate();
    if (!L) {
        fputs("bpfscript: out of memory\n", stderr);
        return EXIT_FAILURE;
    }
    if (lua_cpcall(L, run, &invocation))
        fprintf(stderr, "bpfscript: %s\n", lua_isstring(L, -1) ? lua_tostring(L, -1) : "cannot start");
    lua_close(L);
    if (fflush(stdout) != 0 || ferror(stdout)) {
        fputs("bpfscript: cannot write to standard output\n", stderr);
        return EXIT_FAILURE;
    }
    return invocation.status;
}
