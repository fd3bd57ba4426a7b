/* Lets a script get the CPU on a machine that is overloaded. */
#ifndef CLI_PRIORITY_H
#define CLI_PRIORITY_H

#include <lua.h>

/*
 * Gives the calling thread a better nice value, which nothing that it starts inherits. A thread whose user
 * chose how it is scheduled is left alone. Returns to Lua whether it changed anything.
 */
int cli_raise_priority(lua_State *L);

#endif
