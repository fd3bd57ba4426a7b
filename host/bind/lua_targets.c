/* Lets Lua watch a process, list cgroups, name them by id and match their names. */
#include <fcntl.h>
#include <limits.h>
#include <regex.h>
#include <stdio.h>
#include <stdlib.h>

#include "bind/support/bytes.h"
#include "bind/support/descriptor.h"
#include "core/perf/cgroup_names.h"
#include "core/system/cgroups.h"
#include "core/system/process.h"

enum {
    MAX_NAMES = 1 << 24
};

static void free_pattern(void *pattern)
{
    regfree(pattern);
    free(pattern);
}

static const struct bind_type pattern_type = {"bpfscript.pattern", free_pattern, NULL};

static int watch(lua_State *L)
{
    struct bs_error error;
    int pid = (int)bind_integer(L, 1, 1, INT_MAX);
    int *fd = bind_new_descriptor(L);
    *fd = bs_process_watch(pid, &error);
    bind_check(L, *fd, &error);
    lua_pushinteger(L, *fd);
    return 2;
}

static int matching(lua_State *L)
{
    const char *text = bind_string(L, 1);
    size_t count = bind_length(L, 2, MAX_NAMES);
    regex_t *pattern = bind_new_block(L, &pattern_type, sizeof(*pattern));
    int code = regcomp(pattern, text, REG_EXTENDED | REG_NOSUB);
    if (code) {
        struct bs_error error;
        char reason[128];
        regerror(code, pattern, reason, sizeof(reason));
        bs_fail(&error, BS_BAD_DATA, "'%s' is not a regular expression: %s", text, reason);
        bind_raise(L, &error);
    }
    lua_newtable(L);
    for (size_t i = 0; i < count; i++) {
        lua_rawgeti(L, 2, (int)i + 1);
        if (regexec(pattern, bind_string(L, -1), 0, NULL, 0) == 0)
            bind_append(L);
        else
            lua_pop(L, 1);
    }
    bind_close(L, -2, &pattern_type);
    return 1;
}

static int add_path(void *paths, const struct bs_cgroup *cgroup, struct bs_error *error)
{
    return bs_bytes_add_string(paths, cgroup->path, error);
}

static int cgroups(lua_State *L)
{
    struct bs_error error;
    const char *mount = bind_string(L, 1);
    bs_bytes *paths = bind_new_bytes(L);
    bind_check(L, bs_cgroups_visit(AT_FDCWD, mount, add_path, paths, &error), &error);
    return bind_return_strings(L, paths);
}

static const struct bind_type names_type;

static int find_name(lua_State *L)
{
    uint64_t id = bind_integer(L, 2, 0, BIND_MAX_INTEGER);
    char name[PATH_MAX];
    snprintf(name, sizeof(name), "%s", bs_cgroup_names_find(bind_handle(L, 1, &names_type), id));
    lua_pushstring(L, name);
    return 1;
}

static int drain_names(lua_State *L)
{
    bs_cgroup_names_drain(bind_handle(L, 1, &names_type));
    return 0;
}

static void close_names(void *names)
{
    bs_cgroup_names_close(names);
}

static const luaL_Reg names_methods[] = {{"find", find_name}, {"drain", drain_names}, {0}};
static const struct bind_type names_type = {"bpfscript.cgroup_names", close_names, names_methods};

static int cgroup_names(lua_State *L)
{
    struct bs_error error;
    const char *mount = bind_string(L, 1);
    void **slot = bind_new_handle(L, &names_type);
    *slot = bs_cgroup_names_open(mount, &error);
    if (!*slot)
        bind_raise(L, &error);
    return 1;
}

BIND_MODULE(targets)
{
    static const luaL_Reg functions[] = {
        {"watch", watch}, {"matching", matching}, {"cgroups", cgroups}, {"cgroup_names", cgroup_names}, {0}};
    return bind_functions(L, functions);
}
