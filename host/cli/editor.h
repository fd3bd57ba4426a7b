/* The REPL's line editor. */
#ifndef CLI_EDITOR_H
#define CLI_EDITOR_H

#include <lua.h>

/* Gives Lua a line editor on the terminal: bs.Editor in lua/bpfscript/cli/repl/input.lua. */
int cli_open_editor(lua_State *L);

#endif
