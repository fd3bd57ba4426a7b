/* Lets Lua look into an executable or a library for places to probe. */
#include <errno.h>
#include <stdlib.h>

#include "bind/support/bytes.h"
#include "bind/support/signatures.h"
#include "core/symbols/control_flow.h"
#include "core/symbols/demangle.h"
#include "core/symbols/function_search.h"
#include "core/symbols/linkage.h"
#include "core/symbols/parameters.h"
#include "core/symbols/usdt_notes.h"

enum {
    MAX_DECODED_BYTES = 4 << 20
};

static const struct bind_type file_type;

static void release_file(void *file)
{
    bs_probed_file_close(file);
}

/* For any block that starts with a BS_ARRAY. */
static void release_array(void *array)
{
    free(*(void **)array);
    free(array);
}

static const struct bind_type array_type = {"bpfscript.array", release_array, NULL};

/* Returns the value on top of the stack, and frees the array below it. */
static int return_closing_array(lua_State *L)
{
    bind_close(L, lua_gettop(L) - 1, &array_type);
    return 1;
}

/* Begins a query, which `check_reads` or `check_query` ends. */
static struct bs_probed_file *file_of(lua_State *L)
{
    errno = 0;
    return bind_handle(L, 1, &file_type);
}

static void check_reads(lua_State *L)
{
    struct bs_error error;
    bind_check(L, bs_probed_file_check_reads(bind_handle(L, 1, &file_type), &error), &error);
}

static void check_query(lua_State *L, int result, const struct bs_error *error)
{
    check_reads(L);
    bind_check(L, result, error);
}

static uint64_t address_at(lua_State *L, int index)
{
    return bind_integer(L, index, 0, BIND_MAX_INTEGER);
}

/* One that no process could have is left out, like 0. */
static void set_address(lua_State *L, const char *key, uint64_t address)
{
    if (address && address < BS_MAX_FILE_ADDRESS)
        bind_set_number(L, key, (double)address);
}

static int return_address(lua_State *L, uint64_t address)
{
    check_reads(L);
    lua_pushnumber(L, (double)address);
    return address != 0;
}

static int describe(lua_State *L)
{
    struct bs_error error;
    struct bs_probed_file *file = file_of(L);
    struct bs_linkage *linkage = bind_new_block(L, &array_type, sizeof(*linkage));
    check_query(L, bs_linkage_read(file, linkage, &error), &error);
    lua_newtable(L);
    bind_set_boolean(L, "is_go", file->is_go);
    bind_set_boolean(L, "is_library", linkage->is_library);
    bind_set_string(L, "rpath", linkage->rpath);
    bind_set_string(L, "runpath", linkage->runpath);
    lua_newtable(L);
    for (size_t i = 0; i < linkage->needed.count; i++) {
        lua_pushstring(L, linkage->needed.items[i]);
        bind_append(L);
    }
    lua_setfield(L, -2, "needed");
    return return_closing_array(L);
}

static int is_stripped(lua_State *L)
{
    lua_pushboolean(L, !bs_elf_section(bs_probed_file_symbols(file_of(L)), ".symtab"));
    check_reads(L);
    return 1;
}

static int functions(lua_State *L)
{
    struct bs_error error;
    struct bs_probed_file *file = file_of(L);
    const char *pattern = bind_string(L, 2);
    bool is_glob = lua_toboolean(L, 3);
    bs_found_functions *found = bind_new_block(L, &array_type, sizeof(*found));
    check_query(L, bs_function_search(file, pattern, is_glob, found, &error), &error);
    lua_newtable(L);
    for (size_t i = 0; i < found->count; i++) {
        const struct bs_found_function *function = &found->items[i];
        lua_createtable(L, 0, 7);
        bind_set_number(L, "address", (double)function->address);
        bind_set_number(L, "size", (double)function->size);
        lua_pushlstring(L, function->symbol, function->stem);
        lua_setfield(L, -2, "stem");
        bind_set_string(L, "suffix", function->symbol + function->stem);
        bind_set_string(L, "old_version", function->old_version);
        bind_set_boolean(L, "is_indirect", function->is_indirect);
        bind_set_boolean(L, "is_exported", function->is_exported);
        bind_append(L);
    }
    return return_closing_array(L);
}

static int variable(lua_State *L)
{
    return return_address(L, bs_function_search_variable(file_of(L), bind_string(L, 2)));
}

static int implementation(lua_State *L)
{
    return return_address(L, bs_function_search_implementation(file_of(L), bind_string(L, 2)));
}

static int offset(lua_State *L)
{
    int64_t found = bs_probed_file_offset(file_of(L), address_at(L, 2), 1, 0);
    lua_pushnumber(L, (double)found);
    return found >= 0;
}

static int extent(lua_State *L)
{
    struct bs_extent found;
    bool is_found = bs_probed_file_extent(file_of(L), address_at(L, 2), &found);
    check_reads(L);
    if (!is_found)
        return 0;
    lua_newtable(L);
    bind_set_number(L, "address", (double)found.start);
    bind_set_number(L, "size", (double)found.size);
    bind_set_string(L, "symbol", found.symbol);
    return 1;
}

static int section(lua_State *L)
{
    GElf_Shdr header;
    struct bs_probed_file *file = file_of(L);
    if (!gelf_getshdr(bs_elf_section(file->elf, bind_string(L, 2)), &header) ||
        bs_probed_file_offset(file, header.sh_addr, header.sh_size, PF_X) < 0)
        return 0;
    lua_newtable(L);
    bind_set_number(L, "address", (double)header.sh_addr);
    bind_set_number(L, "size", (double)header.sh_size);
    return 1;
}

static int frame(lua_State *L)
{
    const struct bs_rule *rule = bs_probed_file_rule(file_of(L), address_at(L, 2));
    check_reads(L);
    if (!rule || rule->cfa.kind != BS_IS_OFFSET)
        return 0;
    lua_pushstring(L, rule->cfa.number == BS_REGISTER_SP   ? "sp"
                      : rule->cfa.number == BS_REGISTER_FP ? "fp"
                                                           : "other");
    lua_pushinteger(L, rule->cfa.operand);
    return 2;
}

static void push_instruction(lua_State *L, const struct bs_decoded *decoded)
{
    static const char *const flows[] = {
        [BS_FLOW_NEXT] = "next", [BS_FLOW_RETURN] = "return", [BS_FLOW_CALL] = "call",
        [BS_FLOW_JUMP] = "jump", [BS_FLOW_BRANCH] = "branch", [BS_FLOW_SWITCH] = "switch",
        [BS_FLOW_TRAP] = "trap", [BS_FLOW_SYSTEM] = "system",
    };
    static const char *const probings[] = {
        [BS_PROBE_STEPPED] = "stepped", [BS_PROBE_EMULATED] = "emulated", [BS_PROBE_NOP] = "nop"};
    static const char *const bases[] = {[BS_BASE_SP] = "sp", [BS_BASE_FP] = "fp", [BS_BASE_OTHER] = "other"};
    lua_createtable(L, 0, 8);
    bind_set_number(L, "address", (double)decoded->address);
    bind_set_number(L, "size", decoded->size);
    bind_set_string(L, "flow", flows[decoded->flow]);
    bind_set_string(L, "probing", probings[decoded->probing]);
    bind_set_boolean(L, "is_harmless", decoded->is_harmless);
    set_address(L, "target", decoded->target);
    set_address(L, "data", decoded->data);
    bind_set_string(L, "new_sp", bases[decoded->new_sp]);
    bind_set_string(L, "base", bases[decoded->base]);
    if (decoded->base)
        bind_set_number(L, "displacement", decoded->displacement);
}

static int decode(lua_State *L)
{
    struct bs_error error;
    struct bs_probed_file *file = file_of(L);
    uint64_t address = address_at(L, 2);
    size_t size = bind_integer(L, 3, 0, MAX_DECODED_BYTES);
    bs_bytes *code = bind_new_bytes(L);
    int code_index = lua_gettop(L);
    bs_decoded_list *list = bind_new_block(L, &array_type, sizeof(*list));
    check_query(L, bs_probed_file_read_code(file, address, size, code, &error), &error);
    check_query(L, bs_control_flow_decode((const uint8_t *)code->items, size, address, list, &error), &error);
    bind_close_bytes(L, code_index);
    lua_createtable(L, (int)list->count, 0);
    for (size_t i = 0; i < list->count; i++) {
        push_instruction(L, &list->items[i]);
        lua_rawseti(L, -2, (int)i + 1);
    }
    return return_closing_array(L);
}

static int imports(lua_State *L)
{
    struct bs_error error;
    struct bs_probed_file *file = file_of(L);
    bs_imports *list = bind_new_block(L, &array_type, sizeof(*list));
    check_query(L, bs_linkage_imports(file, list, &error), &error);
    lua_newtable(L);
    for (size_t i = 0; i < list->count; i++) {
        if (list->items[i].slot >= BS_MAX_FILE_ADDRESS)
            continue;
        lua_pushnumber(L, (double)list->items[i].slot);
        lua_pushstring(L, list->items[i].symbol);
        lua_rawset(L, -3);
    }
    return return_closing_array(L);
}

static int references(lua_State *L)
{
    struct bs_error error;
    struct bs_probed_file *file = file_of(L);
    uint64_t target = address_at(L, 2);
    size_t most = bind_integer(L, 3, 1, INT32_MAX);
    bs_addresses *found = bind_new_block(L, &array_type, sizeof(*found));
    check_query(L, bs_linkage_references(file, target, most, found, &error), &error);
    lua_newtable(L);
    for (size_t i = 0; i < found->count; i++) {
        lua_pushnumber(L, (double)found->items[i]);
        bind_append(L);
    }
    return return_closing_array(L);
}

static int usdt_notes(lua_State *L)
{
    struct bs_error error;
    struct bs_probed_file *file = file_of(L);
    bs_usdt_notes *notes = bind_new_block(L, &array_type, sizeof(*notes));
    check_query(L, bs_usdt_notes_read(file, notes, &error), &error);
    lua_newtable(L);
    for (size_t i = 0; i < notes->count; i++) {
        const struct bs_usdt_note *note = &notes->items[i];
        lua_createtable(L, 0, 6);
        bind_set_string(L, "provider", note->provider);
        bind_set_string(L, "name", note->name);
        bind_set_string(L, "operands", note->operands);
        bind_set_number(L, "address", (double)note->address);
        set_address(L, "semaphore", note->semaphore);
        bind_set_boolean(L, "is_nop", note->is_nop);
        bind_append(L);
    }
    return return_closing_array(L);
}

static int signature(lua_State *L)
{
    struct bs_signature found;
    bool is_found = bs_parameters_read(file_of(L), address_at(L, 2), &found);
    check_reads(L);
    if (!is_found)
        return 0;
    bind_push_signature(L, &found);
    return 1;
}

static const luaL_Reg methods[] = {
    {"describe", describe},
    {"is_stripped", is_stripped},
    {"functions", functions},
    {"variable", variable},
    {"implementation", implementation},
    {"offset", offset},
    {"extent", extent},
    {"section", section},
    {"frame", frame},
    {"decode", decode},
    {"imports", imports},
    {"references", references},
    {"usdt_notes", usdt_notes},
    {"signature", signature},
    {0},
};
static const struct bind_type file_type = {"bpfscript.probed_file", release_file, methods};

static int open_file(lua_State *L)
{
    struct bs_error error;
    const char *path = bind_string(L, 1), *name = bind_string(L, 2);
    const char *root = lua_isnoneornil(L, 3) ? NULL : bind_string(L, 3);
    void **slot = bind_new_handle(L, &file_type);
    if (!(*slot = bs_probed_file_open(path, root, name, &error)))
        bind_raise(L, &error);
    return 1;
}

static int demangle(lua_State *L)
{
    char name[BS_MAX_NAME];
    if (lua_toboolean(L, 2))
        bs_demangle_with_parameters(bind_string(L, 1), name);
    else
        bs_demangle(bind_string(L, 1), name);
    lua_pushstring(L, name);
    return 1;
}

BIND_MODULE(probed_file)
{
    static const luaL_Reg module[] = {{"open", open_file}, {"demangle", demangle}, {0}};
    return bind_functions(L, module);
}
