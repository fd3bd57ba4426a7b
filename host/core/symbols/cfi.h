/* A file's call frame information: for each address, the rule that finds the caller's registers. */
#ifndef BS_CFI_H
#define BS_CFI_H

#include <elfutils/libdw.h>

struct bs_rule;

/* A zeroed value has no rules. */
struct bs_cfi {
    Dwarf_CFI *eh_frame, *debug_frame;
    Dwarf *dwarf;
    struct bs_rule *cache;
};

/* Reads all that it needs, so `elf` can do without its descriptor afterwards; but it must outlive `cfi`. */
void bs_cfi_read(struct bs_cfi *cfi, Elf *elf);
void bs_cfi_free(struct bs_cfi *cfi);

/* The rule, which holds until the next call; or NULL. */
Dwarf_Frame *bs_cfi_find(struct bs_cfi *cfi, uint64_t address);

#endif
