/* Lets Lua walk the stacks of a table as one tree. */
#include <stdlib.h>

#include "bind/support/sample_tables.h"
#include "core/profile/call_tree.h"

enum {
    BATCH = 4096,
    LONGEST_PLAIN_NAME = 4096,
};

static const struct bind_type tree_type;

static int made(lua_State *L, const struct bs_call_tree *tree, int result, const struct bs_error *error)
{
    if (result < 0) {
        bind_close(L, -1, &tree_type);
        bind_raise(L, error);
    }
    bind_count_memory(L, tree->nodes.count * sizeof(struct bs_table_stack));
    return 1;
}

static int of_flames(lua_State *L)
{
    struct bs_sample_table *table = bind_sample_table(L, 1);
    struct bs_call_tree *tree = bind_new_block(L, &tree_type, sizeof(*tree));
    struct bs_error error;
    return made(L, tree, bs_call_tree_of_flames(tree, table, &error), &error);
}

static int of_callees(lua_State *L)
{
    struct bs_sample_table *table = bind_sample_table(L, 1);
    const bool *wanted = lua_isnoneornil(L, 2) ? NULL : bind_table_ids(L, 2, table, BS_FRAMES);
    struct bs_call_tree *tree = bind_new_block(L, &tree_type, sizeof(*tree));
    struct bs_error error;
    return made(L, tree, bs_call_tree_of_callees(tree, table, wanted, &error), &error);
}

static struct bs_call_tree *self(lua_State *L)
{
    return bind_handle(L, 1, &tree_type);
}

static const struct bs_call_tree *summed_self(lua_State *L)
{
    struct bs_call_tree *tree = self(L);
    if (!tree->sums) {
        struct bs_error error;
        bind_check(L, bs_call_tree_sum(tree, &error), &error);
        bind_count_memory(L, tree->nodes.count * sizeof(*tree->sums));
    }
    return tree;
}

static int name_count(lua_State *L)
{
    lua_pushinteger(L, self(L)->names.count);
    return 1;
}

static const char *kind_name(uint32_t kind)
{
    if (kind >= BS_NAME_OF_WAIT)
        return bs_label_state_names[kind - BS_NAME_OF_WAIT];
    if (kind == BS_NAME_OF_CAUSE)
        return "cause";
    return kind == BS_NAME_OF_THREAD ? "thread" : bs_frame_kind_names[kind];
}

static int name(lua_State *L)
{
    const struct bs_call_tree *tree = self(L);
    struct bs_tree_name found = BS_TREE_NAMES(tree)[bind_integer(L, 2, 1, tree->names.count)];
    size_t length;
    const char *text = bs_sample_table_string(tree->table, found.text, &length);
    if (text)
        lua_pushlstring(L, text, length);
    else
        lua_pushnil(L);
    lua_pushstring(L, kind_name(found.kind));
    return 2;
}

static bool is_plain(const char *text, size_t length)
{
    for (size_t i = 0; i < length; i++)
        if (text[i] < ' ' || text[i] > '~' || text[i] == '"' || text[i] == '\\' || text[i] == '<')
            return false;
    return true;
}

static int plain_names(lua_State *L)
{
    static const char LINE_END[] = "\\n";
    const struct bs_call_tree *tree = self(L);
    uint32_t first = bind_integer(L, 2, 1, INT32_MAX), id = first;
    luaL_Buffer lines;
    luaL_buffinit(L, &lines);
    for (; id <= tree->names.count && id < first + BATCH; id++) {
        struct bs_tree_name found = BS_TREE_NAMES(tree)[id];
        size_t length;
        const char *text = bs_sample_table_string(tree->table, found.text, &length);
        if (!text || found.kind >= BS_NAME_OF_WAIT || length > LONGEST_PLAIN_NAME || !is_plain(text, length))
            break;
        luaL_addstring(&lines, id > first ? LINE_END : "");
        luaL_addstring(&lines, kind_name(found.kind));
        luaL_addchar(&lines, ' ');
        luaL_addlstring(&lines, text, length);
    }
    luaL_pushresult(&lines);
    lua_pushinteger(L, id - first);
    return 2;
}

static int kinds(lua_State *L)
{
    const struct bs_call_tree *tree = self(L);
    bool is_listed[BS_NAME_OF_WAIT + BS_LABEL_STATES + 1] = {0};
    lua_newtable(L);
    for (uint32_t id = 1; id <= tree->names.count; id++) {
        uint32_t kind = BS_TREE_NAMES(tree)[id].kind;
        if (!is_listed[kind]) {
            is_listed[kind] = true;
            lua_pushstring(L, kind_name(kind));
            bind_append(L);
        }
    }
    return 1;
}

static int children(lua_State *L)
{
    const struct bs_call_tree *tree = summed_self(L);
    uint32_t node = tree->sums[bind_integer(L, 2, 1, tree->nodes.count)].first_child;
    lua_newtable(L);
    for (int length = 0; node; node = tree->sums[node].next_sibling) {
        lua_pushinteger(L, node);
        lua_rawseti(L, -2, ++length);
    }
    return 1;
}

static int node(lua_State *L)
{
    const struct bs_call_tree *tree = summed_self(L);
    uint32_t id = bind_integer(L, 2, 1, tree->nodes.count);
    lua_pushinteger(L, BS_TREE_NODES(tree)[id].frame);
    lua_pushnumber(L, tree->sums[id].total);
    lua_pushnumber(L, tree->sums[id].count);
    lua_pushnumber(L, tree->sums[id].before_total);
    return 4;
}

/* Appends to the list at index 3. */
static void put_number(lua_State *L, int *length, double value)
{
    lua_pushnumber(L, value);
    lua_rawseti(L, 3, ++*length);
}

static int list_nodes(lua_State *L)
{
    const struct bs_call_tree *tree = self(L);
    uint32_t first = bind_integer(L, 2, 1, INT32_MAX);
    luaL_checktype(L, 3, LUA_TTABLE);
    int length = 0;
    for (uint32_t id = first; id <= tree->nodes.count && id < first + BATCH; id++) {
        put_number(L, &length, BS_TREE_NODES(tree)[id].caller);
        put_number(L, &length, BS_TREE_NODES(tree)[id].frame);
    }
    lua_pushinteger(L, length);
    return 1;
}

static int list_leaves(lua_State *L)
{
    const struct bs_call_tree *tree = self(L);
    uint32_t first = bind_integer(L, 2, 1, INT32_MAX);
    luaL_checktype(L, 3, LUA_TTABLE);
    int length = 0;
    for (uint32_t id = first; id <= tree->table->parts[BS_SAMPLES].count && id < first + BATCH; id++) {
        const struct bs_table_sample *sample = &BS_TABLE_SAMPLES(tree->table)[id];
        bool is_before = sample->flags & BS_BEFORE;
        put_number(L, &length, sample->labels);
        put_number(L, &length, is_before ? sample->sums.total : 0);
        put_number(L, &length, is_before ? 0 : sample->sums.total);
        put_number(L, &length, tree->leaves[id]);
    }
    lua_pushinteger(L, length);
    return 1;
}

static void free_tree(void *tree)
{
    bs_call_tree_free(tree);
    free(tree);
}

static const luaL_Reg methods[] = {
    {"name_count", name_count},
    {"name", name},
    {"plain_names", plain_names},
    {"kinds", kinds},
    {"children", children},
    {"node", node},
    {"list_nodes", list_nodes},
    {"list_leaves", list_leaves},
    {0},
};
static const struct bind_type tree_type = {"bpfscript.call_tree", free_tree, methods};

BIND_MODULE(call_tree)
{
    static const luaL_Reg functions[] = {{"of_flames", of_flames}, {"of_callees", of_callees}, {0}};
    bind_functions(L, functions);
    bind_set_number(L, "ROOT", BS_TREE_ROOT);
    return 1;
}
