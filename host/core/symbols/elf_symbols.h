/* The functions or the variables of one ELF file, by address. */
#ifndef BS_ELF_SYMBOLS_H
#define BS_ELF_SYMBOLS_H

#include <gelf.h>
#include <stdbool.h>

#include "core/symbols/address_index.h"

struct bs_elf_symbol;

/* A zeroed value is empty. */
struct bs_elf_symbols {
    struct bs_elf_symbol *items;
    size_t count;
    struct bs_address_index index;
};

/* From .symtab, or else .dynsym. The names stay in `elf`, which must outlive them but needs no descriptor. */
void bs_elf_symbols_read(struct bs_elf_symbols *functions, Elf *elf);
void bs_elf_symbols_read_variables(struct bs_elf_symbols *variables, Elf *elf);
void bs_elf_symbols_free(struct bs_elf_symbols *functions);

/* The demangled name, which lasts as long as `functions`; or NULL. */
const char *bs_elf_symbols_find(struct bs_elf_symbols *functions, uint64_t address);

/* Sets the address of each of these symbols that the table defines, and leaves the others alone. */
void bs_elf_symbols_look_up(Elf *elf, const char *const *symbols, size_t count, uint64_t *addresses);

struct bs_extent {
    uint64_t start, size;
    const char *symbol; /* as the file spells it, or NULL */
};

/* The function around an address, if its symbol has a size. */
bool bs_elf_symbols_extent(const struct bs_elf_symbols *functions, uint64_t address,
                           struct bs_extent *extent);

#endif
