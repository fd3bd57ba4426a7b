/* Gives Lua the registry of shared counters. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bind/support/event_attr.h"
#include "core/counters/shared/registry.h"
#include "core/perf/event.h"
#include "core/system/descriptors.h"

static const struct bind_type registry_type;

static const char *optional_path(lua_State *L)
{
    return lua_isnoneornil(L, 1) ? NULL : bind_string(L, 1);
}

static struct bs_registry *push_registry(lua_State *L)
{
    struct bs_registry *registry = bind_new_block(L, &registry_type, sizeof(*registry));
    registry->fd = -1;
    return registry;
}

static int finish_opening(lua_State *L, int result, struct bs_registry opened, const struct bs_error *error)
{
    if (result < 0) {
        bind_close(L, -1, &registry_type);
        bind_raise(L, error);
    }
    lua_newtable(L);
    lua_insert(L, -2);
    lua_setfield(L, -2, "map");
    bind_set_number(L, "id", opened.id);
    bind_set_number(L, "capacity", opened.capacity);
    bind_set_boolean(L, "pinned_by_us", opened.pinned_by_us);
    return 1;
}

static int open_registry(lua_State *L)
{
    struct bs_error error;
    const char *path = optional_path(L);
    struct bs_registry *registry = push_registry(L);
    int result = bs_registry_open(registry, path, &error);
    return finish_opening(L, result, *registry, &error);
}

static int create_registry(lua_State *L)
{
    struct bs_error error;
    const char *path = optional_path(L);
    uint32_t key_size = bind_integer(L, 2, PERF_ATTR_SIZE_VER1, BS_REGISTRY_MAX_KEY);
    struct bs_registry *registry = push_registry(L);
    int result = bs_registry_create(registry, path, key_size, &error);
    return finish_opening(L, result, *registry, &error);
}

static int is_bpffs(lua_State *L)
{
    lua_pushboolean(L, bs_registry_is_bpffs(bind_string(L, 1)));
    return 1;
}

static int kernel_attr_size(lua_State *L)
{
    lua_pushnumber(L, bs_event_attr_size());
    return 1;
}

static int try_lock(lua_State *L)
{
    struct bs_error error;
    int locked = bs_registry_try_lock(bind_handle(L, 1, &registry_type), &error);
    bind_check(L, locked, &error);
    lua_pushboolean(L, locked);
    return 1;
}

static int unlock(lua_State *L)
{
    bs_registry_unlock(bind_handle(L, 1, &registry_type));
    return 0;
}

static void set_config(lua_State *L, const char *name, uint64_t value)
{
    char text[sizeof("0x") + 2 * sizeof(value)];
    snprintf(text, sizeof(text), "0x%" PRIx64, value);
    bind_set_string(L, name, text);
}

static void push_key(lua_State *L, union bs_registry_key key)
{
    const struct perf_event_attr *attr = &key.attr;
    lua_newtable(L);
    bind_set_number(L, "type", attr->type);
    set_config(L, "config", attr->config);
    set_config(L, "config1", attr->config1);
    set_config(L, "config2", attr->config2);
    bind_set_boolean(L, "exclude_user", attr->exclude_user);
    bind_set_boolean(L, "exclude_kernel", attr->exclude_kernel);
    bind_set_boolean(L, "exclude_hv", attr->exclude_hv);
    bind_set_boolean(L, "exclude_idle", attr->exclude_idle);
    bind_set_boolean(L, "exclude_host", attr->exclude_host);
    bind_set_boolean(L, "exclude_guest", attr->exclude_guest);
    bind_set_boolean(L, "pinned", attr->pinned);
    bind_set_boolean(L, "exclusive", attr->exclusive);
    bind_set_number(L, "precise_ip", attr->precise_ip);
    lua_pushlstring(L, (const char *)key.bytes, attr->size);
    lua_setfield(L, -2, "bytes");
    bs_registry_strip_key(&key);
    lua_pushlstring(L, (const char *)key.bytes, attr->size);
    lua_setfield(L, -2, "meaning");
}

static int key_of(lua_State *L)
{
    struct perf_event_attr attr;
    union bs_registry_key key;
    bind_event(L, 2, &attr);
    attr.exclude_guest = lua_toboolean(L, 3);
    bs_registry_key(bind_handle(L, 1, &registry_type), &attr, &key);
    push_key(L, key);
    return 1;
}

static int entries(lua_State *L)
{
    union bs_registry_key key;
    memset(&key, 0, sizeof(key));
    lua_newtable(L);
    for (;;) {
        struct bs_error error;
        struct bs_registry_entry entry;
        int found = bs_registry_next(bind_handle(L, 1, &registry_type), &key, &entry, &error);
        bind_check(L, found, &error);
        if (!found)
            return 1;
        push_key(L, key);
        bind_set_number(L, "link", entry.link_id);
        bind_set_number(L, "difference", entry.difference_id);
        bind_append(L);
    }
}

static int set(lua_State *L)
{
    size_t length;
    const char *bytes = luaL_checklstring(L, 2, &length);
    bool removing = lua_isnoneornil(L, 3);
    struct bs_registry_entry entry = {0};
    if (!removing) {
        entry.link_id = bind_integer_field(L, 3, "link", 0, UINT32_MAX);
        entry.difference_id = bind_integer_field(L, 3, "difference", 0, UINT32_MAX);
    }
    const struct bs_registry *registry = bind_handle(L, 1, &registry_type);
    luaL_argcheck(L, length == registry->key_size, 2, "not a key of this registry");
    union bs_registry_key key;
    memcpy(key.bytes, bytes, length);
    struct bs_error error;
    bind_check(L, bs_registry_set(registry, &key, removing ? NULL : &entry, &error), &error);
    return 0;
}

static void free_registry(void *resource)
{
    struct bs_registry *registry = resource;
    bs_close(&registry->fd);
    free(registry);
}

static const luaL_Reg methods[] = {
    {"try_lock", try_lock}, {"unlock", unlock}, {"key", key_of}, {"entries", entries}, {"set", set}, {0},
};
static const struct bind_type registry_type = {"bpfscript.registry", free_registry, methods};

BIND_MODULE(shared_registry)
{
    static const luaL_Reg functions[] = {
        {"open", open_registry},
        {"create", create_registry},
        {"is_bpffs", is_bpffs},
        {"kernel_attr_size", kernel_attr_size},
        {0},
    };
    return bind_functions(L, functions);
}
