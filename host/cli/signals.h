/* How the command handles SIGINT, SIGTERM and SIGHUP, and SIGUSR1 and SIGUSR2 for a script that asks. */
#ifndef CLI_SIGNALS_H
#define CLI_SIGNALS_H

#include <lua.h>

/*
 * From now on SIGINT, SIGTERM and SIGHUP make a descriptor readable instead of ending the process, and a
 * second Ctrl-C ends it. Returns that descriptor to Lua; may be repeated.
 */
int cli_catch_signals(lua_State *L);

/* Forgets the signals so far, so that the next Ctrl-C is a first one again. Returns the last, or nil. */
int cli_clear_signals(lua_State *L);

/* Lets waits go on after a Ctrl-C, but not after the other signals; returns which. The next still kills. */
int cli_spend_ctrl_c(lua_State *L);

/* From now on the signal "USR1" or "USR2" makes a descriptor readable. Returns that; may be repeated. */
int cli_catch_user_signal(lua_State *L);

/* Returns whether that signal has come since the last call, and makes its descriptor quiet. */
int cli_take_user_signal(lua_State *L);

#endif
