/* Lets Lua add up the samples of a table by their stacks. */
#include <stdlib.h>
#include <string.h>

#include "bind/support/sample_tables.h"
#include "core/profile/grouping.h"

static const struct bind_type grouping_type;

static const char *const KINDS[] = {
    [BS_BY_STACK] = "stack",         [BS_BY_FRAME] = "frame",       [BS_BY_FUNC] = "func",
    [BS_BY_PROG] = "prog",           [BS_BY_LINE] = "line",         [BS_BY_HELPER] = "helper",
    [BS_BY_LEAF] = "leaf",           [BS_BY_BPF_LINE] = "bpf_line", [BS_BY_USER_LINE] = "user_line",
    [BS_BY_WAIT_SITE] = "wait_site", [BS_BY_BRIEF] = "brief",       [BS_BY_WAKER_BRIEF] = "waker_brief",
    [BS_BY_FOLDED] = "folded",       [BS_BY_NOTHING] = "nothing",   NULL,
};

static const uint32_t *read_label_keys(lua_State *L, int index, const struct bs_sample_table *table)
{
    luaL_checktype(L, index, LUA_TTABLE);
    uint32_t count = table->parts[BS_LABELS].count, *keys = bind_scratch(L, count + 1, sizeof(*keys));
    for (uint32_t id = 0; id <= count; id++) {
        lua_rawgeti(L, index, (int)id);
        keys[id] = lua_tointeger(L, -1);
        lua_pop(L, 1);
    }
    return keys;
}

static int new_grouping(lua_State *L)
{
    struct bs_sample_table *table = bind_sample_table(L, 1);
    struct bs_grouping_options options = {
        .kind = luaL_checkoption(L, 2, NULL, KINDS),
        .before_divisor = luaL_optnumber(L, 4, 0),
        .after_divisor = luaL_optnumber(L, 5, 0),
    };
    options.label_keys = lua_isnoneornil(L, 3) ? NULL : read_label_keys(L, 3, table);
    struct bs_grouping *grouping = bind_new_block(L, &grouping_type, sizeof(*grouping));
    struct bs_error error;
    bind_check(L, bs_grouping_fill(grouping, table, options, &error), &error);
    return 1;
}

static struct bs_grouping *self(lua_State *L)
{
    return bind_handle(L, 1, &grouping_type);
}

static uint32_t group_id(lua_State *L, const struct bs_grouping *grouping)
{
    return bind_integer(L, 2, 1, grouping->groups.count);
}

static int leave_open(lua_State *L)
{
    const struct bs_grouping *grouping = self(L);
    size_t members = grouping->table->parts[BS_SAMPLES].count * sizeof(*grouping->next_member);
    bind_count_memory(L, grouping->groups.count * sizeof(struct bs_group) + members);
    lua_settop(L, 1);
    return 1;
}

static int size(lua_State *L)
{
    lua_pushinteger(L, self(L)->groups.count);
    return 1;
}

static int largest(lua_State *L)
{
    struct bs_grouping *grouping = self(L);
    size_t count = bind_integer(L, 2, 0, grouping->groups.count);
    bool keeps_order = lua_toboolean(L, 3);
    uint32_t *ids = bind_scratch(L, count, sizeof(*ids));
    struct bs_error error;
    bind_check(L, bs_grouping_largest(grouping, keeps_order, ids, count, &error), &error);
    bind_push_ids(L, ids, count);
    return 1;
}

static int sums(lua_State *L)
{
    const struct bs_grouping *grouping = self(L);
    const struct bs_group *group = &BS_GROUPS(grouping)[group_id(L, grouping)];
    lua_pushnumber(L, group->sums.total);
    lua_pushnumber(L, group->sums.count);
    lua_pushnumber(L, group->sums.longest);
    lua_pushboolean(L, group->estimated);
    lua_pushnumber(L, group->self);
    return 5;
}

static int before(lua_State *L)
{
    const struct bs_grouping *grouping = self(L);
    const struct bs_group *group = &BS_GROUPS(grouping)[group_id(L, grouping)];
    lua_pushnumber(L, group->before_total);
    lua_pushnumber(L, group->before_count);
    return 2;
}

static int origin(lua_State *L)
{
    const struct bs_grouping *grouping = self(L);
    const struct bs_group *group = &BS_GROUPS(grouping)[group_id(L, grouping)];
    lua_pushinteger(L, group->first_sample);
    if (!group->frame)
        return 1;
    lua_pushinteger(L, group->frame);
    return 2;
}

static const bs_bytes *text_of(lua_State *L)
{
    struct bs_grouping *grouping = self(L);
    struct bs_error error;
    const bs_bytes *bytes = bs_grouping_text(grouping, group_id(L, grouping), &error);
    if (!bytes)
        bind_raise(L, &error);
    return bytes;
}

/* An allocation can run a script's finalizer, which may ask for another text. So Lua gets a copy. */
static int text(lua_State *L)
{
    char short_text[4096];
    size_t length = text_of(L)->count;
    char *copy = length <= sizeof(short_text) ? short_text : bind_scratch(L, length, 1);
    memcpy(copy, text_of(L)->items, length);
    lua_pushlstring(L, copy, length);
    return 1;
}

static int push_members(lua_State *L, bool gives_callers)
{
    const struct bs_grouping *grouping = self(L);
    uint32_t id = group_id(L, grouping);
    struct bs_error error;
    struct bs_sample_table **view = bind_new_sample_table(L);
    *view = bs_grouping_members(grouping, id, gives_callers, &error);
    return bind_table_made(L, *view, &error);
}

static int members(lua_State *L)
{
    return push_members(L, false);
}

static int member_ids(lua_State *L)
{
    const struct bs_grouping *grouping = self(L);
    uint32_t id = group_id(L, grouping);
    uint32_t member = grouping->next_member ? BS_GROUPS(grouping)[id].first_sample : 0;
    lua_newtable(L);
    for (int length = 0; member; member = grouping->next_member[member]) {
        lua_pushinteger(L, member);
        lua_rawseti(L, -2, ++length);
    }
    return 1;
}

static int callers(lua_State *L)
{
    return push_members(L, true);
}

static void free_grouping(void *grouping)
{
    bs_grouping_free(grouping);
    free(grouping);
}

static const luaL_Reg methods[] = {
    {"leave_open", leave_open},
    {"size", size},
    {"largest", largest},
    {"sums", sums},
    {"before", before},
    {"origin", origin},
    {"text", text},
    {"members", members},
    {"member_ids", member_ids},
    {"callers", callers},
    {0},
};
static const struct bind_type grouping_type = {"bpfscript.grouping", free_grouping, methods};

BIND_MODULE(grouping)
{
    static const luaL_Reg functions[] = {{"new", new_grouping}, {0}};
    return bind_functions(L, functions);
}
