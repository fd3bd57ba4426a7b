/* A module's instructions, which are read from its file through a reader where it has no CFI or no symbol. */
#ifndef BS_MACHINE_CODE_H
#define BS_MACHINE_CODE_H

#include "core/base/hash_table.h"
#include "core/symbols/inferred_rule.h"

struct bs_module;

/* For all modules. Each table starts afresh when it is full. A zeroed value is empty. */
struct bs_machine_code {
    struct bs_hash_table blocks, instructions, answers;
};

void bs_machine_code_free(struct bs_machine_code *code);

/* Says whether it could. Bytes past the end of the file are zeros. */
bool bs_module_read(struct bs_module *module, uint64_t file_offset, void *bytes, size_t size);

/* For the frame that goes on at `file_offset`. */
struct bs_inferred_rule bs_module_infer_rule(struct bs_module *module, uint64_t file_offset,
                                             bool follows_call);

/* False only if the code could be read, and no call comes before `file_offset`. */
bool bs_module_may_return_to(struct bs_module *module, uint64_t file_offset);

/* Whether the code there ends a signal handler, as musl's does without saying so. */
bool bs_module_returns_from_signal(struct bs_module *module, uint64_t file_offset);

#endif
