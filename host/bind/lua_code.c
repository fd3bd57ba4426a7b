/* Gives Lua a BPF program's machine code and source lines, and the kernel's symbols. */
#include <stdlib.h>

#include "bind/support/bind.h"
#include "core/symbols/disassembly.h"
#include "core/symbols/kallsyms.h"

static void free_jit(void *jit)
{
    bs_bpf_jit_free(jit);
}

static void free_instructions(void *resource)
{
    free(((bs_instructions *)resource)->items);
    free(resource);
}

static void free_kallsyms(void *kallsyms)
{
    bs_kallsyms_free(kallsyms);
    free(kallsyms);
}

static const struct bind_type jit_type = {"bpfscript.jit", free_jit, NULL};
static const struct bind_type instructions_type = {"bpfscript.instructions", free_instructions, NULL};
static const struct bind_type kallsyms_type = {"bpfscript.kallsyms", free_kallsyms, NULL};

static void push_lines(lua_State *L, const struct bs_bpf_jit *jit, const struct bs_bpf_jit_function *function)
{
    lua_newtable(L);
    for (size_t i = 0; i < jit->line_count; i++) {
        const struct bs_bpf_jit_line *line = &jit->lines[i];
        if (line->address - function->address >= function->size)
            continue;
        lua_createtable(L, 0, 4);
        bind_set_number(L, "offset", (double)(line->address - function->address));
        bind_set_string(L, "file", line->file);
        bind_set_number(L, "line", line->number);
        bind_set_string(L, "source", line->text);
        bind_append(L);
    }
}

static void push_function(lua_State *L, const struct bs_bpf_jit *jit,
                          const struct bs_bpf_jit_function *function)
{
    lua_newtable(L);
    bind_set_string(L, "name", function->name);
    bind_set_number(L, "size", function->size);
    if (function->address)
        bind_set_address(L, "address", function->address);
    if (function->code) {
        lua_pushlstring(L, (const char *)function->code, function->size);
        lua_setfield(L, -2, "bytes");
    }
    push_lines(L, jit, function);
    lua_setfield(L, -2, "lines");
}

static int read_code(lua_State *L)
{
    struct bs_error error;
    uint32_t id = bind_integer(L, 1, 1, UINT32_MAX);
    bool details = lua_toboolean(L, 2);
    void **slot = bind_new_handle(L, &jit_type);
    int handle = lua_gettop(L);
    const struct bs_bpf_jit *jit = *slot = bs_bpf_jit_read(id, details, &error);
    if (!jit)
        bind_raise(L, &error);
    lua_newtable(L);
    for (size_t i = 0; i < jit->function_count; i++) {
        push_function(L, jit, &jit->functions[i]);
        bind_append(L);
    }
    bind_close(L, handle, &jit_type);
    return 1;
}

static int disassemble(lua_State *L)
{
    struct bs_error error;
    size_t size;
    struct bs_bpf_jit_function function = {.code = (const uint8_t *)luaL_checklstring(L, 1, &size)};
    function.size = size;
    function.address = strtoull(bind_string(L, 2), NULL, 16);
    bs_instructions *list = bind_new_block(L, &instructions_type, sizeof(*list));
    int handle = lua_gettop(L);
    bind_check(L, bs_disassemble(&function, list, &error), &error);
    lua_newtable(L);
    for (size_t i = 0; i < list->count; i++) {
        lua_createtable(L, 0, 3);
        bind_set_number(L, "offset", list->items[i].offset);
        bind_set_string(L, "text", list->items[i].text);
        if (list->items[i].callee)
            bind_set_address(L, "callee", list->items[i].callee);
        bind_append(L);
    }
    bind_close(L, handle, &instructions_type);
    return 1;
}

static int symbolize_kernel(lua_State *L)
{
    struct bs_error error;
    size_t count = bind_length(L, 1, INT32_MAX);
    struct bs_kallsyms *kallsyms = bind_new_block(L, &kallsyms_type, sizeof(*kallsyms));
    int handle = lua_gettop(L);
    bind_check(L, bs_kallsyms_load(kallsyms, &error), &error);
    lua_newtable(L);
    for (size_t i = 1; i <= count; i++) {
        struct bs_kernel_symbol symbol;
        lua_rawgeti(L, 1, (int)i);
        uint64_t address = strtoull(bind_string(L, lua_gettop(L)), NULL, 16);
        if (bs_kallsyms_find(kallsyms, address, &symbol))
            lua_pushstring(L, symbol.name);
        else
            lua_pushnil(L);
        lua_rawset(L, -3);
    }
    bind_close(L, handle, &kallsyms_type);
    return 1;
}

BIND_MODULE(code)
{
    static const luaL_Reg functions[] = {
        {"read", read_code}, {"disassemble", disassemble}, {"symbolize_kernel", symbolize_kernel}, {0}};
    return bind_functions(L, functions);
}
