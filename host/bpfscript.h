/* bpfscript for C programs that have a lua_State of their own. */
#ifndef BPFSCRIPT_H
#define BPFSCRIPT_H

#ifdef __cplusplus
extern "C" {
#endif

struct lua_State;

/*
 * Pushes the module's table; a lua_CFunction, fit for package.preload. The state must be LuaJIT's, with
 * the standard libraries open. It may be called again, and does not touch the kernel.
 *
 * The library installs no signal handler, prints nothing and never exits. It does take over libbpf's log
 * callback, of which a process has one. Separate states may run in separate threads.
 */
__attribute__((visibility("default"))) int luaopen_bpfscript(struct lua_State *L);

/*
 * Mark a span of the calling thread, such as a request, for a recording whose `span` is "marks". Spans may
 * nest, and `label` may be NULL. They need no lua_State, and do nothing while nobody records.
 */
__attribute__((visibility("default"))) void bpfscript_span_begin(const char *label);
__attribute__((visibility("default"))) void bpfscript_span_end(void);

#ifdef __cplusplus
}
#endif

#endif
