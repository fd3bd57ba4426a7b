/* Lets Lua list loaded BPF programs and where they are attached. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bind/support/bind.h"
#include "bind/support/program_sizes.h"
#include "core/bpf/attachments.h"
#include "core/bpf/program.h"
#include "core/bpf/program_names.h"

enum {
    MAX_PROGRAMS = 1 << 20,
    MAX_NAMESPACES = 1 << 22
};

/* Whatever one call needs to hold while it builds its answer. */
struct lookup {
    bs_ids ids;
    bs_attachments attachments;
    struct bs_btf_cache cache;
    struct bs_program program;
    struct bs_program_names *names; /* which outlive the call */
};

static void free_lookup(void *resource)
{
    struct lookup *lookup = resource;
    free(lookup->ids.items);
    free(lookup->attachments.items);
    bs_btf_cache_clear(&lookup->cache);
    free(lookup);
}

static const struct bind_type lookup_type = {"bpfscript.lookup", free_lookup, NULL};

static const struct bind_type names_type = {"bpfscript.program_names", free, NULL};
static const char NAMES_KEY[] = "bpfscript.the_program_names";

static struct lookup *begin(lua_State *L)
{
    struct lookup *lookup = bind_new_block(L, &lookup_type, sizeof(struct lookup));
    lua_getfield(L, LUA_REGISTRYINDEX, NAMES_KEY);
    lookup->names = bind_handle(L, lua_gettop(L), &names_type);
    lua_pop(L, 1);
    return lookup;
}

static const char *name_of(struct lookup *lookup, uint32_t index)
{
    return bs_program_names_get(lookup->names, &lookup->program, index, &lookup->cache);
}

static int finish(lua_State *L)
{
    bind_close(L, -2, &lookup_type);
    return 1;
}

static int ids(lua_State *L)
{
    struct bs_error error;
    uint32_t after = lua_isnoneornil(L, 1) ? 0 : bind_integer(L, 1, 0, UINT32_MAX);
    struct lookup *lookup = begin(L);
    bind_check(L, bs_program_ids(after, &lookup->ids, &error), &error);
    bind_push_ids(L, lookup->ids.items, lookup->ids.count);
    return finish(L);
}

static void push_program(lua_State *L, struct lookup *lookup)
{
    const struct bpf_prog_info *info = &lookup->program.info;
    char tag[2 * BPF_TAG_SIZE + 1];
    for (size_t i = 0; i < BPF_TAG_SIZE; i++)
        snprintf(tag + 2 * i, sizeof(tag) - 2 * i, "%02x", info->tag[i]);

    lua_newtable(L);
    bind_set_number(L, "id", info->id);
    bind_set_string(L, "name", name_of(lookup, 0) ?: info->name);
    bind_set_string(L, "type", bs_program_type_name(info->type) ?: "unknown");
    bind_set_string(L, "tag", tag);
    bind_set_program_sizes(L, info, lookup->program.info_size);
    bind_set_number(L, "uid", info->created_by_uid);
    bind_set_boolean(L, "btf", info->nr_func_info > 0);
    bind_push_ids(L, lookup->program.map_ids, info->nr_map_ids);
    lua_setfield(L, -2, "maps");
}

/* Pushes a list with what `push` makes of each program in the list of ids that is still there. */
static int push_each(lua_State *L, void (*push)(lua_State *, struct lookup *))
{
    size_t count = bind_length(L, 1, MAX_PROGRAMS);
    struct lookup *lookup = begin(L);
    lua_newtable(L);
    for (size_t i = 1; i <= count; i++) {
        struct bs_error error;
        lua_rawgeti(L, 1, (int)i);
        uint32_t id = bind_integer(L, -1, 0, UINT32_MAX);
        lua_pop(L, 1);
        if (bs_program_describe(id, &lookup->program, &error) == 0) {
            push(L, lookup);
            bind_append(L);
        } else if (error.kind != BS_NOT_FOUND) {
            bind_raise(L, &error);
        }
    }
    return finish(L);
}

static int describe(lua_State *L)
{
    return push_each(L, push_program);
}

static void push_kernel_target(lua_State *L, struct lookup *lookup)
{
    lua_newtable(L);
    bind_set_number(L, "id", lookup->program.info.id);
    bind_set_string(L, "name", name_of(lookup, BS_KERNEL_TARGET));
}

static int kernel_targets(lua_State *L)
{
    return push_each(L, push_kernel_target);
}

static void push_id_if_callbacks(lua_State *L, struct lookup *lookup)
{
    bool may = bs_program_may_have_callbacks(&lookup->program, &lookup->cache);
    lua_pushnumber(L, may ? lookup->program.info.id : 0);
}

static int with_callbacks(lua_State *L)
{
    return push_each(L, push_id_if_callbacks);
}

static int functions(lua_State *L)
{
    struct bs_error error;
    uint32_t id = bind_integer(L, 1, 0, UINT32_MAX);
    struct lookup *lookup = begin(L);
    bind_check(L, bs_program_describe(id, &lookup->program, &error), &error);
    lua_newtable(L);
    for (uint32_t i = 0; i < lookup->program.info.nr_func_info; i++) {
        lua_newtable(L);
        bind_set_string(L, "name", name_of(lookup, i) ?: "");
        bind_set_number(L, "type_id", lookup->program.functions[i].type_id);
        bind_append(L);
    }
    return finish(L);
}

static int may_tail_call(lua_State *L)
{
    struct bs_error error;
    struct bs_program program;
    uint32_t position = bind_integer(L, 2, 1, BS_MAX_PROGRAM_FUNCTIONS);
    bind_check(L, bs_program_describe(bind_integer(L, 1, 0, UINT32_MAX), &program, &error), &error);
    int result = bs_program_may_tail_call(&program, position - 1, &error);
    bind_check(L, result, &error);
    lua_pushboolean(L, result);
    return 1;
}

static int pinned(lua_State *L)
{
    struct bs_error error;
    uint32_t id;
    bind_check(L, bs_program_pinned(bind_string(L, 1), &id, &error), &error);
    lua_pushnumber(L, id);
    return 1;
}

static int type_names(lua_State *L)
{
    lua_newtable(L);
    for (uint32_t type = 1; bs_program_type_name(type); type++) {
        lua_pushstring(L, bs_program_type_name(type));
        bind_append(L);
    }
    return 1;
}

/* The paths live as long as the list at `index`, and the array as long as what this pushes. */
static struct bs_namespace *read_namespaces(lua_State *L, int index, size_t count)
{
    struct bs_namespace *namespaces = bind_scratch(L, count, sizeof(*namespaces));
    for (size_t i = 0; i < count; i++) {
        lua_rawgeti(L, index, (int)i + 1);
        namespaces[i].path = bind_string_field(L, lua_gettop(L), "path") ?: "";
        namespaces[i].inode = bind_integer_field(L, lua_gettop(L), "inode", 0, UINT32_MAX);
        lua_pop(L, 1);
    }
    return namespaces;
}

static int find_attachments(lua_State *L, bs_attachments *found, struct bs_error *error)
{
    enum {
        LINKS,
        ARRAYS,
        NETWORK_MAPS,
        STRUCT_OPS,
        FILES,
        INTERFACES,
        NAMESPACES,
        CGROUPS,
        PERF_EVENT
    };
    static const char *const places[] = {"links",      "arrays",     "network_maps", "struct_ops", "files",
                                         "interfaces", "namespaces", "cgroups",      "perf_event", NULL};
    switch (luaL_checkoption(L, 1, NULL, places)) {
    case LINKS:
        return bs_attachments_of_links(found, error);
    case ARRAYS:
        return bs_attachments_of_arrays(found, error);
    case NETWORK_MAPS:
        return bs_attachments_of_network_maps(found, error);
    case STRUCT_OPS:
        return bs_attachments_of_struct_ops(found, error);
    case FILES:
        return bs_attachments_of_files(found, error);
    case INTERFACES:
        return bs_attachments_of_interfaces(found, lua_isnil(L, 2) ? NULL : bind_string(L, 2), error);
    case NAMESPACES: {
        const char *device = lua_isnil(L, 2) ? NULL : bind_string(L, 2);
        size_t count = bind_length(L, 3, MAX_NAMESPACES);
        int result = bs_attachments_of_namespaces(found, read_namespaces(L, 3, count), count, device, error);
        lua_pop(L, 1);
        return result;
    }
    case CGROUPS:
        return bs_attachments_of_cgroups(found, bind_string(L, 2), error);
    default:
        return bs_attachments_of_perf_event(found, (pid_t)bind_integer(L, 2, 1, INT_MAX),
                                            (int)bind_integer(L, 3, 0, INT_MAX), error);
    }
}

static void push_attachment(lua_State *L, const struct bs_attachment *attachment)
{
    lua_newtable(L);
    bind_set_number(L, "program", attachment->program);
    bind_set_string(L, "kind", attachment->kind);
    bind_set_string(L, "hook", attachment->hook);
    bind_set_string(L, "target", attachment->target[0] ? attachment->target : NULL);
    bind_set_string(L, "operation", attachment->operation[0] ? attachment->operation : NULL);
    bind_set_number(L, "link", attachment->link);
    bind_set_number(L, "other", attachment->other);
    bind_set_number(L, "slot", attachment->slot);
    bind_set_number(L, "type_id", attachment->function);
    bind_set_number(L, "place", attachment->place);
    if (attachment->netns)
        bind_set_number(L, "netns", attachment->netns);
    if (attachment->pid) {
        bind_set_number(L, "pid", attachment->pid);
        bind_set_string(L, "comm", attachment->comm);
    }
    if (attachment->has_event) {
        bind_set_number(L, "event_type", attachment->event_type);
        bind_set_address(L, "event_config", attachment->event_config);
    }
}

static int attachments(lua_State *L)
{
    lua_settop(L, 3);
    struct bs_error error;
    bs_attachments *found = &begin(L)->attachments;
    bind_check(L, find_attachments(L, found, &error), &error);
    lua_newtable(L);
    for (size_t i = 0; i < found->count; i++) {
        push_attachment(L, &found->items[i]);
        bind_append(L);
    }
    return finish(L);
}

BIND_MODULE(programs)
{
    static const luaL_Reg module[] = {
        {"ids", ids},
        {"describe", describe},
        {"kernel_targets", kernel_targets},
        {"with_callbacks", with_callbacks},
        {"functions", functions},
        {"may_tail_call", may_tail_call},
        {"pinned", pinned},
        {"type_names", type_names},
        {"attachments", attachments},
        {0},
    };
    bind_new_block(L, &names_type, sizeof(struct bs_program_names));
    lua_setfield(L, LUA_REGISTRYINDEX, NAMES_KEY);
    return bind_functions(L, module);
}
