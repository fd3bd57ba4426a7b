/* One function's entry in .eh_frame or .debug_frame (an FDE), with what it has in common with others (a CIE).
 */
#ifndef BS_CFI_ENTRY_H
#define BS_CFI_ENTRY_H

#include <elfutils/libdw.h>

#include "core/symbols/cfi_reader.h"

struct bs_cfi_section {
    const unsigned char *elf_ident;
    Elf_Data *data;
    uint64_t address;
    bool is_eh_frame;
};

struct bs_cfi_common {
    bool is_read;
    Dwarf_Off offset;
    Dwarf_CIE cie;
    uint8_t encoding; /* of addresses */
    bool is_signal;
};

/* Zero it before the first read. Later reads keep `common` for as long as it is the same. */
struct bs_cfi_entry {
    struct bs_cfi_common common;
    uint64_t start, size; /* of the code; the size is 0 for a CIE, and for an FDE that cannot be used */
    struct bs_cfi_reader program;
};

/* Reads the entry at `*offset`, and moves that to the next. False at the end, or if the next cannot be found.
 */
bool bs_cfi_entry_read(struct bs_cfi_entry *entry, const struct bs_cfi_section *section, Dwarf_Off *offset);

uint64_t bs_cfi_address(struct bs_cfi_reader *reader, const struct bs_cfi_section *section, uint8_t encoding);

#endif
