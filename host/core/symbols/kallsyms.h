/* The names of the kernel's functions, from /proc/kallsyms. */
#ifndef BS_KALLSYMS_H
#define BS_KALLSYMS_H

#include <stdbool.h>
#include <stdint.h>

#include "core/symbols/address_index.h"
#include "core/system/files.h"

struct bs_kallsym {
    uint64_t address;
    size_t name; /* where the name lies in `names`; the module's, or "", follows it */
};

/* A zeroed value is empty. */
struct bs_kallsyms {
    BS_ARRAY(struct bs_kallsym) symbols;
    struct bs_address_index index;
    bs_bytes names;
    char newest_module[64];
};

struct bs_kernel_symbol {
    uint64_t address;
    const char *name;
    const char *module; /* NULL for the kernel itself */
};

/* Replaces the content. A list that is missing or whose addresses are hidden leaves it empty, and is no
 * error. */
int bs_kallsyms_load(struct bs_kallsyms *kallsyms, struct bs_error *error);

/* Whether modules have changed since the load. */
bool bs_kallsyms_is_stale(const struct bs_kallsyms *kallsyms);

bool bs_kallsyms_find(const struct bs_kallsyms *kallsyms, uint64_t address, struct bs_kernel_symbol *symbol);
void bs_kallsyms_free(struct bs_kallsyms *kallsyms);

#endif
