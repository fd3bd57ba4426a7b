/* What a Go program's own tables say of its functions: names, lines, inlined calls and sizes of frames. */
#ifndef BS_GO_FUNCTIONS_H
#define BS_GO_FUNCTIONS_H

#include "core/symbols/cfi_rule.h"
#include "core/symbols/go_module.h"
#include "core/symbols/source.h"

struct bs_go_function {
    const struct bs_go_module *module;
    uint64_t record; /* its offset in the module's `functions` */
    uint64_t start, size;
    const char *name;
    bool is_assembly;
};

/* The function at an index below the module's count. False for C code, which some modules list too. */
bool bs_go_function_at(const struct bs_go_module *module, uint32_t index, struct bs_go_function *function);

bool bs_go_function_find(const struct bs_go_module *module, uint64_t address,
                         struct bs_go_function *function);

/* These take an address in the function. Without a rule, the frame pointer is all that leads on. */
bool bs_go_function_rule(const struct bs_go_function *function, uint64_t address, struct bs_rule *rule);
void bs_go_function_source(const struct bs_go_function *function, uint64_t address, struct bs_source *source);

#endif
