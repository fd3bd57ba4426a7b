/* Looks up addresses in a module, and reads more of it when what it has does not cover one. */
#include <string.h>

#include "core/symbols/go_functions.h"
#include "core/symbols/module_state.h"

enum {
    ENTRY_CODE_BYTES = 128
};

static bool describe_go(struct bs_module *module, uint64_t address, struct bs_code *code)
{
    struct bs_modules *modules = module->modules;
    const struct bs_go_module *go = &module->contents.go;
    struct bs_go_function function;
    if (go->format == BS_GO_UNKNOWN)
        code->omission = "was built by a Go whose tables are not known, so it is read like a C program";
    if (!bs_go_function_find(go, address, &function))
        return false;
    if (!go->function_data.size)
        code->omission =
            "was built by a Go whose tables are known only in part, so its inlined calls are missing";
    code->name = function.name;
    code->rule = bs_go_function_rule(&function, address, &modules->rule) ? &modules->rule : NULL;
    bs_go_function_source(&function, address, &modules->source);
    code->source = modules->source.count ? &modules->source : NULL;
    return true;
}

static void complete_from(struct bs_elf_contents *contents, uint64_t address, struct bs_code *code)
{
    code->name = code->name ? code->name : bs_elf_contents_name(contents, address);
    code->rule = code->rule ? code->rule : bs_cfi_find(&contents->cfi, address);
}

/* Lines alone are not worth a download. Returns whether all that was asked has answered. */
static bool complete_from_debug_file(struct bs_module *module, uint64_t address, struct bs_code *code)
{
    bool has_lines = module->contents.has_lines;
    if (code->name && code->rule && has_lines)
        return true;
    bool is_worth_download = !code->name || (!code->rule && !has_lines);
    bs_module_try_step(module, SEARCH);
    if (is_worth_download)
        bs_module_try_step(module, DOWNLOAD);
    complete_from(&module->debug, address, code);
    return module->step >= (is_worth_download ? COMPLETE : DOWNLOAD);
}

static uint64_t place_in_function(const struct bs_module *module, uint64_t address)
{
    uint64_t start, size;
    bool is_known = bs_cfi_extent(&module->contents.cfi, address, &start, &size) ||
                    bs_cfi_extent(&module->debug.cfi, address, &start, &size);
    return is_known ? address - start + 1 : 0;
}

static struct bs_code code_at(struct bs_module *module, uint64_t address, uint64_t file_offset)
{
    struct bs_elf_contents *contents = &module->contents;
    struct bs_code code = {
        .is_entry = address - contents->entry < ENTRY_CODE_BYTES,
        .is_stub = address >= contents->stubs_start && address < contents->stubs_limit,
    };
    if (describe_go(module, address, &code))
        return code;
    complete_from(contents, address, &code);
    bool is_final = code.name || bs_module_name_stub(module, address, file_offset, &code.name);
    is_final &= complete_from_debug_file(module, address, &code);
    if (!bs_module_find_lines(module, address, &code) || !is_final)
        bs_module_set_version(module, 0);
    if (!code.name)
        code.place_in_function = place_in_function(module, address);
    return code;
}

struct bs_module *bs_module_with_contents(struct bs_module *module)
{
    bs_module_try_step(module, FIND);
    module = module->found ? module->found : module;
    bs_module_try_step(module, READ);
    return module;
}

const struct bs_code_segment *bs_module_segment(const struct bs_module *module, uint64_t file_offset)
{
    for (size_t i = 0; i < module->contents.segment_count; i++) {
        const struct bs_code_segment *segment = &module->contents.segments[i];
        if (file_offset - segment->offset < segment->size)
            return segment;
    }
    return NULL;
}

struct bs_code bs_module_code(struct bs_module *module, uint64_t file_offset)
{
    module = bs_module_with_contents(module);
    const struct bs_code_segment *segment = bs_module_segment(module, file_offset);
    return segment ? code_at(module, file_offset - segment->offset + segment->address, file_offset)
                   : (struct bs_code){0};
}

static struct bs_variable variable_at(struct bs_module *module, uint64_t address)
{
    struct bs_variable variable = bs_elf_contents_variable(&module->contents, address);
    if (variable.name)
        return variable;
    bs_module_try_step(module, SEARCH);
    bs_module_try_step(module, DOWNLOAD);
    return bs_elf_contents_variable(&module->debug, address);
}

/* The address in the file's own terms of a mapping of code. That begins at a page, and so maybe before its
 * segment. */
static bool find_mapping(const struct bs_module *module, uint64_t file_offset, uint64_t *address)
{
    for (size_t i = 0; i < module->contents.segment_count; i++) {
        const struct bs_code_segment *segment = &module->contents.segments[i];
        *address = file_offset - segment->offset + segment->address;
        if (file_offset < segment->offset + segment->size)
            return true;
    }
    return false;
}

struct bs_variable bs_module_variable(struct bs_module *module, uint64_t file_offset, uint64_t distance)
{
    uint64_t address;
    module = bs_module_with_contents(module);
    if (!find_mapping(module, file_offset, &address) || address + distance >= module->contents.limit)
        return (struct bs_variable){0};
    return variable_at(module, address + distance);
}

bool bs_module_find_variables(struct bs_module *module, uint64_t file_offset, uint64_t start,
                              const char *const *symbols, size_t count, uint64_t *addresses)
{
    uint64_t address;
    module = bs_module_with_contents(module);
    if (!find_mapping(module, file_offset, &address))
        return false;
    memset(addresses, 0, count * sizeof(*addresses));
    bs_elf_symbols_look_up(module->contents.elf, symbols, count, addresses);
    for (size_t i = 0; i < count; i++)
        addresses[i] += addresses[i] ? start - address : 0;
    return true;
}

const struct bs_python_binary *bs_module_python(struct bs_module *module, uint64_t file_offset,
                                                uint64_t *address)
{
    module = bs_module_with_contents(module);
    return find_mapping(module, file_offset, address) ? module->contents.python : NULL;
}
