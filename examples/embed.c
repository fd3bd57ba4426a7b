/*
 * How does a C program measure a command, from its own event loop?
 *   cc embed.c -o embed $(pkg-config --cflags --libs bpfscript) && ./embed
 */
#include <bpfscript.h>
#include <lauxlib.h>
#include <lualib.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>

static lua_Integer run(lua_State *L, const char *code)
{
    lua_settop(L, 0);
    if (luaL_dostring(L, code)) {
        luaL_callmeta(L, -1, "__tostring"); /* what the system refuses is raised as a table */
        fprintf(stderr, "embed: %s\n", lua_tostring(L, -1));
        exit(1);
    }
    return lua_tointeger(L, -1);
}

int main(void)
{
    lua_State *L = luaL_newstate();
    luaL_openlibs(L);
    lua_pushcfunction(L, luaopen_bpfscript);
    lua_call(L, 0, 1);
    lua_setglobal(L, "bs");
    run(L, "session = bs.counters { child = bs.spawn { 'sleep', '0.1' }, events = 'page-faults' }:start()");

    struct pollfd session = {.fd = (int)run(L, "return session:fd()"), .events = POLLIN};
    while (!run(L, "return session:poll() and 1 or 0"))
        poll(&session, 1, -1);

    printf("%td page faults\n", run(L, "return session:stop():read().counts['page-faults']"));
    lua_close(L);
    return 0;
}
