/* Opens the module "bpfscript", with its embedded Lua source and its bindings. */
#include "bpfscript.h"

#include <string.h>

#include "bind/support/bind.h"
#include "bind/support/embedded.h"
#include "bind/support/traversal.h"
#include "core/system/libbpf_log.h"

static const char ENTRY[] = "bpfscript.init";

struct source_reader {
    const struct bind_embedded_file *file;
    int pieces;
};

/* The prelude shares the file's first line, so that the others keep their numbers. */
static const char *read_source(lua_State *L, void *data, size_t *size)
{
    static const char prelude[] = "local pairs, next = ...; ";
    struct source_reader *reader = data;
    (void)L;
    switch (reader->pieces++) {
    case 0:
        *size = strlen(prelude);
        return prelude;
    case 1:
        *size = reader->file->end - reader->file->start;
        return reader->file->start;
    default:
        return NULL;
    }
}

/* Source is compiled when it is first required, so a script pays only for what it uses. */
static int run_source(lua_State *L)
{
    const struct bind_embedded_file *file = lua_touserdata(L, lua_upvalueindex(1));
    struct source_reader reader = {file, 0};
    if (lua_load(L, read_source, &reader, lua_pushfstring(L, "@%s", file->name)))
        return lua_error(L);
    bind_push_traversal(L);
    lua_call(L, 2, 1);
    return 1;
}

/* "bpfscript/a/b.lua" becomes the module "bpfscript.a.b" in the table on top of the stack. */
static void preload_source(lua_State *L, const struct bind_embedded_file *file)
{
    const char *extension = strrchr(file->name, '.');
    if (strstr(file->name, "bpfscript/") != file->name || !extension || strcmp(extension, ".lua") != 0)
        return;
    lua_pushlstring(L, file->name, extension - file->name);
    luaL_gsub(L, lua_tostring(L, -1), "/", ".");
    lua_remove(L, -2);
    lua_pushlightuserdata(L, (void *)file);
    lua_pushcclosure(L, run_source, 1);
    lua_rawset(L, -3);
}

int luaopen_bpfscript(lua_State *L)
{
    bs_libbpf_log_install();

    lua_getglobal(L, "package");
    if (!lua_istable(L, -1))
        return luaL_error(L, "bpfscript needs the standard libraries: call luaL_openlibs first");
    lua_getfield(L, -1, "preload");
    /* A host may call this directly. Its scripts' `require` must still find this copy, and no installed one.
     */
    lua_pushcfunction(L, luaopen_bpfscript);
    lua_setfield(L, -2, "bpfscript");
    luaL_setfuncs(L, bind_embedded_modules, 0);
    for (const struct bind_embedded_file *file = bind_embedded_files; file->name; file++)
        preload_source(L, file);
    lua_pop(L, 2);

    lua_getglobal(L, "require");
    lua_pushstring(L, ENTRY);
    lua_call(L, 1, 1);
    return 1;
}
