/* Gives Lua the places of other programs' hooks, and trials of what each kind of hook costs. */
#include <stdlib.h>

#include "bind/support/bind.h"
#include "core/points/hook_places.h"

enum {
    MOST_OFFSETS = 1 << 20 /* the kernel's limit for a link */
};

/* The kinds of instruction come first. */
static const char *const works[] = {
    [BS_INSTRUCTION_EMULATED] = "emulated",
    [BS_INSTRUCTION_STEPPED] = "stepped",
    [BS_INSTRUCTION_NOP] = "nop",
    [BS_INSTRUCTION_LONG_NOP] = "long_nop",
    [BS_INSTRUCTION_NOP5] = "nop5",
    [BS_INSTRUCTION_NOP10] = "nop10",
    [BS_WORK_TEST_RUN] = "test_run",
    [BS_WORK_REFUSED_TEST_RUN] = "refused_test_run",
    [BS_WORK_TARGET_RUN] = "target_run",
    [BS_WORK_TWIN_RUN] = "twin_run",
    [BS_WORK_SCHED_GET_PRIORITY_MAX] = "sched_get_priority_max",
    [BS_WORK_GETEGID] = "getegid",
    [BS_WORK_GETGID] = "getgid",
    [BS_WORK_GETUID] = "getuid",
    NULL,
};

static const struct bind_type trial_type, places_type;

static int link_places(lua_State *L)
{
    struct bs_error error;
    uint32_t link = bind_integer(L, 1, 1, UINT32_MAX);
    struct bs_link_places *places = bind_new_block(L, &places_type, sizeof(*places));
    bind_check(L, bs_link_places_read(link, places, &error), &error);
    if (!places->kind)
        return 0;
    lua_newtable(L);
    bind_set_string(L, "kind", places->kind);
    bind_set_string(L, "name", places->name);
    bind_set_boolean(L, "is_multi", places->is_multi);
    if (places->pid)
        bind_set_number(L, "pid", places->pid);
    lua_newtable(L);
    for (uint32_t i = 0; i < places->count; i++) {
        lua_pushnumber(L, (double)places->offsets[i]);
        lua_rawseti(L, -2, (int)i + 1);
    }
    lua_setfield(L, -2, "offsets");
    return 1;
}

static int instruction_kinds(lua_State *L)
{
    struct bs_error error;
    const char *root = lua_isnil(L, 1) ? NULL : bind_string(L, 1), *path = bind_string(L, 2);
    size_t count = bind_length(L, 3, MOST_OFFSETS);
    uint64_t *offsets = bind_scratch(L, count, sizeof(*offsets));
    enum bs_instruction_kind *kinds = bind_scratch(L, count, sizeof(*kinds));
    for (size_t i = 0; i < count; i++) {
        lua_rawgeti(L, 3, (int)i + 1);
        offsets[i] = bind_integer(L, -1, 0, BIND_MAX_INTEGER);
        lua_pop(L, 1);
    }
    bind_check(L, bs_instruction_kinds_read(root, path, offsets, count, kinds, &error), &error);
    lua_newtable(L);
    for (size_t i = 0; i < count; i++) {
        lua_pushstring(L, works[kinds[i]]);
        bind_append(L);
    }
    return 1;
}

static int own_instruction(lua_State *L)
{
    int kind = luaL_checkoption(L, 1, NULL, works);
    luaL_argcheck(L, kind < BS_INSTRUCTION_KINDS, 1, "not a kind of instruction");
    struct bs_own_code code = bs_hook_trial_instruction(kind);
    lua_pushstring(L, code.path);
    lua_pushnumber(L, (double)code.offset);
    return 2;
}

static int open_trial(lua_State *L)
{
    struct bs_error error;
    void **slot = bind_new_handle(L, &trial_type);
    if (!(*slot = bs_hook_trial_open(&error)))
        bind_raise(L, &error);
    return 1;
}

static int attach(lua_State *L)
{
    static const char *const hooks[] = {
        [BS_HOOK_UPROBE] = "uprobe",         [BS_HOOK_URETPROBE] = "uretprobe",
        [BS_HOOK_KPROBE] = "kprobe",         [BS_HOOK_KRETPROBE] = "kretprobe",
        [BS_HOOK_FENTRY] = "fentry",         [BS_HOOK_FEXIT] = "fexit",
        [BS_HOOK_TRACEPOINT] = "tracepoint", NULL,
    };
    static const char *const links[] = {
        [BS_TRIAL_PERF_EVENT] = "perf_event",
        [BS_TRIAL_MULTI] = "multi",
        [BS_TRIAL_RAW_TRACEPOINT] = "raw_tracepoint",
        [BS_TRIAL_TRAMPOLINE] = "trampoline",
        NULL,
    };
    struct bs_error error;
    struct bs_point_place place = {
        .hook = luaL_checkoption(L, 2, NULL, hooks),
        .name = bind_string_field(L, 4, "name") ?: "",
        .offset = bind_integer_field(L, 4, "offset", 0, BIND_MAX_INTEGER),
        .id = bind_integer_field(L, 4, "id", 0, UINT32_MAX),
    };
    enum bs_trial_link link = luaL_checkoption(L, 3, NULL, links);
    bind_check(L, bs_hook_trial_attach(bind_handle(L, 1, &trial_type), &place, link, &error), &error);
    return 0;
}

static int time_work(lua_State *L)
{
    struct bs_error error;
    int work = luaL_checkoption(L, 2, NULL, works);
    uint32_t count = bind_integer(L, 3, 1, UINT16_MAX);
    int64_t nanoseconds = bs_hook_trial_time(bind_handle(L, 1, &trial_type), work, count, &error);
    if (nanoseconds < 0)
        bind_raise(L, &error);
    lua_pushnumber(L, (double)nanoseconds);
    return 1;
}

static int statistics(lua_State *L)
{
    struct bs_error error;
    struct bs_statistics sum;
    bind_check(L, bs_hook_trial_statistics(bind_handle(L, 1, &trial_type), &sum, &error), &error);
    lua_pushnumber(L, (double)sum.nanoseconds);
    return 1;
}

static void free_trial(void *trial)
{
    bs_hook_trial_close(trial);
}

static void free_places(void *resource)
{
    struct bs_link_places *places = resource;
    free(places->offsets);
    free(places);
}

static const luaL_Reg trial_methods[] = {
    {"attach", attach}, {"time", time_work}, {"statistics", statistics}, {0}};
static const struct bind_type trial_type = {"bpfscript.hook_trial", free_trial, trial_methods};
static const struct bind_type places_type = {"bpfscript.link_places", free_places, NULL};

BIND_MODULE(hooks)
{
    static const luaL_Reg functions[] = {
        {"link_places", link_places},
        {"instruction_kinds", instruction_kinds},
        {"own_instruction", own_instruction},
        {"open_trial", open_trial},
        {0},
    };
    return bind_functions(L, functions);
}
