/* Gets a module's source lines from its DWARF, through a reader. */
#include <string.h>
#include <sys/param.h>

#include "core/symbols/module_state.h"

static int finish_lines(struct bs_request *request, struct bs_error *error)
{
    (void)error;
    struct bs_module_request *answer = (struct bs_module_request *)request;
    struct bs_module *module = answer->module;
    struct bs_modules *modules = module->modules;
    module->lines = answer->question.lines;
    answer->question.lines = NULL;
    module->is_asking_for_lines = false;
    modules->line_bytes -= module->line_bytes;
    modules->line_bytes += module->line_bytes = bs_dwarf_lines_bytes(module->lines);
    bs_request_take_handle(request, &module->debug_handle);
    if (!module->version)
        bs_module_set_version(module, ++modules->last_version);
    bs_module_release(module);
    return 0;
}

static void ask_for_lines(struct bs_module *module, uint64_t address)
{
    static const struct bs_request_type TYPE = {sizeof(struct bs_module_request), bs_module_request_lines,
                                                finish_lines, bs_module_request_free};
    bool is_own = module->contents.has_lines;
    struct bs_module_request *asked = bs_module_begin_request(module, &TYPE, is_own ? READ : SEARCH);
    if (!asked)
        return;
    size_t others = MIN(module->modules->line_bytes - module->line_bytes, BS_MAX_LINE_BYTES);
    asked->question = (struct bs_lines_question){
        .lines = module->lines,
        .status = is_own ? module->contents.status : module->debug.status,
        .is_in_debug_file = !is_own,
        .address = address,
        .room = MIN(BS_MAX_LINE_BYTES - others, BS_MAX_LINE_BYTES / 2),
    };
    asked->request.job.lent[BS_FILE_SLOT] = is_own ? module->handle : module->debug_handle;
    module->lines = NULL;
    module->is_asking_for_lines = true;
    struct bs_error ignored;
    bs_requests_make(module->modules->requests, &asked->request, &ignored);
}

/*
 * Every stack passes through glibc, and debuggers bring its debug file along. Every session on such a machine
 * would pay for unpacking that, for lines that few want.
 */
static bool is_glibc(const struct bs_module *module)
{
    const char *name = basename(module->mapped.path);
    return strcmp(name, "libc.so.6") == 0 || strncmp(name, "libc-2.", strlen("libc-2.")) == 0 ||
           strncmp(name, "ld-linux", strlen("ld-linux")) == 0;
}

bool bs_module_find_lines(struct bs_module *module, uint64_t address, struct bs_code *code)
{
    struct bs_modules *modules = module->modules;
    if (!module->contents.has_lines && (!module->debug.has_lines || (!modules->symfs && is_glibc(module))))
        return true;
    modules->requests->misses += module->is_asking_for_lines;
    if (module->is_asking_for_lines)
        return false;
    if (!module->lines && !(module->lines = bs_dwarf_lines_new()))
        return true;
    if (!bs_dwarf_lines_find(module->lines, address, &modules->source)) {
        ask_for_lines(module, address);
        if (!module->lines || !bs_dwarf_lines_find(module->lines, address, &modules->source))
            return false;
    }
    if (bs_dwarf_lines_are_too_large(module->lines))
        code->omission =
            "has more DWARF than there is room for, so source lines and inlined calls are missing";
    code->source = modules->source.count ? &modules->source : NULL;
    return true;
}
