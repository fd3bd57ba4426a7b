/* A file's call frame information: for each address, the rule that finds the caller's registers. */
#ifndef BS_CFI_H
#define BS_CFI_H

#include "core/base/array.h"
#include "core/symbols/address_index.h"
#include "core/symbols/cfi_entry.h"
#include "core/symbols/cfi_rule.h"

struct bs_cfi_function;

struct bs_cfi_table {
    struct bs_cfi_section section;
    Elf_Data *unpacked;                         /* the data of a compressed section, or NULL */
    BS_ARRAY(struct bs_cfi_function) functions; /* by address */
    struct bs_address_index index;
    struct bs_cfi_entry entry; /* the last that was read */
};

/* A zeroed value has no rules. */
struct bs_cfi {
    struct bs_cfi_table eh_frame, debug_frame;
    struct bs_rule rule;
};

/* Reads all that it needs, so `elf` can do without its descriptor afterwards; but it must outlive `cfi`. */
void bs_cfi_read(struct bs_cfi *cfi, Elf *elf);
void bs_cfi_free(struct bs_cfi *cfi);

/* The rule, which holds until the next call; or NULL. A copy of it holds as long as `cfi`. */
const struct bs_rule *bs_cfi_find(struct bs_cfi *cfi, uint64_t address);

/* The code that the entry around an address covers, which is a function or a part of one. */
bool bs_cfi_extent(const struct bs_cfi *cfi, uint64_t address, uint64_t *start, uint64_t *size);

#endif
