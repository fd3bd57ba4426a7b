/* Mapped ELF files. Each is opened as soon as it is mapped, read when first needed, and shared by all who map
 * it. */
#ifndef BS_MODULES_H
#define BS_MODULES_H

#include "core/base/error.h"
#include "core/base/hash_table.h"
#include "core/symbols/cfi_rule.h"
#include "core/symbols/debug_files.h"
#include "core/symbols/mapped_file.h"

struct bs_module;

/* A zeroed value is empty. */
struct bs_modules {
    struct bs_hash_table table; /* of struct bs_module */
    uint64_t uses, last_version;
    struct bs_debug_search search;
};

/*
 * Finds the very file that is mapped, and gives its module with one more user. `*module` is NULL when the
 * mapping is of no ELF file, or of one that cannot be had.
 */
int bs_modules_acquire(struct bs_modules *modules, const struct bs_mapped *mapped,
                       struct bs_process_root *root, struct bs_module **module, struct bs_error *error);
struct bs_module *bs_module_share(struct bs_module *module); /* takes NULL */
void bs_module_release(struct bs_module *module);            /* takes NULL */

/* Lets go of the files that nobody maps, but keeps what was read from the latest of them. */
void bs_modules_trim(struct bs_modules *modules);
void bs_modules_free(struct bs_modules *modules);

/* What a module knows of one instruction. The rule holds until the next look-up, the name until a trim. */
struct bs_code {
    const char *name;           /* or NULL */
    const struct bs_rule *rule; /* or NULL */
    bool is_entry;              /* where the kernel starts a process, so that there is no caller */
    bool is_stub;               /* in an entry of the PLT, which on arm64 leaves the stack alone */
};

struct bs_code bs_module_code(struct bs_modules *modules, struct bs_module *module, uint64_t file_offset);
const char *bs_module_build_id(const struct bs_module *module); /* or NULL */

/*
 * What bs_module_code gives is cached under this number. So no two modules ever have the same, and it changes
 * whenever symbols or rules arrive or go. While it is 0, nothing is cached.
 */
uint64_t bs_module_version(const struct bs_module *module);

#endif
